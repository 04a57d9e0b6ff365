//! The portal: pages rendered on the server, straight from the engine's use cases.
//!
//! `session` says who is asking, `visit` proves that they may, `pages` answers, and `view` has the pieces.

mod assets;
mod cookie;
mod failure;
mod form;
mod list;
mod pages;
mod session;
mod view;
mod visit;

use axum::Router;
use axum::http::HeaderValue;
use axum::middleware::map_response;
use axum::response::Response;
use axum::routing::{any, get, post};
use hookspan_core::Engine;

use pages::endpoint::{edit, overview, secret, verify};
use pages::{catalogue, deliveries, delivery, endpoints, events, operator, replays, sign_in};

const PROTECTION: [(&str, &str); 7] = [
    (
        "content-security-policy",
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; \
         form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("cache-control", "no-store"),
    ("referrer-policy", "no-referrer"),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
];

pub(crate) fn routes() -> Router<Engine> {
    Router::new()
        .route("/portal", get(sign_in::home))
        .route("/portal/", get(sign_in::home))
        .route("/portal/enter", get(sign_in::enter))
        .route("/portal/entered", get(sign_in::entered))
        .route("/portal/sign-in", get(sign_in::show).post(sign_in::with_key))
        .route("/portal/sign-out", post(sign_in::leave))
        .route("/portal/health", get(operator::health))
        .route("/portal/projects", get(operator::projects))
        .route("/portal/event-types", get(catalogue::for_operator))
        .nest("/portal/projects/{project}", in_project())
        .route("/portal/assets/{name}", get(assets::serve))
        .route("/portal/{*rest}", any(failure::no_such_page))
        .method_not_allowed_fallback(failure::wrong_method)
        .layer(map_response(protect))
}

fn in_project() -> Router<Engine> {
    Router::new()
        .route("/", get(endpoints::list))
        .route("/new-endpoint", get(edit::blank).post(edit::create))
        .route("/endpoints/{id}", get(overview::show))
        .route("/endpoints/{id}/test", post(overview::send_test))
        .route("/endpoints/{id}/pause", post(overview::pause))
        .route("/endpoints/{id}/activate", post(overview::activate))
        .route("/endpoints/{id}/resume", post(overview::resume))
        .route("/endpoints/{id}/settings", get(edit::show).post(edit::save))
        .route("/endpoints/{id}/delete", post(edit::delete))
        .route("/endpoints/{id}/secret", get(secret::show).post(secret::rotate))
        .route("/endpoints/{id}/verify", get(verify::show))
        .route("/deliveries", get(deliveries::log))
        .route("/deliveries/{id}", get(delivery::show))
        .route("/deliveries/{id}/replay", post(delivery::replay))
        .route("/dead-letters", get(deliveries::dead_letters))
        .route("/events", get(events::list))
        .route("/events/{id}", get(events::show))
        .route("/events/{id}/payload", get(events::exact_payload))
        .route("/replays", get(replays::list).post(replays::start))
        .route("/replays/{id}", get(replays::show))
        .route("/replays/{id}/cancel", post(replays::cancel))
        .route("/event-types", get(catalogue::in_project))
}

async fn protect(mut response: Response) -> Response {
    for (name, value) in PROTECTION {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
