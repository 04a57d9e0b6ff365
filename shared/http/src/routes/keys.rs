//! Keys and portal links.

use axum::http::header::HOST;
use axum::http::{HeaderMap, Uri};
use hookspan_api::{ApiKey, CallerView, NewKey, NewPortalLink, Page, Paging, PortalLink};
use hookspan_core::service::{Administer, AnyKey};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::body::Json;
use crate::extract::{Id, InProject, Permitted, Query};
use crate::reply::{Reply, created, no_content, ok};

pub fn routes() -> Routes {
    Routes::new()
        .routes(routes!(whoami))
        .routes(routes!(create_key, list_keys))
        .routes(routes!(revoke_key))
        .routes(routes!(create_portal_link, revoke_portal_links))
}

/// The id and scope of the key that asks
#[utoipa::path(get, path = "/v1/whoami", responses((status = OK, body = CallerView)))]
async fn whoami(Permitted(permit): Permitted<AnyKey>) -> Reply {
    ok(permit.caller.view())
}

/// Make a key, which is shown only this once
#[utoipa::path(post, path = "/v1/keys", request_body = NewKey, responses((status = CREATED, body = ApiKey)))]
async fn create_key(
    engine: Shared,
    Permitted(permit): Permitted<Administer>,
    Json(new): Json<NewKey>,
) -> Reply {
    created(engine.keys.create(&permit, new).await?)
}

/// List keys, by id
#[utoipa::path(get, path = "/v1/keys", params(Paging), responses((status = OK, body = Page<ApiKey>)))]
async fn list_keys(
    engine: Shared,
    Permitted(permit): Permitted<Administer>,
    Query(paging): Query<Paging>,
) -> Reply {
    ok(engine.keys.list(&permit, &paging).await?)
}

/// Revoke a key; it stops within 5 s
#[utoipa::path(delete, path = "/v1/keys/{key}", responses((status = NO_CONTENT)))]
async fn revoke_key(engine: Shared, Permitted(permit): Permitted<Administer>, Id(id): Id) -> Reply {
    no_content(engine.keys.revoke(&permit, &id).await?)
}

/// Make a link to the portal, with a `project` key's rights
#[utoipa::path(post, path = "/v1/projects/{project}/portal-links", request_body = NewPortalLink,
    responses((status = CREATED, body = PortalLink)))]
async fn create_portal_link(
    engine: Shared,
    InProject(access): InProject<Administer>,
    uri: Uri,
    headers: HeaderMap,
    Json(new): Json<NewPortalLink>,
) -> Reply {
    // These headers can be forged, but only by the admin who gets the link.
    let header = |name: &str| headers.get(name).and_then(|value| value.to_str().ok());
    let scheme = header("x-forwarded-proto").or(uri.scheme_str()).unwrap_or("http");
    let host =
        header(HOST.as_str()).or(uri.authority().map(|authority| authority.as_str())).unwrap_or_default();
    created(engine.keys.create_link(&access, new, &format!("{scheme}://{host}")).await?)
}

/// Revoke all of a project's portal links
#[utoipa::path(delete, path = "/v1/projects/{project}/portal-links", responses((status = NO_CONTENT)))]
async fn revoke_portal_links(engine: Shared, InProject(access): InProject<Administer>) -> Reply {
    no_content(engine.keys.revoke_links(&access).await?)
}
