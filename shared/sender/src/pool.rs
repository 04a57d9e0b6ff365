//! Connections to receivers: reused while they are warm, and replaced at no cost if they have died.
//!
//! The client knows nothing of proxies or redirects, either of which would take a request past the guard.

use std::cell::Cell;
use std::pin::pin;

use hookspan_core::ports::{Destination, Request};
use http::header::{ACCEPT, USER_AGENT};
use http::{HeaderValue, Method};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tower::util::MapResult;

use crate::connect::{Connector, Opened};
use crate::failure::Failure;
use crate::idle;

const HOOKSPAN: &str = concat!("Hookspan/", env!("CARGO_PKG_VERSION"));

type Client = hyper_util::client::legacy::Client<MapResult<Connector, fn(Opened) -> Opened>, Full<Bytes>>;
pub(crate) type Response = http::Response<Incoming>;

tokio::task_local! {
    /// Whether the request being polled opened a connection of its own, which the client does not report.
    static OPENED: Cell<bool>;
}

pub(crate) struct Pool {
    reusing: Client,
    /// Opens a connection for each request, and closes it afterwards.
    fresh: Client,
}

impl Pool {
    pub(crate) fn new(connector: &Connector) -> Self {
        let client = |most_idle| -> Client {
            hyper_util::client::legacy::Builder::new(TokioExecutor::new())
                // A sloppy header is no reason to send a delivery again.
                .http1_ignore_invalid_headers_in_responses(true)
                .pool_timer(TokioTimer::new())
                .pool_idle_timeout(idle::TIMEOUT)
                .pool_max_idle_per_host(most_idle)
                .build(MapResult::new(connector.clone(), note_opened as _))
        };
        Self { reusing: client(idle::MOST), fresh: client(0) }
    }

    /// Gives the response once its head has arrived.
    pub(crate) async fn post(&self, request: &Request, reuse: bool) -> Result<Response, Failure> {
        if reuse {
            let mut sending = pin!(OPENED.scope(Cell::new(false), post(&self.reusing, request)));
            let outcome = sending.as_mut().await;
            let opened = sending.take_value().is_some_and(|opened| opened.get());
            match outcome {
                Err(failure) if failure.is_lost_connection() && !opened => {}
                outcome => return outcome,
            }
        }
        post(&self.fresh, request).await
    }
}

fn note_opened(outcome: Opened) -> Opened {
    // A connect that ends in the background belongs to no request.
    let _ = OPENED.try_with(|opened| opened.set(true));
    outcome
}

async fn post(client: &Client, request: &Request) -> Result<Response, Failure> {
    let mut post = http::Request::new(Full::new(request.body.clone()));
    *post.method_mut() = Method::POST;
    let Destination::Url(url) = &request.destination;
    *post.uri_mut() = url.as_str().parse().map_err(|_| Failure::Other)?;
    *post.headers_mut() = request.headers.clone();
    // Some firewalls refuse a request that lacks either.
    for (name, value) in [(USER_AGENT, HOOKSPAN), (ACCEPT, "*/*")] {
        post.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    Ok(client.request(post).await?)
}
