//! The catalogue.

use hookspan_api::{EventType, EventTypeFields, Page, Paging};
use hookspan_core::service::{Administer, AnyKey, Saved};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::body::Json;
use crate::extract::{Id, Permitted, Query};
use crate::reply::{Reply, created, no_content, ok};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(list_event_types)).routes(routes!(
        put_event_type,
        get_event_type,
        delete_event_type
    ))
}

/// List the catalogue, by name
#[utoipa::path(get, path = "/v1/event-types", params(Paging), responses((status = OK, body = Page<EventType>)))]
async fn list_event_types(
    engine: Shared,
    Permitted(permit): Permitted<AnyKey>,
    Query(paging): Query<Paging>,
) -> Reply {
    ok(engine.catalogue.list(&permit, &paging).await?)
}

/// Add an event type, or replace it
#[utoipa::path(put, path = "/v1/event-types/{name}", request_body = EventTypeFields,
    responses((status = OK, body = EventType), (status = CREATED, body = EventType)))]
async fn put_event_type(
    engine: Shared,
    Permitted(permit): Permitted<Administer>,
    Id(name): Id,
    Json(fields): Json<EventTypeFields>,
) -> Reply {
    let (event_type, saved) = engine.catalogue.put(&permit, &name, fields).await?;
    if saved == Saved::Created { created(event_type) } else { ok(event_type) }
}

/// Read an event type
#[utoipa::path(get, path = "/v1/event-types/{name}", responses((status = OK, body = EventType)))]
async fn get_event_type(engine: Shared, Permitted(permit): Permitted<AnyKey>, Id(name): Id) -> Reply {
    ok(engine.catalogue.get(&permit, &name).await?)
}

/// Take an event type out of the catalogue
///
/// Events that were published with it are still delivered.
#[utoipa::path(delete, path = "/v1/event-types/{name}", responses((status = NO_CONTENT)))]
async fn delete_event_type(engine: Shared, Permitted(permit): Permitted<Administer>, Id(name): Id) -> Reply {
    no_content(engine.catalogue.delete(&permit, &name).await?)
}
