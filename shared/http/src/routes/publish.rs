//! The publish routes, which the ingest function serves too.

use axum::body::Body;
use hookspan_api::{Accepted, Batch, BatchResults, NewEvent};
use hookspan_core::service::Publish;
use hookspan_model::{json, limits};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::body;
use crate::extract::{IdempotencyKey, InProject, Permitted};
use crate::reply::{Reply, accepted, ok};

/// The largest payload, with room for the other fields.
const EVENT_BYTES: usize = limits::PAYLOAD_BYTES + 64 * 1024;

pub fn routes() -> Routes {
    Routes::new().routes(routes!(publish_event)).routes(routes!(publish_batch))
}

/// Publish an event
///
/// A 202 means that it is stored and will be delivered or dead-lettered.
#[utoipa::path(post, path = "/v1/projects/{project}/events", tag = "events", request_body = NewEvent,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false, description = "A repeat gets the first reply again")),
    responses((status = ACCEPTED, body = Accepted)))]
async fn publish_event(
    engine: Shared,
    InProject(access): InProject<Publish>,
    IdempotencyKey(key): IdempotencyKey,
    body: Body,
) -> Reply {
    let body = body::read(body, EVENT_BYTES).await?;
    let event = json::parse(&body.bytes)?;
    // The event has its own copy of the payload, which keeps the body's room.
    drop(body.bytes);
    accepted(engine.publishing.publish(&access, event, key.as_deref()).await?)
}

/// Publish up to 100 events, each with a result of its own
#[utoipa::path(post, path = "/v1/events/batch", tag = "events", request_body = Batch,
    params(("Idempotency-Key" = Option<String>, Header, nullable = false,
        description = "An event with no key of its own gets this one, a colon and its place from 0")),
    responses((status = OK, body = BatchResults)))]
async fn publish_batch(
    engine: Shared,
    Permitted(permit): Permitted<Publish>,
    IdempotencyKey(key): IdempotencyKey,
    body: Body,
) -> Reply {
    let body = body::read(body, limits::BATCH_BYTES).await?;
    ok(engine.publishing.batch(&permit, json::parse(&body.bytes)?, key.as_deref()).await?)
}
