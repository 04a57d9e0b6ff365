//! How an endpoint is faring, and the actions that change that.

use futures::try_join;
use hookspan_api::{DeliveryQuery, EndpointFields, EndpointState, EndpointView, EventType, TestEvent};
use hookspan_core::service::{Manage, Read, Reads};
use maud::{Markup, html};

use super::{OVERVIEW, frame, input};
use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::list::gather;
use crate::portal::pages::deliveries::{event_cell, outcome};
use crate::portal::pages::endpoints::subscriptions;
use crate::portal::session::Posted;
use crate::portal::view::parts::{card, copyable, empty, fact, panel, table};
use crate::portal::view::{Done, chart, time, words};
use crate::portal::visit::{Visit, endpoint_path, go_to};

const RECENT: usize = 6;

pub async fn show(visit: Visit<Read>) -> Reply {
    page(&visit, &Form::default()).await
}

pub async fn send_test(visit: Visit<Manage>, Posted(form): Posted) -> Reply {
    let test = TestEvent { event_type: form.get("type").to_owned() };
    match visit.engine.publishing.send_test(&visit.access, &visit.id, test).await {
        Ok(event) => {
            let delivery = event.deliveries.first().map(|delivery| format!("/deliveries/{}", delivery.id));
            go_to(&visit.path(delivery.unwrap_or_else(|| format!("/events/{}", event.id))), Done::Tested)
        }
        Err(error) => page(&visit, &form.refused(&visit.engine, &error)).await,
    }
}

pub async fn pause(visit: Visit<Manage>, _: Posted) -> Reply {
    set_state(visit, EndpointState::Paused, Done::Paused).await
}

pub async fn activate(visit: Visit<Manage>, _: Posted) -> Reply {
    set_state(visit, EndpointState::Active, Done::Activated).await
}

async fn set_state(visit: Visit<Manage>, state: EndpointState, done: Done) -> Reply {
    let fields = EndpointFields { state: Some(state), ..Default::default() };
    go_to(&endpoint_path(&visit.engine.endpoints.update(&visit.access, &visit.id, fields).await?), done)
}

pub async fn resume(visit: Visit<Manage>, _: Posted) -> Reply {
    go_to(&endpoint_path(&visit.engine.endpoints.resume(&visit.access, &visit.id).await?), Done::Retried)
}

async fn page(visit: &Visit<impl Reads>, test: &Form) -> Reply {
    let (Visit { engine, access, id, .. }, endpoint) = (visit, visit.endpoint().await?);
    let filter = Form::default().with("endpoint_id", id);
    let recent = gather(engine, &filter, RECENT, |paging| async move {
        let (limit, cursor) = (paging.limit, paging.cursor);
        let query = DeliveryQuery { endpoint_id: Some(id.clone()), limit, cursor, ..Default::default() };
        engine.deliveries.list(access, &query).await
    });
    let (activity, recent, catalogue) =
        try_join!(engine.activity.of_endpoint(access, id), recent, engine.catalogue.of_project(access))?;
    let rows = recent.data.iter().map(|delivery| {
        [
            event_cell(visit, delivery),
            words::status(delivery.status),
            outcome(delivery, engine.process.wall_time()),
        ]
    });
    let links = html! {
        a href=(filter.link(&visit.path("/dead-letters"))) { "Dead letters" }
        a href=(filter.link(&visit.path("/deliveries"))) { "All deliveries" }
    };
    let content = html! {
        .columns {
            div {
                (card("Last 24 hours", chart::large(&activity)))
                (panel("Recent deliveries", links, html! {
                    @if recent.data.is_empty() {
                        (empty("No recent deliveries", "Its events appear here, and so do tests."))
                    } @else {
                        (table(["Event", "Status", "Last attempt"], rows))
                    }
                }))
            }
            div {
                @if visit.may_manage() {
                    (card("Send a test", test_form(visit, &endpoint, &catalogue, test)))
                }
                (card("Details", details(&endpoint)))
            }
        }
    };
    frame(visit, &endpoint, OVERVIEW, content).answering(test).in_project(visit)
}

fn test_form(
    visit: &Visit<impl Reads>,
    endpoint: &EndpointView,
    catalogue: &[EventType],
    form: &Form,
) -> Markup {
    let available = catalogue.iter().filter(|known| known.unavailable.is_none());
    let mut names: Vec<_> = available.map(|known| known.name.as_str()).collect();
    // Any type can be sent, but those that are ticked in its settings come first.
    let is_ticked = |pattern: &str| endpoint.event_types.iter().flatten().any(|own| own == pattern);
    names.sort_by_key(|name| !is_ticked(name) && !input::family(name).as_deref().is_some_and(is_ticked));
    html! {
        (form.alert())
        @if endpoint.state == EndpointState::Disabled {
            p.dim { "Enable the endpoint to send it a test." }
        } @else if names.is_empty() {
            p.dim { "There is no event type to send yet." }
        } @else {
            (visit.session.form(&format!("{}/test", endpoint_path(endpoint)), html! {
                (form.field("type", "Event type").hint("Its example goes to this endpoint alone.")
                    .select(names.iter().map(|name| (*name, *name))))
                button { "Send test" }
            }))
        }
    }
}

fn details(endpoint: &EndpointView) -> Markup {
    html! {
        dl.facts.stacked {
            (fact("Id", copyable("endpoint-id", "the id", &endpoint.id)))
            (fact("Event types", subscriptions(endpoint, usize::MAX)))
            @if !endpoint.filter.0.is_empty() {
                (fact("Filter", html! { code.prose { (input::filter_text(&endpoint.filter)) } }))
            }
            (fact("Signature", words::scheme(endpoint.scheme)))
            @if let Some(header) = &endpoint.signature_header {
                (fact("Signature header", html! { code { (header) } }))
            }
            (fact("Body", words::body(endpoint.body)))
            // Their values are often credentials, so only the form that edits them has those.
            @if !endpoint.headers.0.is_empty() {
                (fact("Custom headers", html! {
                    span.chips { @for name in endpoint.headers.0.keys() { code { (name) } " " } }
                }))
            }
            @if let Some(rate) = endpoint.rate_limit { (fact("Rate limit", format!("{rate} a second"))) }
            (fact("On a 4xx answer", words::on_client_error(endpoint.on_client_error)))
            (fact("Added", time::full(endpoint.created_at)))
        }
    }
}
