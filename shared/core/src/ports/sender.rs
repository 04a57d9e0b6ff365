//! The way out to receivers.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderMap;
use url::Url;

/// Where a request goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// A receiver that takes an HTTP POST.
    Url(Url),
}

pub struct Request {
    pub destination: Destination,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// For the whole attempt, from DNS to the last byte.
    pub timeout: Duration,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reply {
    Answered {
        status: u16,
        retry_after: Option<String>,
        /// At most `RESPONSE_KEPT` bytes; empty for a 2xx.
        body: String,
    },
    /// Says in plain words what happened. Never quotes the request.
    Failed(String),
    /// This machine could not make the request (it has no sockets left, say), so no attempt is spent.
    NotSent(String),
}

#[async_trait]
pub trait Sender: Send + Sync {
    /// Whether an endpoint may have this destination; the error says why not and what to do. A name that does
    /// not resolve yet passes if the URL is HTTPS, since `send` checks every address that it connects to.
    async fn vet(&self, destination: &Destination) -> Result<(), String>;

    /// Makes one request, and follows no redirect.
    async fn send(&self, request: Request) -> Reply;
}
