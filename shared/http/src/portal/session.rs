//! Who is signed in, and whether a form is really theirs.

use axum::extract::{FromRequest, FromRequestParts, OriginalUri, Request};
use axum::http::header::{HOST, ORIGIN};
use axum::http::request::Parts;
use axum::http::{HeaderMap, Method};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use hookspan_core::Engine;
use hookspan_core::service::Caller;
use hookspan_core::settings::Settings;
use maud::{Markup, html};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::cookie::Cookie;
use super::failure::Failure;
use super::form::Form;
use crate::body;

const CSRF_FIELD: &str = "csrf";
const FORM_BYTES: usize = 128 * 1024;

/// Labelled, so that it differs from the hash under which the session token is stored.
fn csrf_token(session_token: &str) -> String {
    BASE64_URL_SAFE_NO_PAD
        .encode(Sha256::new().chain_update("hookspan portal form\0").chain_update(session_token).finalize())
}

pub struct Session {
    pub caller: Caller,
    csrf_token: String,
}

impl Session {
    /// The only way that pages make a form which changes something.
    pub fn form(&self, action: &str, content: Markup) -> Markup {
        html! {
            form method="post" action=(action) {
                input type="hidden" name=(CSRF_FIELD) value=(self.csrf_token);
                (content)
            }
        }
    }
}

impl FromRequestParts<Engine> for Session {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, engine: &Engine) -> Result<Self, Failure> {
        let signed_out = |ended| {
            // A nested router sees only the end of the path.
            let uri = parts.extensions.get::<OriginalUri>().map_or(&parts.uri, |original| &original.0);
            let page = uri.path_and_query().filter(|_| parts.method == Method::GET);
            Failure::SignedOut { ended, next: page.map(ToString::to_string) }
        };
        let token = Cookie::of(&parts.headers, &engine.settings).token_in(&parts.headers);
        let token = token.ok_or_else(|| signed_out(false))?;
        let caller = engine.sessions.caller(&token).await?.ok_or_else(|| signed_out(true))?;
        Ok(Self { caller, csrf_token: csrf_token(&token) })
    }
}

fn is_from_another_origin(headers: &HeaderMap, settings: &Settings) -> bool {
    if let Some(site) = headers.get("sec-fetch-site") {
        return site != "same-origin" && site != "none";
    }
    // An older browser sends only `Origin`. The portal's own forms give `null`, as its pages send no referrer.
    let Some(origin) = headers.get(ORIGIN).filter(|origin| *origin != "null") else { return false };
    let origin = origin.to_str().unwrap_or_default();
    let is_host =
        origin.split_once("://").is_some_and(|(_, host)| headers.get(HOST).is_some_and(|own| own == host));
    let is_public =
        settings.public_url.as_ref().is_some_and(|url| url.origin().ascii_serialization() == origin);
    !is_host && !is_public
}

/// A form that the browser says was sent from this origin. That is all there is to check before a sign-in,
/// and all that a sign-out can ask, since the tab that sends it may be older than the session.
pub struct SameOrigin(pub Form);

impl FromRequest<Engine> for SameOrigin {
    type Rejection = Failure;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self, Failure> {
        if is_from_another_origin(request.headers(), &engine.settings) {
            return Err(Failure::ForeignForm);
        }
        Ok(Self(Form::parse(&body::read(request.into_body(), FORM_BYTES).await?.bytes)))
    }
}

/// A form that also carries the token of the cookie that came with it.
pub struct Posted(pub Form);

impl FromRequest<Engine> for Posted {
    type Rejection = Failure;

    async fn from_request(request: Request, engine: &Engine) -> Result<Self, Failure> {
        let token = Cookie::of(request.headers(), &engine.settings).token_in(request.headers());
        let expected = csrf_token(&token.ok_or(Failure::SignedOut { ended: false, next: None })?);
        let SameOrigin(form) = SameOrigin::from_request(request, engine).await?;
        let matches = form.get(CSRF_FIELD).as_bytes().ct_eq(expected.as_bytes());
        if matches.into() { Ok(Self(form)) } else { Err(Failure::ForeignForm) }
    }
}
