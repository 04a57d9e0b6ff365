//! Endpoints and their secrets.

use hookspan_api::{
    Accepted, Activity, EndpointFields, EndpointQuery, EndpointView, NewEndpoint, Page, Rotation, Secrets,
    TestEvent,
};
use hookspan_core::service::{Manage, Oversee, Read};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::body::Json;
use crate::extract::{Id, InProject, Permitted, Query};
use crate::reply::{Reply, accepted, created, no_content, ok};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(list_all_endpoints))
        .routes(routes!(create_endpoint, list_endpoints))
        .routes(routes!(get_endpoint, update_endpoint, delete_endpoint))
        .routes(routes!(get_activity))
        .routes(routes!(get_secret))
        .routes(routes!(rotate_secret))
        .routes(routes!(send_test))
        .routes(routes!(resume_endpoint))
}

/// List the endpoints of all projects
#[utoipa::path(get, path = "/v1/endpoints", params(EndpointQuery), responses((status = OK, body = Page<EndpointView>)))]
async fn list_all_endpoints(
    engine: Shared,
    Permitted(permit): Permitted<Oversee>,
    Query(query): Query<EndpointQuery>,
) -> Reply {
    ok(engine.endpoints.list_all(&permit, &query).await?)
}

/// Add an endpoint
#[utoipa::path(post, path = "/v1/projects/{project}/endpoints", request_body = NewEndpoint,
    responses((status = CREATED, body = EndpointView)))]
async fn create_endpoint(
    engine: Shared,
    InProject(access): InProject<Manage>,
    Json(new): Json<NewEndpoint>,
) -> Reply {
    created(engine.endpoints.create(&access, new).await?)
}

/// List a project's endpoints, by id
#[utoipa::path(get, path = "/v1/projects/{project}/endpoints", params(EndpointQuery),
    responses((status = OK, body = Page<EndpointView>)))]
async fn list_endpoints(
    engine: Shared,
    InProject(access): InProject<Read>,
    Query(query): Query<EndpointQuery>,
) -> Reply {
    ok(engine.endpoints.list(&access, &query).await?)
}

/// Read an endpoint
#[utoipa::path(get, path = "/v1/projects/{project}/endpoints/{endpoint}", responses((status = OK, body = EndpointView)))]
async fn get_endpoint(engine: Shared, InProject(access): InProject<Read>, Id(id): Id) -> Reply {
    ok(engine.endpoints.get(&access, &id).await?)
}

/// Change an endpoint
#[utoipa::path(patch, path = "/v1/projects/{project}/endpoints/{endpoint}", request_body = EndpointFields,
    responses((status = OK, body = EndpointView)))]
async fn update_endpoint(
    engine: Shared,
    InProject(access): InProject<Manage>,
    Id(id): Id,
    Json(fields): Json<EndpointFields>,
) -> Reply {
    ok(engine.endpoints.update(&access, &id, fields).await?)
}

/// Delete an endpoint and its secrets, and cancel what it is owed
#[utoipa::path(delete, path = "/v1/projects/{project}/endpoints/{endpoint}", responses((status = NO_CONTENT)))]
async fn delete_endpoint(engine: Shared, InProject(access): InProject<Manage>, Id(id): Id) -> Reply {
    no_content(engine.endpoints.delete(&access, &id).await?)
}

/// An endpoint's successes and failures in the last day
#[utoipa::path(get, path = "/v1/projects/{project}/endpoints/{endpoint}/activity", responses((status = OK, body = Activity)))]
async fn get_activity(engine: Shared, InProject(access): InProject<Read>, Id(id): Id) -> Reply {
    ok(engine.activity.of_endpoint(&access, &id).await?)
}

/// Read the secrets that sign for an endpoint
#[utoipa::path(get, path = "/v1/projects/{project}/endpoints/{endpoint}/secret", responses((status = OK, body = Secrets)))]
async fn get_secret(engine: Shared, InProject(access): InProject<Manage>, Id(id): Id) -> Reply {
    ok(engine.secrets.get(&access, &id).await?)
}

/// Give an endpoint a new secret
#[utoipa::path(post, path = "/v1/projects/{project}/endpoints/{endpoint}/secret/rotate", request_body = Rotation,
    responses((status = OK, body = Secrets)))]
async fn rotate_secret(
    engine: Shared,
    InProject(access): InProject<Manage>,
    Id(id): Id,
    Json(rotation): Json<Rotation>,
) -> Reply {
    ok(engine.secrets.rotate(&access, &id, rotation).await?)
}

/// Send a type's example to this endpoint alone
#[utoipa::path(post, path = "/v1/projects/{project}/endpoints/{endpoint}/test", request_body = TestEvent,
    responses((status = ACCEPTED, body = Accepted)))]
async fn send_test(
    engine: Shared,
    InProject(access): InProject<Manage>,
    Id(id): Id,
    Json(test): Json<TestEvent>,
) -> Reply {
    accepted(engine.publishing.send_test(&access, &id, test).await?)
}

/// Say that the receiver is back
///
/// Tries one delivery now, and on success sends all that is `retrying` or `held`. It does not end a pause.
#[utoipa::path(post, path = "/v1/projects/{project}/endpoints/{endpoint}/resume",
    responses((status = ACCEPTED, body = EndpointView)))]
async fn resume_endpoint(engine: Shared, InProject(access): InProject<Manage>, Id(id): Id) -> Reply {
    accepted(engine.endpoints.resume(&access, &id).await?)
}
