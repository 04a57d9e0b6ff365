//! Events: what was published, who got it, and why the others did not.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use futures::join;
use hookspan_api::{EventView, Status};
use hookspan_core::service::Read;
use hookspan_model::{Error, ErrorKind};
use maud::{Markup, html};

use super::deliveries::endpoint_link;
use super::search;
use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::list::{ROWS, gather, paged};
use crate::portal::view::layout::{EVENTS, Screen};
use crate::portal::view::parts::{card, copy_button, copyable, empty, fact, heading, panel, table};
use crate::portal::view::{json, time, words};
use crate::portal::visit::Visit;

const PAYLOAD_HTML_BYTES: usize = 256 * 1024;

pub async fn list(visit: Visit<Read>) -> Reply {
    let found = gather(&visit.engine, &visit.query, ROWS, |paging| search::events(&visit, paging));
    let (found, catalogue) = join!(found, visit.engine.catalogue.of_project(&visit.access));
    let ((form, page), path) = (search::or_refused(&visit, found)?, visit.path(EVENTS.1));
    let row = |event: &EventView| {
        [
            html! {
                a.main.clipped href={ (path) "/" (event.id) } {
                    (event.event_type) @if event.test { " (test)" }
                }
                span.dim.whole { (time::short(event.created_at)) }
            },
            tally(event),
            tags(&visit, event),
        ]
    };
    let rows = table(["Event", "Deliveries", "Tags"], page.data.iter().map(row));
    let nothing =
        search::nothing(&form, "No events yet", "Each one appears here, whether or not an endpoint gets it.");
    let content = html! {
        (heading("Events", "What was published. Open one to see why an endpoint did not get it.", html! {}))
        section.card {
            (search::filters(&form, &path, &catalogue?, html! {}))
            (paged(&page, &form, &path, rows, nothing))
        }
    };
    Screen::new(EVENTS, "Events", content).answering(&form).in_project(&visit)
}

pub async fn show(visit: Visit<Read>) -> Reply {
    let event = visit.engine.events.get(&visit.access, &visit.id).await?;
    let endpoints = visit.endpoints().await?;
    let delivered = event.deliveries.iter().map(|delivery| {
        [
            endpoint_link(&endpoints, &delivery.endpoint_id),
            words::status(delivery.status),
            html! { a.whole href=(visit.path(format!("/deliveries/{}", delivery.id))) { "Attempts" } },
        ]
    });
    let skipped = event.skipped.as_deref().unwrap_or_default();
    let reasons = skipped.iter().map(|skipped| {
        [endpoint_link(&endpoints, &skipped.endpoint_id), html! { (words::skip_reason(skipped.reason)) }]
    });
    let content = html! {
        (heading(&event.event_type, copyable("event-id", "the event's id", event.id.to_string()), html! {}))
        .columns.even {
            div {
                (panel("Deliveries", html! {}, html! {
                    @if event.deliveries.is_empty() {
                        (empty("No endpoint got it", "A replay of missed events can still send it."))
                    } @else {
                        (table(["Endpoint", "Status", ""], delivered))
                    }
                }))
                @if !skipped.is_empty() {
                    (panel("Not sent to", html! {}, table(["Endpoint", "Why"], reasons)))
                }
            }
            div {
                (card("Details", html! { dl.facts { (facts(&visit, &event)) } }))
                (payload(&visit, &event))
            }
        }
    };
    Screen::new(EVENTS, format!("Event {}", event.event_type), content).in_project(&visit)
}

/// As text, which no browser reformats or runs.
pub async fn exact_payload(visit: Visit<Read>) -> Reply {
    let event = visit.engine.events.get(&visit.access, &visit.id).await?;
    let payload =
        event.payload.ok_or_else(|| Error::new(ErrorKind::NotFound, "the event has no payload any more"))?;
    Ok(([(CONTENT_TYPE, "text/plain; charset=utf-8")], payload.get().to_owned()).into_response())
}

fn tally(event: &EventView) -> Markup {
    html! {
        span.chips {
            @for status in Status::ALL {
                @let count = event.deliveries.iter().filter(|delivery| delivery.status == *status).count();
                @if count > 0 {
                    (words::badge(words::status_tone(*status), &format!("{count} {}", status.name()))) " "
                }
            }
            @if event.deliveries.is_empty() { span.dim { "None" } }
        }
    }
}

fn tags(visit: &Visit<Read>, event: &EventView) -> Markup {
    let search = |tag| Form::default().with("q", tag).link(&visit.path(EVENTS.1));
    html! {
        @if !event.tags.is_empty() {
            span.chips { @for tag in &event.tags { a href=(search(tag)) { code { (tag) } } " " } }
        }
    }
}

pub fn facts(visit: &Visit<Read>, event: &EventView) -> Markup {
    html! {
        (fact(if event.test { "Sent as a test" } else { "Published" }, time::full(event.created_at)))
        @if let Some(at) = event.deliver_at { (fact("Scheduled for", time::full(at))) }
        @if !event.tags.is_empty() { (fact("Tags", tags(visit, event))) }
        @if let Some(key) = &event.idempotency_key { (fact("Idempotency key", html! { code { (key) } })) }
    }
}

pub fn payload(visit: &Visit<Read>, event: &EventView) -> Markup {
    let Some(payload) = &event.payload else {
        return card("Payload", html! { p.dim { "It was erased, along with the receivers' responses." } });
    };
    let (code, is_whole) = json::block("payload", payload.get(), PAYLOAD_HTML_BYTES);
    let actions = html! {
        a href=(visit.path(format!("/events/{}/payload", event.id))) { "Exact bytes" }
        @if is_whole { (copy_button("payload", "the payload")) }
    };
    panel(
        "Payload",
        actions,
        html! {
            .padded {
                @if !is_whole { p.dim { "This is only its start. The exact bytes have all of it." } }
                (code)
            }
        },
    )
}
