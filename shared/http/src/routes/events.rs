//! Reading and erasing events.

use hookspan_api::{EventQuery, EventView, FeedQuery, Page};
use hookspan_core::service::{Administer, Read};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::extract::{Id, InProject, Query};
use crate::reply::{Reply, no_content, ok};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_events))
        .routes(routes!(get_event, erase_event))
        .routes(routes!(get_feed))
}

/// Find events, newest first
#[utoipa::path(get, path = "/v1/projects/{project}/events", params(EventQuery), responses((status = OK, body = Page<EventView>)))]
async fn list_events(
    engine: Shared,
    InProject(access): InProject<Read>,
    Query(query): Query<EventQuery>,
) -> Reply {
    ok(engine.events.list(&access, &query).await?)
}

/// Read an event, with why each other endpoint got no delivery
#[utoipa::path(get, path = "/v1/projects/{project}/events/{event}", responses((status = OK, body = EventView)))]
async fn get_event(engine: Shared, InProject(access): InProject<Read>, Id(id): Id) -> Reply {
    ok(engine.events.get(&access, &id).await?)
}

/// Erase an event's payload, tags and stored responses, and cancel what is owed
///
/// Its idempotency key stays used.
#[utoipa::path(delete, path = "/v1/projects/{project}/events/{event}", responses((status = NO_CONTENT)))]
async fn erase_event(engine: Shared, InProject(access): InProject<Administer>, Id(id): Id) -> Reply {
    no_content(engine.events.erase(&access, &id).await?)
}

/// Poll for events, oldest first
///
/// There is always a `next_cursor` to come back with. No event is skipped or repeated.
#[utoipa::path(get, path = "/v1/projects/{project}/feed", params(FeedQuery), responses((status = OK, body = Page<EventView>)))]
async fn get_feed(
    engine: Shared,
    InProject(access): InProject<Read>,
    Query(query): Query<FeedQuery>,
) -> Reply {
    ok(engine.events.feed(&access, &query).await?)
}
