//! The event types, with their examples.

use hookspan_api::{EventType, Page};
use hookspan_core::Engine;
use hookspan_core::service::{Caller, Read};
use hookspan_model::Result;
use hookspan_model::project::OPERATOR_PROJECT;
use maud::{Markup, html};

use crate::portal::failure::Reply;
use crate::portal::form::Form;
use crate::portal::list::{gather, paged};
use crate::portal::view::layout::{EVENT_TYPES, Screen};
use crate::portal::view::parts::{empty, heading};
use crate::portal::view::{json, words};
use crate::portal::visit::{OperatorVisit, Visit};

const ROWS: usize = 50;
const EXAMPLE_BYTES: usize = 12 * 1024;

pub async fn for_operator(visit: OperatorVisit) -> Reply {
    let page = types(&visit.engine, &visit.session.caller, &visit.query).await?;
    let help = html! { "Add one with " code { "hookspan event-type set" } "." };
    screen(&page, &visit.query, "/portal/event-types", help).for_operator(&visit)
}

pub async fn in_project(visit: Visit<Read>) -> Reply {
    let page = match visit.access.project_id() {
        OPERATOR_PROJECT => {
            Page { data: visit.engine.catalogue.of_project(&visit.access).await?, next_cursor: None }
        }
        _ => types(&visit.engine, &visit.session.caller, &visit.query).await?,
    };
    let help = html! { "They appear here once the service that sends your webhooks has listed them." };
    screen(&page, &visit.query, &visit.path(EVENT_TYPES.1), help).in_project(&visit)
}

async fn types(engine: &Engine, caller: &Caller, query: &Form) -> Result<Page<EventType>> {
    let permit = &caller.clone().permit::<Read>()?;
    gather(engine, query, ROWS, |paging| async move { engine.catalogue.list(permit, &paging).await }).await
}

fn screen(page: &Page<EventType>, query: &Form, path: &str, help: Markup) -> Screen {
    let entries = html! {
        ul.entries {
            @for entry in &page.data {
                li {
                    h2 {
                        code { (entry.name) }
                        @if entry.unavailable.is_some() { " " (words::badge("warn", "Unavailable")) }
                    }
                    @if let Some(description) = &entry.description { p.prose { (description) } }
                    @if let Some(reason) = &entry.unavailable {
                        p.prose.dim { "Why it is unavailable: " (reason) }
                    }
                    @if let Some(example) = &entry.example {
                        details {
                            summary { "Example payload" }
                            (json::block(&format!("example-{}", entry.name), example.get(), EXAMPLE_BYTES).0)
                        }
                    }
                }
            }
        }
    };
    let content = html! {
        (heading("Event types", "What endpoints can subscribe to.", html! {}))
        section.card { (paged(page, query, path, entries, empty("No event types yet", help))) }
    };
    Screen::new(EVENT_TYPES, "Event types", content)
}
