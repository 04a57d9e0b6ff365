//! A project's front page.

use futures::try_join;
use hookspan_api::{EndpointQuery, EndpointView};
use hookspan_core::service::Read;
use maud::{Markup, html};

use crate::portal::failure::Reply;
use crate::portal::list::{gather, paged};
use crate::portal::view::layout::{ENDPOINTS, Screen};
use crate::portal::view::parts::{empty, heading, table, url};
use crate::portal::view::{chart, words};
use crate::portal::visit::{Visit, endpoint_path};

const ROWS: usize = 50;
const TYPES_SHOWN: usize = 3;

pub async fn list(visit: Visit<Read>) -> Reply {
    let Visit { engine, access, query, .. } = &visit;
    let endpoints = gather(engine, query, ROWS, |paging| async move {
        engine
            .endpoints
            .list(access, &EndpointQuery { health: None, limit: paging.limit, cursor: paging.cursor })
            .await
    });
    let (page, activity) = try_join!(endpoints, engine.activity.of_project(access))?;
    let row = |endpoint: &EndpointView| {
        [
            endpoint_cell(endpoint),
            words::condition(endpoint),
            subscriptions(endpoint, TYPES_SHOWN),
            activity.get(&endpoint.id).map(chart::small).unwrap_or_default(),
        ]
    };
    let rows = table(["Endpoint", "Health", "Event types", "Last 24 hours"], page.data.iter().map(row));
    let add = |label| {
        html! {
            @if visit.may_manage() { a.button.primary href=(visit.path("/new-endpoint")) { (label) } }
        }
    };
    let nothing = empty(
        "No endpoints yet",
        html! {
            "An endpoint is an HTTPS address of yours. "
            "Each event that it subscribes to is signed and posted to it."
            (add("Add your first endpoint"))
        },
    );
    let content = html! {
        (heading("Endpoints", "Where events are sent.", html! {
            @if !page.data.is_empty() { (add("Add endpoint")) }
        }))
        section.card { (paged(&page, query, &visit.path(""), rows, nothing)) }
    };
    Screen::new(ENDPOINTS, "Endpoints", content).in_project(&visit)
}

pub fn endpoint_cell(endpoint: &EndpointView) -> Markup {
    html! {
        a.main.clipped href=(endpoint_path(endpoint)) { (url(&endpoint.url)) }
        span.dim.clipped { (endpoint.description.as_ref().unwrap_or(&endpoint.id)) }
    }
}

pub fn subscriptions(endpoint: &EndpointView, most: usize) -> Markup {
    let Some(patterns) = &endpoint.event_types else { return html! { "All" } };
    html! {
        span.chips {
            @for pattern in patterns.iter().take(most) { code { (pattern) } " " }
            @if patterns.len() > most { span.dim { "and " (patterns.len() - most) " more" } }
        }
    }
}
