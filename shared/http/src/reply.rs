//! Replies: JSON, or a problem document.

use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use hookspan_api::{Code, Problem};
use hookspan_model::{Error, json};
use serde::Serialize;

pub type Reply = Result<Response, Refusal>;

pub struct Refusal(pub Error);

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let mut response = problem(&Problem::from(&self.0));
        // The guard logs it, with the request that it belongs to.
        response.extensions_mut().insert(self.0);
        response
    }
}

pub fn problem(problem: &Problem) -> Response {
    let mut response = respond(problem.code.status(), "application/problem+json", json::to_string(problem));
    let hint = match problem.code {
        Code::Unauthorized => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
        Code::Unavailable => Some((RETRY_AFTER, HeaderValue::from_static("1"))),
        _ => None,
    };
    response.headers_mut().extend(hint);
    response
}

pub fn status_of(error: &Error) -> StatusCode {
    Code::from(error.kind).status()
}

pub fn respond(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<axum::body::Body>,
) -> Response {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response.headers_mut().insert(CACHE_CONTROL, HeaderValue::from_static("no-store"));
    response
}

pub fn with_status(status: StatusCode, value: impl Serialize) -> Reply {
    Ok(respond(status, "application/json", json::to_string(&value)))
}

pub fn ok(value: impl Serialize) -> Reply {
    with_status(StatusCode::OK, value)
}

pub fn created(value: impl Serialize) -> Reply {
    with_status(StatusCode::CREATED, value)
}

pub fn accepted(value: impl Serialize) -> Reply {
    with_status(StatusCode::ACCEPTED, value)
}

pub fn no_content((): ()) -> Reply {
    Ok(StatusCode::NO_CONTENT.into_response())
}
