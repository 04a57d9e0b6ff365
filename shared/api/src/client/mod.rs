//! A client of the API. This file connects and retries; `routes` has a method for each route.

mod call;
mod error;
mod pages;
mod routes;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use http::HeaderValue;
use url::Url;

pub use call::{Call, Done};
pub use error::{Error, Refusal};
pub use pages::Pages;
pub use routes::ProjectClient;

/// Jitter adds up to as much again to each wait.
const BACKOFF: ExponentialBuilder = ExponentialBuilder::new()
    .with_min_delay(Duration::from_millis(100))
    .with_max_delay(Duration::from_secs(5))
    .with_jitter();
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// A client of one deployment. Its clones share their connections.
#[derive(Clone, Debug)]
pub struct Client {
    http: reqwest::Client,
    base: Url,
    authorization: HeaderValue,
    /// Whether a request that gets no answer is worth sending again.
    trusts_address: Arc<AtomicBool>,
}

impl Client {
    /// `base` is the deployment's address, which may have a path. A request times out after a minute.
    pub fn new(base: &str, api_key: &str) -> Result<Self, Error> {
        let http = reqwest::Client::builder()
            .user_agent(concat!("hookspan-api/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(60));
        Self::with_http(http.build().map_err(Error::Setup)?, base, api_key)
    }

    /// For your own timeouts, proxy or root certificates.
    pub fn with_http(http: reqwest::Client, base: &str, api_key: &str) -> Result<Self, Error> {
        let base = Url::parse(base).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
        });
        let base = base.ok_or_else(|| {
            Error::Input("the address must start with http:// or https://, and have no user name".into())
        })?;
        let mut authorization =
            HeaderValue::try_from(format!("Bearer {api_key}")).map_err(|_| Error::MalformedKey)?;
        authorization.set_sensitive(true);
        Ok(Self { http, base, authorization, trusts_address: Arc::new(true.into()) })
    }

    /// Does not retry an unanswered request until the address has answered once. This suits an address that
    /// a person has just typed, which is more likely wrong than restarting.
    pub fn fail_fast_until_answered(self) -> Self {
        Self { trusts_address: Arc::new(false.into()), ..self }
    }

    pub fn base(&self) -> &Url {
        &self.base
    }

    /// Runs `work`, and runs it again up to `retries` times while its error may pass. The waits double, and
    /// are no shorter than a `Retry-After` of up to a minute. `work` must be safe to repeat.
    pub async fn retry<T, F>(&self, retries: usize, work: impl FnMut() -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<T, Error>>,
    {
        work.retry(BACKOFF.with_max_times(retries))
            .when(|error| error.is_transient() && self.trusts_address.load(Ordering::Relaxed))
            .adjust(|error, wait| {
                Some(wait?.max(error.retry_after().unwrap_or_default().min(LONGEST_RETRY_AFTER)))
            })
            .await
    }
}
