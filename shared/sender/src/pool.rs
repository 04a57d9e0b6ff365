//! Connections to receivers: reused while they are warm, and replaced at no cost if they have died.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use hookspan_core::ports::Request;
use reqwest::{Client, Method, Response};
use tower::util::MapResultLayer;

use crate::failure::Failure;
use crate::guard::GuardedResolver;
use crate::idle;

const USER_AGENT: &str = concat!("Hookspan/", env!("CARGO_PKG_VERSION"));

tokio::task_local! {
    /// Whether the request being polled opened a connection of its own, which reqwest does not report.
    static OPENED: Cell<bool>;
}

pub(crate) struct Pool {
    reusing: Client,
    /// Opens a connection for each request, and closes it afterwards.
    fresh: Client,
}

impl Pool {
    pub(crate) fn new(
        resolver: GuardedResolver,
        tls: &rustls::ClientConfig,
        timeout: Duration,
    ) -> reqwest::Result<Self> {
        let client = |most_idle| {
            let builder = Client::builder()
                .dns_resolver(resolver.clone())
                // A proxy or a redirect would take the request past the guard.
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .retry(reqwest::retry::never())
                .tls_backend_preconfigured(tls.clone())
                .user_agent(USER_AGENT)
                .http1_only()
                // A sloppy header is no reason to send a delivery again.
                .http1_ignore_invalid_headers_in_responses(true)
                // Sooner than the attempt, so that the error can name the stage. This also ends a connect
                // that goes on in the background after its request took another connection.
                .connect_timeout(timeout * 9 / 10)
                .connector_layer(MapResultLayer::new(note_opened))
                .pool_idle_timeout(idle::TIMEOUT)
                .pool_max_idle_per_host(most_idle);
            // The client flushes a body before it closes, even once the request has been given up, so a
            // receiver that never reads could keep the socket and the payload for good.
            #[cfg(target_os = "linux")]
            let builder = builder.tcp_user_timeout(timeout);
            builder.build()
        };
        Ok(Self { reusing: client(idle::MOST)?, fresh: client(0)? })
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

fn note_opened<Outcome>(outcome: Outcome) -> Outcome {
    // A connect that ends in the background belongs to no request.
    let _ = OPENED.try_with(|opened| opened.set(true));
    outcome
}

async fn post(client: &Client, request: &Request) -> Result<Response, Failure> {
    let mut post = reqwest::Request::new(Method::POST, request.url.clone());
    *post.headers_mut() = request.headers.clone();
    *post.body_mut() = Some(request.body.clone().into());
    Ok(client.execute(post).await?)
}
