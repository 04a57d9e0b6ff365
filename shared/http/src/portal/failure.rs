//! What is shown when a page cannot be.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect, Response};
use hookspan_model::{Error, ErrorKind};
use maud::html;

use super::form::Form;
use super::view::{layout, sentence, words};
use crate::reply::status_of;

pub type Reply = Result<Response, Failure>;

pub enum Failure {
    Refused(Error),
    /// `ended` if there was a cookie, whose session has ended. `next` is the page that was asked for.
    SignedOut {
        ended: bool,
        next: Option<String>,
    },
    /// The form came from another site, or from before the last sign-in.
    ForeignForm,
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refused(error)
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::SignedOut { ended, next } => {
                let query = Form::default()
                    .with("why", if ended { "ended" } else { "" })
                    .with("next", next.filter(|next| next != "/portal").unwrap_or_default());
                Redirect::to(&query.link("/portal/sign-in")).into_response()
            }
            Self::ForeignForm => explain(
                StatusCode::FORBIDDEN,
                "Nothing was changed",
                "That form came from another site, or from before you last signed in. \
                 Open its page again and send it from there.",
            ),
            Self::Refused(error) => {
                let detail = sentence(&words::refusal(&error));
                let (title, detail) = match error.kind {
                    ErrorKind::NotFound => {
                        ("Not found", format!("{detail} It may have been deleted, or be too old."))
                    }
                    ErrorKind::Forbidden => (
                        "You cannot open this",
                        "The link or key that you are signed in with does not reach it. \
                         Opening a portal link in another tab signs this one in with that link too."
                            .to_owned(),
                    ),
                    _ if error.is_ours() => ("Something went wrong on our side", detail),
                    _ => ("That cannot be done", detail),
                };
                let mut response = explain(status_of(&error), title, &detail);
                response.extensions_mut().insert(error);
                response
            }
        }
    }
}

pub fn explain(status: StatusCode, title: &str, detail: &str) -> Response {
    let content = html! {
        p { (detail) }
        a.button href="/portal" { "Back to the portal" }
    };
    (status, layout::alone(title, content)).into_response()
}

pub async fn no_such_page() -> Response {
    explain(StatusCode::NOT_FOUND, "Not found", "The portal has no page at this address.")
}

pub async fn wrong_method() -> Response {
    let detail = "This address cannot be used in that way. Go back, and use the page's own button or link.";
    explain(StatusCode::METHOD_NOT_ALLOWED, "Nothing was changed", detail)
}
