//! The filters above a log, and the one box that finds an event by whatever is known of it.

use hookspan_api::{EventQuery, EventType, EventView, Page, Paging};
use hookspan_core::service::Reads;
use hookspan_model::id::{DeliveryId, EventId};
use hookspan_model::{ErrorKind, Result};
use maud::{Markup, html};

use crate::portal::form::Form;
use crate::portal::view::parts::empty;
use crate::portal::visit::Visit;

const FILTERS: [&str; 6] = ["q", "status", "endpoint_id", "type", "since", "until"];

/// The event that an id names. A delivery's id holds its event's.
fn event_id(text: &str) -> Option<EventId> {
    text.parse().ok().or_else(|| text.parse::<DeliveryId>().ok().map(|delivery| delivery.event))
}

/// One page of the events that the query asks for. `q` is an id, a tag or an idempotency key.
pub async fn events(visit: &Visit<impl Reads>, paging: Paging) -> Result<Page<EventView>> {
    let Visit { engine, access, query, .. } = visit;
    if let Some(id) = event_id(query.get("q")) {
        match engine.events.get(access, &id.to_string()).await {
            Ok(event) => return Ok(Page { data: vec![event], next_cursor: None }),
            // What looks like an id may still be a tag or a key.
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    let (since, until) = (query.time("since")?, query.time("until")?);
    let filter = EventQuery { event_type: query.given("type"), since, until, ..Default::default() };
    let is_first = paging.cursor.is_none();
    let tagged =
        EventQuery { tag: query.given("q"), limit: paging.limit, cursor: paging.cursor, ..filter.clone() };
    let mut page = engine.events.list(access, &tagged).await?;
    if let Some(text) = query.given("q").filter(|_| is_first) {
        let keyed = EventQuery { idempotency_key: Some(text.clone()), ..filter };
        let keyed = engine.events.list(access, &keyed).await?.data;
        page.data.extend(keyed.into_iter().filter(|event| !event.tags.contains(&text)));
        page.data.sort_by_key(|event| std::cmp::Reverse(event.id));
    }
    Ok(page)
}

/// A filter that is refused is shown by its field, above no rows.
pub fn or_refused<T>(visit: &Visit<impl Reads>, found: Result<Page<T>>) -> Result<(Form, Page<T>)> {
    match found {
        Ok(page) => Ok((visit.query.clone(), page)),
        Err(error) if error.is_ours() => Err(error),
        Err(error) => {
            let form = visit.query.clone().refused(&visit.engine, &error).with("cursor", "");
            Ok((form, Page { data: Vec::new(), next_cursor: None }))
        }
    }
}

fn is_filtered(form: &Form) -> bool {
    FILTERS.iter().any(|name| !form.get(name).is_empty())
}

/// `menus` are the page's own filters. The times are folded away until one is set.
pub fn filters(form: &Form, path: &str, catalogue: &[EventType], menus: Markup) -> Markup {
    let types = catalogue.iter().map(|known| (known.name.as_str(), known.name.as_str()));
    html! {
        form.filters action=(path) role="search" {
            (form.alert())
            (form.field("q", "Search").example("Id, tag or idempotency key").input("search"))
            (menus)
            (form.field("type", "Event type").select([("", "Any")].into_iter().chain(types)))
            .actions {
                button { "Filter" }
                @if is_filtered(form) { a.button.quiet href=(path) { "Clear" } }
            }
            details.period open[form.given("since").or(form.given("until")).is_some()] {
                summary { "Time range" }
                (period(form))
            }
        }
    }
}

pub fn period(form: &Form) -> Markup {
    html! {
        .pair {
            (form.field("since", "Since (UTC)").input("datetime-local"))
            (form.field("until", "Until (UTC)").input("datetime-local"))
        }
    }
}

/// `title` and `help` are for a list that is empty without any filter.
pub fn nothing(form: &Form, title: &str, help: &str) -> Markup {
    let (title, help) = if form.is_refused() {
        ("Nothing was searched", "Mend what is marked above, and try again.")
    } else if is_filtered(form) {
        (
            "Nothing matches",
            "Try fewer filters. A search needs the whole id, tag or key, in the same letter case.",
        )
    } else {
        (title, help)
    };
    empty(title, help)
}
