//! A complete receiver: `WEBHOOK_SECRETS=whsec_… cargo run -p hookspan-example-receiver`

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use hookspan_signature::Verifier;
use parking_lot::Mutex;
use serde::Deserialize;

struct App {
    verifier: Verifier,
    /// Stands for a table with a unique key, from which a worker takes events after the answer has gone.
    inbox: Mutex<HashSet<String>>,
}

#[derive(Deserialize)]
struct Event {
    id: String,
    r#type: String,
    #[serde(default)]
    test: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let scheme = setting("WEBHOOK_SCHEME", "standard").parse().context("WEBHOOK_SCHEME")?;
    let secrets = setting("WEBHOOK_SECRETS", "");
    let secrets = secrets.split(',').map(str::trim).filter(|secret| !secret.is_empty());
    let verifier = Verifier::new(scheme, secrets).context("WEBHOOK_SECRETS")?;
    let port: u16 = setting("PORT", "3000").parse().context("PORT")?;

    let listener = tokio::net::TcpListener::bind((setting("WEBHOOK_HOST", "127.0.0.1"), port)).await?;
    println!("listening on http://{}", listener.local_addr()?);
    let app = Arc::new(App { verifier, inbox: Mutex::default() });
    Ok(axum::serve(listener, post(receive).with_state(app)).await?)
}

/// Takes `Bytes`, not `Json`: the signature is over the bytes as they came. axum caps them at 2 MiB.
async fn receive(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<StatusCode, (StatusCode, String)> {
    let verified = app
        .verifier
        .verify(&headers, &body)
        .map_err(|error| (StatusCode::UNAUTHORIZED, error.to_string()))?;
    let event: Event = serde_json::from_slice(&body)
        .map_err(|_| (StatusCode::BAD_REQUEST, "expected an endpoint with body: envelope".to_owned()))?;

    let key = verified.id.unwrap_or(&event.id);
    if event.test {
        println!("test {key} {}", event.r#type);
        return Ok(StatusCode::NO_CONTENT);
    }
    let is_new = app.inbox.lock().insert(key.to_owned());
    println!("{} {key} {}", if is_new { "verified" } else { "duplicate" }, event.r#type);
    Ok(StatusCode::NO_CONTENT)
}

fn setting(name: &str, default: &str) -> String {
    let value = std::env::var(name).unwrap_or_default();
    if value.trim().is_empty() { default } else { value.trim() }.to_owned()
}
