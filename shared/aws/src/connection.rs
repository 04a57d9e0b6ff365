//! What the three SDK clients share: credentials, timeouts, retries and one HTTP client.
//!
//! Lambda puts the region and the credentials in the environment, so `aws-config` and its provider chain
//! are left out, and the TLS roots are compiled in. Both would otherwise be paid for at each cold start.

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
use aws_types::SdkConfig;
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
pub struct Connection(SdkConfig);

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
        let connector = SharedHttpConnector::new(Connector::new()?);
        let mut config = SdkConfig::builder()
            .behavior_version(BehaviorVersion::v2026_12_14())
            .region(Region::new(required(lookup, "AWS_REGION")?))
            .credentials_provider(SharedCredentialsProvider::new(credentials))
            .identity_cache(IdentityCache::no_cache())
            .retry_config(retries)
            .timeout_config(timeouts.build())
            .http_client(http_client_fn(move |_, _| connector.clone()));
        config.set_endpoint_url(optional(lookup, "AWS_ENDPOINT_URL"));
        Ok(Self(config.build()))
    }

    pub fn sdk_config(&self) -> &SdkConfig {
        &self.0
    }

    pub(crate) fn lazily<Client: 'static>(&self, build: fn(&SdkConfig) -> Client) -> Lazy<Client> {
        let config = self.0.clone();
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
#[derive(Clone, Debug)]
struct Connector {
    client: legacy::Client<HttpsConnector<legacy::connect::HttpConnector>, SdkBody>,
    open: Arc<Semaphore>,
}

impl Connector {
    fn new() -> Result<Self, StartError> {
        let mut tcp = legacy::connect::HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        let tls = hookspan_sender::tls_config(None).map_err(StartError::client)?;
        let client = legacy::Client::builder(TokioExecutor::new())
            .pool_timer(TokioTimer::new())
            .pool_idle_timeout(Duration::from_secs(50))
            .build((tcp, tls).into());
        Ok(Self { client, open: Arc::new(Semaphore::new(OPEN_REQUESTS)) })
    }

    async fn exchange(self, request: HttpRequest) -> Result<HttpResponse, ConnectorError> {
        let unusable = |error: HttpError| ConnectorError::other(error.into(), None);
        let request = request.try_into_http1x().map_err(unusable)?;
        let _open = self.open.acquire().await;
        let reply = self.client.request(request).await.map_err(|error| ConnectorError::io(error.into()))?;
        // These services answer with whole JSON bodies, never streams.
        let (head, body) = reply.into_parts();
        let body = body.collect().await.map_err(|error| ConnectorError::io(error.into()))?.to_bytes();
        HttpResponse::try_from(http::Response::from_parts(head, SdkBody::from(body))).map_err(unusable)
    }
}

impl HttpConnector for Connector {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        HttpConnectorFuture::new(self.clone().exchange(request))
    }
}
