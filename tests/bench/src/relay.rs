//! The limit: Hookspan's HTTP server, signer and sender, with no storage, keys, turns or retries.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{SystemTime, UNIX_EPOCH};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::routing::post;
use axum::serve::ListenerExt;
use bytes::Bytes;
use hookspan_core::ports::{Destination, Request, Sender};
use hookspan_core::settings::Settings;
use hookspan_sender::HttpSender;
use hookspan_signature::{ID_HEADER, Scheme, Signer, TIMESTAMP_HEADER, sign};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::sync::Semaphore;
use url::Url;

use crate::receiver::SECRET;

const OPEN_REQUESTS: usize = 128;

struct Relay {
    endpoints: Mutex<HashMap<String, Vec<Url>>>,
    open: Semaphore,
    sender: HttpSender,
    settings: Settings,
    signer: Signer,
}

#[tokio::main]
pub async fn run() -> anyhow::Result<()> {
    let settings = Settings::from_env()?;
    let relay = Relay {
        endpoints: Mutex::default(),
        open: Semaphore::new(OPEN_REQUESTS),
        sender: HttpSender::new(&settings)?,
        settings,
        signer: Signer::new(Scheme::Standard, SECRET)?,
    };
    let router = Router::new()
        .route("/v1/projects", post(async |_: Bytes| StatusCode::CREATED))
        .route("/v1/projects/{project}/endpoints", post(add_endpoint))
        .route("/v1/projects/{project}/events", post(publish))
        .with_state(Arc::new(relay));
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await?)
}

async fn add_endpoint(
    State(relay): State<Arc<Relay>>,
    Path(project): Path<String>,
    body: Bytes,
) -> StatusCode {
    let endpoint: serde_json::Value = serde_json::from_slice(&body).unwrap_or_default();
    let Some(Ok(url)) = endpoint["url"].as_str().map(Url::parse) else { return StatusCode::BAD_REQUEST };
    relay.endpoints.lock().entry(project).or_default().push(url);
    StatusCode::CREATED
}

async fn publish(State(relay): State<Arc<Relay>>, Path(project): Path<String>, body: Bytes) -> StatusCode {
    #[derive(Deserialize)]
    struct Event<'a> {
        #[serde(borrow)]
        payload: &'a RawValue,
    }
    let Ok(event) = serde_json::from_slice::<Event>(&body) else { return StatusCode::BAD_REQUEST };
    let payload = Bytes::copy_from_slice(event.payload.get().as_bytes());
    let urls = relay.endpoints.lock().get(&project).cloned();
    for url in urls.into_iter().flatten() {
        tokio::spawn(deliver(relay.clone(), url, payload.clone()));
    }
    StatusCode::ACCEPTED
}

/// A failure shows in the ledger, as a delivery that is missing.
async fn deliver(relay: Arc<Relay>, url: Url, body: Bytes) -> anyhow::Result<()> {
    let _open = relay.open.acquire().await?;
    let id = format!("dlv_{:x}", rand::random::<u128>());
    let now = SystemTime::now().duration_since(UNIX_EPOCH)?.as_secs();
    let mut headers = HeaderMap::new();
    headers.insert("content-type", HeaderValue::from_static("application/json"));
    headers.insert(Scheme::Standard.header(), sign([&relay.signer], &id, now, &body).try_into()?);
    headers.insert(ID_HEADER, id.try_into()?);
    headers.insert(TIMESTAMP_HEADER, now.into());
    relay
        .sender
        .send(Request {
            destination: Destination::Url(url),
            headers,
            body,
            timeout: relay.settings.delivery_timeout,
        })
        .await;
    Ok(())
}
