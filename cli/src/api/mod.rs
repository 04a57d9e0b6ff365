//! A client of Hookspan's API.

mod connection;
mod error;
mod pages;
mod record;
mod retry;
mod route;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderValue, RETRY_AFTER};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde::de::DeserializeOwned;
use url::{Host, Url};

pub use connection::{Connection, InProject};
pub use error::{ApiError, Problem, is_transient, root_cause};
pub use record::{Fields, Record};
pub use retry::Backoff;
pub use route::Route;

use crate::exit::Exit;

const RETRIES: u32 = 3;

pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
    has_answered: AtomicBool,
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

/// An HTTP client for talking to `url`.
pub fn http_client(url: &Url) -> anyhow::Result<reqwest::Client> {
    let extra_roots = std::env::var("HOOKSPAN_EXTRA_ROOTS").ok().filter(|pem| !pem.trim().is_empty());
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(hookspan_sender::tls_config(extra_roots.as_deref())?)
        .user_agent(concat!("hookspan-cli/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .timeout(Duration::from_secs(60));
    // A proxy would reach its own loopback, not this machine's.
    Ok(if is_loopback(url) { builder.no_proxy() } else { builder }.build()?)
}

impl Client {
    pub fn new(base: Url, key: &str) -> anyhow::Result<Self> {
        let mut authorization = HeaderValue::try_from(format!("Bearer {key}")).map_err(|_| {
            Exit::Denied.because("HOOKSPAN_API_KEY holds a line break or a control character")
        })?;
        authorization.set_sensitive(true);
        Ok(Self { http: http_client(&base)?, base, authorization, has_answered: AtomicBool::new(false) })
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    pub async fn get(&self, route: &Route) -> anyhow::Result<Record> {
        self.repeatable(|| self.request(Method::GET, route)).await
    }

    /// Sent once: if its reply is lost, a second request could make a second key, endpoint or replay.
    pub async fn post(&self, route: &Route, body: &Fields) -> anyhow::Result<Record> {
        self.post_json(route, body.json().into()).await
    }

    pub async fn post_json<T: DeserializeOwned>(&self, route: &Route, body: Bytes) -> anyhow::Result<T> {
        self.send(self.with_body(Method::POST, route, body)?).await
    }

    /// A POST that is safe to repeat, and so is retried.
    pub async fn post_once(
        &self,
        route: &Route,
        body: &Fields,
        idempotency_key: &str,
    ) -> anyhow::Result<Record> {
        let key = HeaderValue::try_from(idempotency_key)
            .map_err(|_| Exit::Usage.because("the idempotency key holds a control character"))?;
        let body = Bytes::from(body.json());
        self.repeatable(|| {
            Ok(self.with_body(Method::POST, route, body.clone())?.header("idempotency-key", &key))
        })
        .await
    }

    pub async fn put(&self, route: &Route, body: &Fields) -> anyhow::Result<Record> {
        self.repeatable(|| self.with_body(Method::PUT, route, body.json().into())).await
    }

    /// Retried, like `put`: it sets fields to given values, so a second request changes nothing more.
    pub async fn patch(&self, route: &Route, body: &Fields) -> anyhow::Result<Record> {
        self.repeatable(|| self.with_body(Method::PATCH, route, body.json().into())).await
    }

    pub async fn delete(&self, route: &Route) -> anyhow::Result<Record> {
        self.send(self.request(Method::DELETE, route)?).await
    }

    /// Waits if `error` may pass and `backoff` has a retry left, and says whether to try again.
    pub async fn should_retry(&self, error: &anyhow::Error, backoff: &mut Backoff) -> bool {
        let Some(error) = error.downcast_ref::<ApiError>() else { return false };
        // An address that has never answered is more likely wrong than restarting, so that is told at once.
        let may_pass = error.status().map_or_else(|| self.has_answered.load(Ordering::Relaxed), is_transient);
        may_pass && backoff.wait(error.retry_after()).await
    }

    async fn repeatable(
        &self,
        request: impl Fn() -> anyhow::Result<RequestBuilder>,
    ) -> anyhow::Result<Record> {
        let mut backoff = Backoff::new(RETRIES);
        loop {
            match self.send(request()?).await {
                Err(error) if self.should_retry(&error, &mut backoff).await => {}
                result => return result,
            }
        }
    }

    fn request(&self, method: Method, route: &Route) -> anyhow::Result<RequestBuilder> {
        Ok(self.http.request(method, route.under(&self.base)?).header(AUTHORIZATION, &self.authorization))
    }

    fn with_body(&self, method: Method, route: &Route, body: Bytes) -> anyhow::Result<RequestBuilder> {
        Ok(self.request(method, route)?.header(CONTENT_TYPE, "application/json").body(body))
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> anyhow::Result<T> {
        let address = || self.base.as_str().trim_end_matches('/').to_owned();
        let unreachable = |error| ApiError::Unreachable { address: address(), cause: root_cause(error) };
        let response = request.send().await.map_err(unreachable)?;
        self.has_answered.store(true, Ordering::Relaxed);

        let status = response.status();
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = asked.map(Duration::from_secs);
        let foreign = || ApiError::Foreign { address: address(), status: status.as_u16(), retry_after };
        let body = response.bytes().await.map_err(unreachable)?;
        if status.is_success() {
            let is_bare = body.is_empty() && status != StatusCode::OK;
            return Ok(serde_json::from_slice(if is_bare { b"{}" } else { &body }).map_err(|_| foreign())?);
        }
        let problem = serde_json::from_slice(&body).map_err(|_| foreign())?;
        Err(ApiError::Refused { status: status.as_u16(), problem, retry_after }.into())
    }
}
