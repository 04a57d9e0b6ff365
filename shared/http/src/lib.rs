//! Hookspan's API routes and portal. Handlers only translate: every decision is in the engine.

mod anticipate;
mod body;
mod extract;
mod guard;
mod openapi;
mod portal;
mod reply;
mod routes;

use axum::Router;
use axum::http::{Method, Uri};
use axum::middleware::from_fn_with_state;
use axum::response::Response;
use hookspan_api::{Code, Problem};
use hookspan_core::Engine;
use hookspan_model::{Error, ErrorKind};

pub use extract::Permitted;
use reply::Refusal;

/// Every route, and the portal.
pub fn router(engine: Engine) -> Router {
    finish(Router::from(routes::all()).merge(portal::routes()), engine)
}

/// The publish routes alone.
pub fn publish_router(engine: Engine) -> Router {
    let publish = Router::from(routes::publish::routes());
    let publish = publish.route_layer(from_fn_with_state(engine.clone(), anticipate::anticipate));
    finish(publish.merge(routes::service::health_route()), engine)
}

fn finish(routes: Router<Engine>, engine: Engine) -> Router {
    routes
        .fallback(no_route)
        .method_not_allowed_fallback(no_method)
        .layer(from_fn_with_state(engine.clone(), guard::guard))
        .with_state(engine)
}

async fn no_route(uri: Uri) -> Refusal {
    let mend = match uri.path().len() > 1 && uri.path().ends_with('/') {
        true => "remove the slash at the end of the path",
        false => "the API's routes are listed at /openapi.json",
    };
    Error::new(ErrorKind::NotFound, format!("there is no such route here; {mend}")).into()
}

async fn no_method(method: Method) -> Response {
    let detail = format!("this route does not take {method}; the Allow header lists what it takes");
    reply::problem(&Problem::new(Code::MethodNotAllowed, detail))
}
