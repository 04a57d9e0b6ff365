//! Projects.

use hookspan_api::{NewProject, Page, Paging, ProjectFields, ProjectView};
use hookspan_core::service::{Administer, Oversee, Read};
use utoipa_axum::routes;

use super::{Routes, Shared};
use crate::body::Json;
use crate::extract::{InProject, Permitted, Query};
use crate::reply::{Reply, created, no_content, ok};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(create_project, list_projects)).routes(routes!(
        get_project,
        update_project,
        delete_project
    ))
}

/// Make a project
#[utoipa::path(post, path = "/v1/projects", request_body = NewProject, responses((status = CREATED, body = ProjectView)))]
async fn create_project(
    engine: Shared,
    Permitted(permit): Permitted<Administer>,
    Json(new): Json<NewProject>,
) -> Reply {
    created(engine.projects.create(&permit, new).await?)
}

/// List projects, by id
#[utoipa::path(get, path = "/v1/projects", params(Paging), responses((status = OK, body = Page<ProjectView>)))]
async fn list_projects(
    engine: Shared,
    Permitted(permit): Permitted<Oversee>,
    Query(paging): Query<Paging>,
) -> Reply {
    ok(engine.projects.list(&permit, &paging).await?)
}

/// Read a project
#[utoipa::path(get, path = "/v1/projects/{project}", responses((status = OK, body = ProjectView)))]
async fn get_project(engine: Shared, InProject(access): InProject<Read>) -> Reply {
    ok(engine.projects.get(&access))
}

/// Change a project
#[utoipa::path(patch, path = "/v1/projects/{project}", request_body = ProjectFields,
    responses((status = OK, body = ProjectView)))]
async fn update_project(
    engine: Shared,
    InProject(access): InProject<Administer>,
    Json(fields): Json<ProjectFields>,
) -> Reply {
    ok(engine.projects.update(&access, fields).await?)
}

/// Erase a project, with its endpoints, events and keys
#[utoipa::path(delete, path = "/v1/projects/{project}", responses((status = NO_CONTENT)))]
async fn delete_project(engine: Shared, InProject(access): InProject<Administer>) -> Reply {
    no_content(engine.projects.delete(&access).await?)
}
