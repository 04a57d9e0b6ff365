//! Deliveries, and replaying them one at a time or as a job.

use hookspan_api::{DeliveryQuery, DeliveryView, JobView, NewReplay, Page, Paging};
use hookspan_core::service::{Manage, Read};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::body::Json;
use crate::extract::{Id, InProject, Query};
use crate::reply::{Reply, accepted, ok};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_deliveries))
        .routes(routes!(get_delivery))
        .routes(routes!(replay_delivery))
        .routes(routes!(start_replay))
        .routes(routes!(list_jobs))
        .routes(routes!(get_job, cancel_job))
}

/// Find deliveries, newest first
#[utoipa::path(get, path = "/v1/projects/{project}/deliveries", params(DeliveryQuery),
    responses((status = OK, body = Page<DeliveryView>)))]
async fn list_deliveries(
    engine: Shared,
    InProject(access): InProject<Read>,
    Query(query): Query<DeliveryQuery>,
) -> Reply {
    ok(engine.deliveries.list(&access, &query).await?)
}

/// Read a delivery, with its attempts
#[utoipa::path(get, path = "/v1/projects/{project}/deliveries/{delivery}", responses((status = OK, body = DeliveryView)))]
async fn get_delivery(engine: Shared, InProject(access): InProject<Read>, Id(id): Id) -> Reply {
    ok(engine.deliveries.get(&access, &id).await?)
}

/// Send a delivery again
///
/// A finished one starts its schedule anew; one that is still owed is tried now.
#[utoipa::path(post, path = "/v1/projects/{project}/deliveries/{delivery}/replay",
    responses((status = ACCEPTED, body = DeliveryView)))]
async fn replay_delivery(engine: Shared, InProject(access): InProject<Manage>, Id(id): Id) -> Reply {
    accepted(engine.deliveries.replay(&access, &id).await?)
}

/// Start a job that replays a stretch of time to an endpoint
#[utoipa::path(post, path = "/v1/projects/{project}/endpoints/{endpoint}/replay", request_body = NewReplay,
    responses((status = ACCEPTED, body = JobView)))]
async fn start_replay(
    engine: Shared,
    InProject(access): InProject<Manage>,
    Id(id): Id,
    Json(new): Json<NewReplay>,
) -> Reply {
    accepted(engine.replays.start(&access, &id, new).await?)
}

/// List jobs, newest first
#[utoipa::path(get, path = "/v1/projects/{project}/jobs", params(Paging), responses((status = OK, body = Page<JobView>)))]
async fn list_jobs(
    engine: Shared,
    InProject(access): InProject<Read>,
    Query(paging): Query<Paging>,
) -> Reply {
    ok(engine.replays.list(&access, &paging).await?)
}

/// Read a job's progress
#[utoipa::path(get, path = "/v1/projects/{project}/jobs/{job}", responses((status = OK, body = JobView)))]
async fn get_job(engine: Shared, InProject(access): InProject<Read>, Id(id): Id) -> Reply {
    ok(engine.replays.get(&access, &id).await?)
}

/// Cancel a job
///
/// What it has already handed to the endpoint, a few seconds' worth, is still sent.
#[utoipa::path(delete, path = "/v1/projects/{project}/jobs/{job}", responses((status = OK, body = JobView)))]
async fn cancel_job(engine: Shared, InProject(access): InProject<Manage>, Id(id): Id) -> Reply {
    ok(engine.replays.cancel(&access, &id).await?)
}
