//! What the three SDK clients share: credentials, timeouts, retries and one HTTP client.
//!
//! Lambda puts the region and the credentials in the environment, so `aws-config` and its provider chain
//! are left out, and the TLS roots are compiled in. Both would otherwise be paid for at each cold start.

use std::fmt;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use aws_credential_types::Credentials;
use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_dynamodb::config::retry::RetryConfig;
use aws_sdk_dynamodb::config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::config::{BehaviorVersion, IdentityCache, Region};
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::{HttpRequest, HttpResponse};
use aws_smithy_runtime_api::client::result::ConnectorError;
use aws_smithy_runtime_api::http::HttpError;
use aws_smithy_types::body::SdkBody;
use aws_smithy_types::date_time::{DateTime, Format};
use aws_types::SdkConfig;
use hookspan_core::ports::{Clock, System};
use hookspan_core::process::clock::CorrectedClock;
use hookspan_model::time::Time;
use http::HeaderMap;
use http::header::DATE;
use http_body_util::BodyExt;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use tokio::sync::Semaphore;

use crate::error::StartError;

/// For a whole call, retries included. The engine counts on it to know when a write can no longer land.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// Leaves room for a second try when a pooled connection died silently while the function was frozen.
const TRY_TIMEOUT: Duration = Duration::from_millis(1400);
/// A function has 1,024 file descriptors, and each new connection costs a handshake.
const OPEN_REQUESTS: usize = 64;

#[derive(Clone)]
pub struct Connection {
    config: SdkConfig,
    clock: Arc<CorrectedClock<System>>,
}

impl Connection {
    pub fn from_env() -> Result<Self, StartError> {
        Self::read(&|name| std::env::var(name).ok())
    }

    /// Reads `AWS_REGION`, the three credential variables and `AWS_ENDPOINT_URL`.
    pub fn read(lookup: Lookup<'_>) -> Result<Self, StartError> {
        let credentials = Credentials::new(
            required(lookup, "AWS_ACCESS_KEY_ID")?,
            required(lookup, "AWS_SECRET_ACCESS_KEY")?,
            optional(lookup, "AWS_SESSION_TOKEN"),
            None,
            "environment",
        );
        let retries = RetryConfig::standard()
            .with_max_attempts(5)
            .with_initial_backoff(Duration::from_millis(50))
            .with_max_backoff(Duration::from_millis(400));
        let timeouts =
            TimeoutConfig::builder().operation_timeout(CALL_TIMEOUT).operation_attempt_timeout(TRY_TIMEOUT);
        let clock = Arc::new(CorrectedClock::new(System));
        let connector = SharedHttpConnector::new(Connector::new(clock.clone())?);
        let mut config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::v2026_12_14())
            .region(Region::new(required(lookup, "AWS_REGION")?))
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .identity_cache(IdentityCache::no_cache())
            .retry_config(retries)
            .timeout_config(timeouts.build())
            .http_client(http_client_fn(move |_, _| connector.clone()));
        config.set_endpoint_url(optional(lookup, "AWS_ENDPOINT_URL"));
        Ok(Self { config: config.build(), clock })
    }

    pub fn sdk_config(&self) -> &SdkConfig {
        &self.config
    }

    /// This machine's clock, checked against every reply.
    pub fn clock(&self) -> Arc<dyn Clock> {
        self.clock.clone()
    }

    pub(crate) fn lazily<Client: 'static>(&self, build: fn(&SdkConfig) -> Client) -> Lazy<Client> {
        let config = self.config.clone();
        LazyLock::new(Box::new(move || build(&config)))
    }
}

/// A client that is built at its first call, which on some functions never comes.
pub(crate) type Lazy<Client> = LazyLock<Client, Box<dyn FnOnce() -> Client + Send>>;

pub(crate) type Lookup<'a> = &'a dyn Fn(&str) -> Option<String>;

fn optional(lookup: Lookup<'_>, name: &str) -> Option<String> {
    lookup(name).filter(|value| !value.is_empty())
}

pub(crate) fn required(lookup: Lookup<'_>, name: &'static str) -> Result<String, StartError> {
    optional(lookup, name).ok_or(StartError::Missing(name))
}

/// Carries the SDK's requests on the HTTP stack that deliveries use, so a function holds only one.
#[derive(Clone)]
struct Connector {
    client: legacy::Client<HttpsConnector<legacy::connect::HttpConnector>, SdkBody>,
    open: Arc<Semaphore>,
    clock: Arc<CorrectedClock<System>>,
}

impl fmt::Debug for Connector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Connector").finish_non_exhaustive()
    }
}

impl Connector {
    fn new(clock: Arc<CorrectedClock<System>>) -> Result<Self, StartError> {
        let mut tcp = legacy::connect::HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = hookspan_sender::tls_config(None).map_err(StartError::client)?;
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(50))
            .build((tcp, tls).into());
        Ok(Self { client, open: Arc::new(Semaphore::new(OPEN_REQUESTS)), clock })
    }

    async fn exchange(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let unusable = |error: HttpError| ConnectorError::other(error.into(), None);
        let request = request.try_into_http1x().map_err(unusable)?;
        let _open = self.open.acquire().await;
        let sent = self.clock.own.now();
        let reply = self.client.request(request).await.map_err(|error| ConnectorError::io(error.into()))?;
        if let Some(date) = date_of(reply.headers()) {
            self.clock.check(sent, date);
        }
        // These services answer with whole JSON bodies, never streams.
        let (head, body) = reply.into_parts();
        let body = body.collect().await.map_err(|error| ConnectorError::io(error.into()))?.to_bytes();
        HttpResponse::try_from(http::Response::from_parts(head, SdkBody::from(body))).map_err(unusable)
    }
}

fn date_of(headers: &HeaderMap) -> Option<Time> {
    let date = DateTime::from_str(headers.get(DATE)?.to_str().ok()?, Format::HttpDate).ok()?;
    Some(Time(date.to_millis().ok()?.try_into().ok()?))
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().exchange(request))
    }
}
