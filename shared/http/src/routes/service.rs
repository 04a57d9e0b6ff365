//! The deployment itself.

use axum::http::StatusCode;
use hookspan_api::DeploymentStatus;
use hookspan_core::service::{Administer, Oversee};
use serde::Serialize;
use utoipa::ToSchema;
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::extract::Permitted;
use crate::openapi::DOCUMENT;
use crate::reply::{Reply, accepted, ok, respond};

pub fn routes() -> Routes {
    health_route().routes(routes!(get_openapi)).routes(routes!(get_status)).routes(routes!(rotate_key_ring))
}

pub fn health_route() -> Routes {
    Routes::new().routes(routes!(get_health))
}

#[derive(Serialize, ToSchema)]
struct Alive {
    status: &'static str,
}

/// Whether the service answers
#[utoipa::path(get, path = "/health", responses((status = OK, body = Alive)))]
async fn get_health() -> Reply {
    ok(Alive { status: "ok" })
}

/// This document
#[utoipa::path(get, path = "/openapi.json", responses((status = OK, body = Object)))]
async fn get_openapi() -> Reply {
    Ok(respond(StatusCode::OK, "application/json", DOCUMENT.as_str()))
}

/// How the deployment is doing
#[utoipa::path(get, path = "/v1/status", responses((status = OK, body = DeploymentStatus)))]
async fn get_status(engine: Shared, Permitted(permit): Permitted<Oversee>) -> Reply {
    ok(engine.deployment.status(&permit).await?)
}

/// Seal every signing secret under a new key
///
/// No signing secret changes. `moving_secrets` is true until it is done.
#[utoipa::path(post, path = "/v1/key-ring/rotate", responses((status = ACCEPTED, body = DeploymentStatus)))]
async fn rotate_key_ring(engine: Shared, Permitted(permit): Permitted<Administer>) -> Reply {
    engine.deployment.rotate_key_ring(&permit).await?;
    accepted(engine.deployment.status(&permit.caller.permit()?).await?)
}
