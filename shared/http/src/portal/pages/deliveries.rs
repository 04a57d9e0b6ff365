//! The delivery log, and its dead letters.

use futures::future::try_join_all;
use futures::join;
use hookspan_api::{
    DeliveryQuery, DeliveryView, EndpointState, EndpointView, EventView, Page, Paging, Status,
};
use hookspan_core::service::{Read, Reads};
use hookspan_model::Result;
use hookspan_model::id::DeliveryId;
use hookspan_model::time::Time;
use maud::{Markup, html};

use super::search;
use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::list::{ROWS, every, gather, paged};
use crate::portal::view::layout::{DEAD_LETTERS, DELIVERIES, REPLAYS, Screen};
use crate::portal::view::parts::{heading, table, url};
use crate::portal::view::{time, words};
use crate::portal::visit::{Visit, endpoint_path};

pub async fn log(visit: Visit<Read>) -> Reply {
    let (found, catalogue) = join!(find(&visit, None), visit.engine.catalogue.of_project(&visit.access));
    let (form, page) = search::or_refused(&visit, found)?;
    let (endpoints, path) = (visit.endpoints().await?, visit.path(DELIVERIES.1));
    let row = |delivery: &DeliveryView| {
        [
            event_cell(&visit, delivery),
            words::status(delivery.status),
            endpoint_link(&endpoints, &delivery.endpoint_id),
            outcome(delivery, visit.engine.process.wall_time()),
        ]
    };
    let rows = table(["Event", "Status", "Endpoint", "Last attempt"], page.data.iter().map(row));
    let statuses = Status::ALL.iter().map(|status| (status.name(), words::status_label(*status)));
    let menus = html! {
        (form.field("status", "Status").select([("", "Any")].into_iter().chain(statuses)))
        (endpoint_menu(&form, &endpoints, Some("Any")))
    };
    let nothing =
        search::nothing(&form, "No deliveries yet", "To see one now, open an endpoint and send it a test.");
    let content = html! {
        (heading("Deliveries", "Each event to each endpoint, newest first.", html! {}))
        section.card {
            (search::filters(&form, &path, &catalogue?, menus))
            (paged(&page, &form, &path, rows, nothing))
        }
    };
    Screen::new(DELIVERIES, "Deliveries", content).answering(&form).in_project(&visit)
}

pub async fn dead_letters(visit: Visit<Read>) -> Reply {
    let (found, catalogue) =
        join!(find(&visit, Some(Status::Dead)), visit.engine.catalogue.of_project(&visit.access));
    let (form, page) = search::or_refused(&visit, found)?;
    let (endpoints, path) = (visit.endpoints().await?, visit.path(DEAD_LETTERS.1));
    let row = |delivery: &DeliveryView| {
        [
            event_cell(&visit, delivery),
            endpoint_link(&endpoints, &delivery.endpoint_id),
            html! {
                (delivery.reason.map_or("", words::dead_reason)) span.dim.clipped { (answer(delivery)) }
            },
            replay_button(&visit, &endpoints, delivery, "Replay"),
        ]
    };
    let rows = table(["Event", "Endpoint", "Why", ""], page.data.iter().map(row));
    let range = ["endpoint_id", "since", "until"]
        .iter()
        .fold(Form::default(), |range, name| range.with(name, form.get(name)));
    let replay = html! {
        @if visit.may_manage() {
            a.button.primary href=(range.link(&visit.path(REPLAYS.1))) { "Replay a range" }
        }
    };
    let nothing = search::nothing(&form, "No dead letters", "Nothing has been given up on.");
    let content = html! {
        (heading("Dead letters", "What was given up on. Replay it once the receiver is mended.", replay))
        section.card {
            (search::filters(&form, &path, &catalogue?, endpoint_menu(&form, &endpoints, Some("Any"))))
            (paged(&page, &form, &path, rows, nothing))
        }
    };
    Screen::new(DEAD_LETTERS, "Dead letters", content).answering(&form).in_project(&visit)
}

async fn find(visit: &Visit<Read>, status: Option<Status>) -> Result<Page<DeliveryView>> {
    let Visit { engine, access, query, .. } = visit;
    let filter = &DeliveryQuery {
        status: status.or(query.word("status")?),
        endpoint_id: query.given("endpoint_id"),
        event_type: query.given("type"),
        since: query.time("since")?,
        until: query.time("until")?,
        ..Default::default()
    };
    let fetch = |paging: Paging| async move {
        if query.get("q").is_empty() {
            let query = DeliveryQuery { limit: paging.limit, cursor: paging.cursor, ..filter.clone() };
            return engine.deliveries.list(access, &query).await;
        }
        let events = search::events(visit, paging).await?;
        let found = try_join_all(events.data.iter().map(|event| of_event(visit, event, filter))).await?;
        let only = query.get("q").parse::<DeliveryId>().ok();
        let wanted = |delivery: &DeliveryView| {
            only.is_none_or(|id| id == delivery.id || id.event != delivery.event_id)
        };
        Ok(Page {
            data: found.into_iter().flatten().filter(wanted).collect(),
            next_cursor: events.next_cursor,
        })
    };
    gather(engine, query, ROWS, fetch).await
}

async fn of_event(
    visit: &Visit<Read>,
    event: &EventView,
    filter: &DeliveryQuery,
) -> Result<Vec<DeliveryView>> {
    every(|Paging { limit, cursor }| async move {
        let event_id = Some(event.id.to_string());
        let query = DeliveryQuery { event_id, limit, cursor, ..filter.clone() };
        visit.engine.deliveries.list(&visit.access, &query).await
    })
    .await
}

pub fn event_cell(visit: &Visit<impl Reads>, delivery: &DeliveryView) -> Markup {
    html! {
        a.main.clipped href=(visit.path(format!("/deliveries/{}", delivery.id))) { (delivery.event_type) }
        span.dim.whole { (time::short(delivery.created_at)) }
    }
}

fn answer(delivery: &DeliveryView) -> String {
    delivery.last_status_code.map(words::answer).or_else(|| delivery.last_error.clone()).unwrap_or_default()
}

pub fn outcome(delivery: &DeliveryView, now: Time) -> Markup {
    let notes = [
        (delivery.attempt_count == 0).then(|| "None".to_owned()),
        (delivery.attempt_count > 1).then(|| format!("Attempt {}", delivery.attempt_count)),
        delivery.next_attempt_at.map(|at| format!("Next {}", time::due(at, now))),
    ];
    html! {
        span.clipped { (answer(delivery)) }
        span.dim { (notes.into_iter().flatten().collect::<Vec<_>>().join(" · ")) }
    }
}

pub fn endpoint_link(endpoints: &[EndpointView], id: &str) -> Markup {
    html! {
        @match endpoints.iter().find(|endpoint| endpoint.id == id) {
            Some(own) => a.clipped href=(endpoint_path(own)) title=(own.id) { (url(&own.url)) },
            None => span.dim { (id) " (deleted)" },
        }
    }
}

/// `any` labels the choice of no endpoint, if that is allowed.
pub fn endpoint_menu(form: &Form, endpoints: &[EndpointView], any: Option<&str>) -> Markup {
    // Two endpoints may have one URL.
    let label = |endpoint: &EndpointView| format!("{:.80} ({})", endpoint.url, endpoint.id);
    let labels: Vec<_> = endpoints.iter().map(label).collect();
    let choices =
        endpoints.iter().zip(&labels).map(|(endpoint, label)| (endpoint.id.as_str(), label.as_str()));
    form.field("endpoint_id", "Endpoint").select(any.map(|label| ("", label)).into_iter().chain(choices))
}

/// There is none where the engine is sure to refuse it.
pub fn replay_button(
    visit: &Visit<Read>,
    endpoints: &[EndpointView],
    delivery: &DeliveryView,
    label: &str,
) -> Markup {
    let takes_it = |endpoint: &EndpointView| {
        endpoint.id == delivery.endpoint_id && endpoint.state != EndpointState::Disabled
    };
    html! {
        @if delivery.status != Status::Cancelled && endpoints.iter().any(takes_it) {
            (visit.action(&visit.path(format!("/deliveries/{}/replay", delivery.id)), label))
        }
    }
}
