//! What the operator sees across projects.

use axum::response::{IntoResponse, Redirect};
use futures::try_join;
use hookspan_api::{EndpointQuery, EndpointView, Health, ProjectView};
use hookspan_core::service::Read;
use hookspan_model::ErrorKind;
use hookspan_model::project::OPERATOR_PROJECT;
use maud::html;

use super::endpoints::endpoint_cell;
use crate::portal::failure::Reply;
use crate::portal::form::error_at;
use crate::portal::list::{gather, paged};
use crate::portal::view::layout::{HEALTH, PROJECTS, Screen, Tab, tabs};
use crate::portal::view::parts::{empty, fact, heading, panel, table};
use crate::portal::view::{number, time, words};
use crate::portal::visit::{OperatorVisit, project_path};

const ROWS: usize = 50;

const FAILING: Tab = ("Failing", "");
const SLOW: Tab = ("Slow", "?show=slow");
const ALL: Tab = ("All", "?show=all");

pub async fn health(visit: OperatorVisit) -> Reply {
    let OperatorVisit { engine, permit, query, .. } = &visit;
    let (tab, health, nothing) = match query.get("show") {
        "slow" => (SLOW, Some(Health::Slow), "No endpoint is slow"),
        "all" => (ALL, None, "No project has an endpoint yet"),
        _ => (FAILING, Some(Health::Failing), "No endpoint is failing"),
    };
    let endpoints = gather(engine, query, ROWS, |paging| async move {
        let query = EndpointQuery { health, limit: paging.limit, cursor: paging.cursor };
        engine.endpoints.list_all(permit, &query).await
    });
    let (status, page) = try_join!(engine.deployment.status(permit), endpoints)?;
    let row = |endpoint: &EndpointView| {
        [
            endpoint_cell(endpoint),
            html! { a href=(project_path(&endpoint.project)) { (endpoint.project) } },
            words::condition(endpoint),
            html! { @if let Some(since) = endpoint.failing_since { (time::short(since)) } },
        ]
    };
    let rows = table(["Endpoint", "Project", "Health", "Failing since"], page.data.iter().map(row));
    let nothing = empty(
        nothing,
        html! {
            "To be told when one starts to fail, add an endpoint to "
            a href=(project_path(OPERATOR_PROJECT)) { "your own notices" } "."
        },
    );
    let content = html! {
        (heading("Health", "How this deployment is doing, and whose endpoints are in trouble.", html! {}))
        section.card.padded aria-label="Deployment" {
            dl.figures {
                (fact("Messages queued", number(status.queued)))
                (fact("Sweep lag", time::length(status.sweep_lag_seconds)))
                (fact("Runs on", if status.hosting == "functions" { "AWS Lambda" } else { "One process" }))
                (fact("Version", status.version))
                @if status.moving_secrets { (fact("Secrets", "Being moved")) }
            }
        }
        (panel(
            "Endpoints",
            tabs("Health", "/portal/health", &[FAILING, SLOW, ALL], tab),
            paged(&page, query, "/portal/health", rows, nothing),
        ))
    };
    Screen::new(HEALTH, "Health", content).for_operator(&visit)
}

pub async fn projects(visit: OperatorVisit) -> Reply {
    let OperatorVisit { engine, permit, query, .. } = &visit;
    let mut form = query.clone();
    if let Some(id) = query.given("id") {
        match engine.auth.enter::<Read>(permit.caller.clone(), &id).await {
            Ok(access) => return Ok(Redirect::to(&project_path(access.project_id())).into_response()),
            Err(error) if error.kind == ErrorKind::NotFound => {
                form = form.refused(engine, &error_at("id", &error));
            }
            Err(error) => return Err(error.into()),
        }
    }
    let page =
        gather(engine, query, ROWS, |paging| async move { engine.projects.list(permit, &paging).await })
            .await?;
    let row = |project: &ProjectView| {
        [
            html! {
                a.main href=(project_path(&project.id)) { (project.name.as_ref().unwrap_or(&project.id)) }
            },
            html! { code { (project.id) } },
            html! { "At most " (project.max_endpoints.unwrap_or(engine.settings.max_endpoints)) },
            time::full(project.created_at),
        ]
    };
    let rows = table(["Project", "Id", "Endpoints", "Created"], page.data.iter().map(row));
    let nothing = empty(
        "No projects yet",
        html! {
            "Make one for each customer, with " code { "hookspan project create" } "."
        },
    );
    let notices = html! { a.button href=(project_path(OPERATOR_PROJECT)) { "Your own notices" } };
    let content = html! {
        (heading("Projects", "One for each of your customers.", notices))
        section.card {
            form.filters action="/portal/projects" role="search" {
                (form.field("id", "Project id").required().input("search"))
                .actions { button { "Open" } }
            }
            (paged(&page, &query.clone().with("id", ""), "/portal/projects", rows, nothing))
        }
    };
    Screen::new(PROJECTS, "Projects", content).answering(&form).for_operator(&visit)
}
