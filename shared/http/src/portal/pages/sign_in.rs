//! The ways in and out.

use axum::extract::State;
use axum::http::header::SET_COOKIE;
use axum::http::{HeaderMap, HeaderName, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use hookspan_core::Engine;
use hookspan_core::service::Read;
use hookspan_model::{Error, ErrorKind, Result};
use maud::html;
use secrecy::ExposeSecret;

use crate::portal::cookie::Cookie;
use crate::portal::failure::{Reply, explain};
use crate::portal::form::{Form, error_at};
use crate::portal::session::{SameOrigin, Session};
use crate::portal::view::layout;
use crate::portal::visit::project_path;

const CLEAR_SITE_DATA: HeaderName = HeaderName::from_static("clear-site-data");

pub async fn home(session: Session) -> Redirect {
    Redirect::to(&session.caller.project.as_deref().map_or_else(|| "/portal/health".to_owned(), project_path))
}

/// Always redirects, so that the token leaves the address bar even if it is refused.
pub async fn enter(State(engine): State<Engine>, headers: HeaderMap, uri: Uri) -> Response {
    let query = Form::query(&uri);
    let admitted = match engine.auth.authenticate(query.get("token")).await {
        Ok(caller) if caller.project.is_some() => admit(&engine, &headers, query.get("token"), "").await,
        Ok(_) => return to_sign_in("key"),
        Err(error) => Err(error),
    };
    match admitted {
        Ok(response) => response,
        Err(error) if error.kind == ErrorKind::Unauthorized => to_sign_in("link"),
        Err(error) => {
            engine.process.report("open a portal link", &error);
            to_sign_in("fault")
        }
    }
}

fn to_sign_in(why: &str) -> Response {
    Redirect::to(&format!("/portal/sign-in?why={why}")).into_response()
}

async fn admit(engine: &Engine, headers: &HeaderMap, key: &str, next: &str) -> Result<Response> {
    let cookie = Cookie::of(headers, &engine.settings);
    let token = engine.sessions.open(key, cookie.token_in(headers).as_deref()).await?;
    let check = Form::default().with("next", next).link("/portal/entered");
    Ok(([(SET_COOKIE, cookie.holding(token.expose_secret()))], Redirect::to(&check)).into_response())
}

/// A browser drops a cookie without a word, which would look like a key that does not work.
pub async fn entered(cookie: Cookie, headers: HeaderMap, uri: Uri) -> Response {
    if cookie.token_in(&headers).is_none() {
        let detail = "The portal needs one, and browsers keep it only over HTTPS or on localhost. \
                      Open your link again over HTTPS, with cookies allowed for this site.";
        return explain(StatusCode::BAD_REQUEST, "Your browser did not keep the cookie", detail);
    }
    Redirect::to(destination(Form::query(&uri).get("next"))).into_response()
}

/// Anyone can write `next`, so it may lead only to a page of the portal.
fn destination(next: &str) -> &str {
    let path = next.split('?').next().unwrap_or_default();
    let is_plain = |part: &str| {
        !matches!(part, "." | "..")
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
    };
    let is_page = ["/portal/projects", "/portal/health", "/portal/event-types"]
        .iter()
        .any(|page| path.starts_with(page));
    let is_safe =
        is_page && path.split('/').all(is_plain) && next.bytes().all(|byte| byte.is_ascii_graphic());
    if is_safe { next } else { "/portal" }
}

pub async fn show(uri: Uri) -> Response {
    let query = Form::query(&uri);
    page(&Form::default().with("next", query.get("next")), query.get("why"))
}

pub async fn with_key(
    State(engine): State<Engine>,
    headers: HeaderMap,
    SameOrigin(form): SameOrigin,
) -> Response {
    let admitted = match engine.auth.authenticate(form.get("key")).await {
        Ok(caller) if caller.may::<Read>() => {
            admit(&engine, &headers, form.get("key"), form.get("next")).await
        }
        Ok(_) => {
            Err(Error::new(ErrorKind::Forbidden, "this key can only publish; use an admin or read key")
                .at("key"))
        }
        Err(error) => Err(error),
    };
    let error = match admitted {
        Ok(response) => return response,
        Err(error) if error.kind == ErrorKind::Unauthorized => error_at("key", &error),
        Err(error) => error,
    };
    // The one value that is not shown again: it may be a key that works elsewhere.
    page(&form.with("key", "").refused(&engine, &error), "")
}

/// If this fails, the cookie stays, so that the user can try again.
pub async fn leave(State(engine): State<Engine>, cookie: Cookie, headers: HeaderMap, _: SameOrigin) -> Reply {
    // A form on another site comes without the cookie, and must not be able to remove it.
    let Some(token) = cookie.token_in(&headers) else { return Ok(to_sign_in("left")) };
    engine.sessions.sign_out(&token).await?;
    // `no-store` does not keep a page out of the back/forward cache. Clearing the site's cache removes it.
    let forget = [(SET_COOKIE, cookie.removal()), (CLEAR_SITE_DATA, "\"cache\"".to_owned())];
    Ok((forget, to_sign_in("left")).into_response())
}

fn page(form: &Form, why: &str) -> Response {
    let news = match why {
        "link" => Some((
            "warn",
            "That link has expired, was revoked, was ended by signing out, or was not copied whole.",
        )),
        "ended" => {
            Some(("warn", "Your session, link or key has expired or was revoked, so you are signed out."))
        }
        "key" => {
            Some(("warn", "That key does not belong in an address, where histories keep it. Paste it below."))
        }
        "fault" => Some(("bad", "Your link could not be checked just now. Open it again.")),
        "left" => Some(("good", "You are signed out.")),
        _ => None,
    };
    let content = html! {
        @if let Some((tone, news)) = news { div class={ "notice " (tone) } role="status" { p { (news) } } }
        p { "To look after your webhooks, get a new portal link from the service that sends them to you." }
        h2.parted { "Do you run this deployment?" }
        form method="post" action="/portal/sign-in" {
            (form.alert())
            input type="hidden" name="next" value=(form.get("next"));
            (form.field("key", "API key")
                .hint("An admin key, or a read key to look without changing anything.")
                .required().input("password"))
            button.primary { "Sign in" }
        }
    };
    (form.status(), layout::alone("Sign in", content)).into_response()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sign_in_leads_only_to_the_portals_pages() {
        let page = "/portal/projects/a.b/deliveries?q=x%20y&status=dead";
        assert_eq!(destination(page), page);
        let others = [
            "//example.com",
            "https://example.com/portal/projects",
            "/portal/projects/../..//example.com",
            "/portal/projects/%2e%2e/enter?token=x",
            "/portal/projects\\..\\enter",
            "/portal/enter?token=x",
            "/portal/projects?\nset-cookie:x",
        ];
        assert_eq!(others.map(destination), ["/portal"; 7]);
    }
}
