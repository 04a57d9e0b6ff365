//! On a quiet function every cache is stale. This reads the key, the project and the event type together,
//! so that a publish waits for one round trip and not for three.

use axum::body::Body;
use axum::extract::{RawPathParams, Request, State};
use axum::middleware::Next;
use hookspan_core::Engine;
use hookspan_model::{json, limits};
use serde::Deserialize;

use crate::body;
use crate::extract::{bearer, path_param};
use crate::reply::Reply;

#[derive(Deserialize)]
struct Typed {
    r#type: String,
}

pub async fn anticipate(
    State(engine): State<Engine>,
    path: RawPathParams,
    request: Request,
    next: Next,
) -> Reply {
    let (parts, body) = request.into_parts();
    let (Some(project), Ok(key)) = (path_param(&path, "project"), bearer(&parts.headers)) else {
        return Ok(next.run(Request::from_parts(parts, body)).await);
    };
    let bytes = body::read(body, limits::BATCH_BYTES).await?.bytes;
    if let Ok(typed) = json::parse::<Typed>(&bytes) {
        // The route does each of these again, from the caches, and answers for what fails.
        let _ = futures::future::join(
            engine.auth.authenticate(key),
            engine.publishing.anticipate(project, &typed.r#type),
        )
        .await;
    }
    Ok(next.run(Request::from_parts(parts, Body::from(bytes))).await)
}
