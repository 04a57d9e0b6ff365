//! A request for a page, with the proof that its caller may see it.

use std::collections::HashMap;

use axum::extract::{FromRequestParts, Path};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Redirect};
use hookspan_api::{EndpointQuery, EndpointView, Paging};
use hookspan_core::Engine;
use hookspan_core::service::{Access, Manage, Oversee, Permit, Reads};
use hookspan_model::{Error, ErrorKind, Result};
use maud::{Markup, html};

use super::failure::{Failure, Reply};
use super::form::Form;
use super::list::every;
use super::session::Session;
use super::view::Done;

pub fn project_path(project: &str) -> String {
    format!("/portal/projects/{project}")
}

pub fn endpoint_path(endpoint: &EndpointView) -> String {
    format!("{}/endpoints/{}", project_path(&endpoint.project), endpoint.id)
}

/// Ends a form's request, so that reloading the page does not send the form again.
pub fn go_to(path: &str, done: Done) -> Reply {
    Ok(Redirect::to(&Form::default().with("done", done.word()).link(path)).into_response())
}

/// To a page of one project.
pub struct Visit<R> {
    pub engine: Engine,
    pub session: Session,
    pub access: Access<R>,
    /// The endpoint, delivery, event or job that the path names, if it names one.
    pub id: String,
    pub query: Form,
}

impl<R: Reads> FromRequestParts<Engine> for Visit<R> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Failure> {
        let session = Session::from_request_parts(parts, engine).await?;
        let path = Path::<HashMap<String, String>>::from_request_parts(parts, engine).await;
        let Path(mut path) = path.map_err(|_| Error::new(ErrorKind::NotFound, "no id is spelt like that"))?;
        let mut part = |name| path.remove(name).unwrap_or_default();
        let access = engine.auth.enter(session.caller.clone(), &part("project")).await?;
        Ok(Self { engine: engine.clone(), session, access, id: part("id"), query: Form::query(&parts.uri) })
    }
}

impl<R: Reads> Visit<R> {
    pub fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("{}{rest}", project_path(self.access.project_id()))
    }

    pub fn may_manage(&self) -> bool {
        self.session.caller.may::<Manage>()
    }

    /// A form that is one button. Those who may only read get none.
    pub fn action(&self, path: &str, label: &str) -> Markup {
        html! { @if self.may_manage() { (self.session.form(path, html! { button { (label) } })) } }
    }

    pub async fn endpoint(&self) -> Result<EndpointView> {
        self.engine.endpoints.get(&self.access, &self.id).await
    }

    /// They are in memory once the project is entered.
    pub async fn endpoints(&self) -> Result<Vec<EndpointView>> {
        every(|Paging { limit, cursor }| async move {
            self.engine.endpoints.list(&self.access, &EndpointQuery { health: None, limit, cursor }).await
        })
        .await
    }
}

/// To a page that looks across projects.
pub struct OperatorVisit {
    pub engine: Engine,
    pub session: Session,
    pub permit: Permit<Oversee>,
    pub query: Form,
}

impl FromRequestParts<Engine> for OperatorVisit {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Failure> {
        let session = Session::from_request_parts(parts, engine).await?;
        let permit = session.caller.clone().permit()?;
        Ok(Self { engine: engine.clone(), session, permit, query: Form::query(&parts.uri) })
    }
}
