//! One request: how it is built and sent, and how its reply is read.

use std::marker::PhantomData;
use std::pin::Pin;
use std::sync::atomic::Ordering;
use std::time::Duration;

use http::header::{AUTHORIZATION, CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, Method, StatusCode};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Client, Error};

const RETRIES: usize = 3;

/// A request that is sent when it is awaited, and whose reply is a `T`.
#[must_use = "a call is sent only when it is awaited"]
pub struct Call<T> {
    request: Request,
    reply: PhantomData<fn() -> T>,
}

/// The reply of a call that has nothing to tell but that it succeeded.
#[derive(Clone, Copy, Debug, Deserialize)]
pub struct Done {}

#[derive(Clone)]
struct Request {
    client: Client,
    method: Method,
    path: Vec<String>,
    query: String,
    body: Option<String>,
    idempotency_key: Option<String>,
    retries: usize,
}

impl<T> Call<T> {
    pub(super) fn new(client: &Client, method: Method, path: &[&str]) -> Self {
        // A PUT or PATCH sets given values, so a second one changes nothing more. A second POST could make a
        // second key or endpoint, and a second DELETE would report "not found" for work that was done.
        let retries = if matches!(method, Method::GET | Method::PUT | Method::PATCH) { RETRIES } else { 0 };
        let (client, query) = (client.clone(), String::new());
        let path = path.iter().map(|segment| segment.trim().to_owned()).collect();
        let request = Request { client, method, path, query, body: None, idempotency_key: None, retries };
        Self { request, reply: PhantomData }
    }

    pub(super) fn body(mut self, body: &impl Serialize) -> Self {
        self.request.body = Some(hookspan_model::json::to_string(body));
        self
    }

    /// Adds to the query.
    pub(super) fn query(mut self, query: &impl Serialize) -> Self {
        let added = serde_urlencoded::to_string(query).expect("a query's fields are text and numbers");
        self.request.query = format!("{}&{added}", self.request.query).trim_matches('&').to_owned();
        self
    }

    /// Makes a publish safe to repeat: the server answers a key that it knows with its first reply.
    pub(super) fn idempotent(mut self, key: Option<&str>) -> Self {
        self.request.idempotency_key = Some(key.map_or_else(random_key, str::to_owned));
        self.request.retries = RETRIES;
        self
    }

    /// The same request once more.
    pub(super) fn again(&self) -> Self {
        Self { request: self.request.clone(), reply: PhantomData }
    }

    /// For a caller that retries in its own way.
    pub fn without_retries(mut self) -> Self {
        self.request.retries = 0;
        self
    }

    /// Reads the reply as a type of your own, or as a `Box<RawValue>` to have its very bytes.
    pub fn read_as<U>(self) -> Call<U> {
        Call { request: self.request, reply: PhantomData }
    }
}

pub(super) fn random_key() -> String {
    format!("auto-{:032x}", rand::random::<u128>())
}

impl<T: DeserializeOwned + 'static> IntoFuture for Call<T> {
    type Output = Result<T, Error>;
    type IntoFuture = Pin<Box<dyn Future<Output = Self::Output> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        let request = self.request;
        Box::pin(async move { request.client.retry(request.retries, || request.send()).await })
    }
}

impl Request {
    fn build(&self) -> Result<reqwest::RequestBuilder, Error> {
        // A URL drops these segments, which would aim the request at the parent of what was meant.
        if let Some(segment) = self.path.iter().find(|segment| matches!(segment.as_str(), "" | "." | "..")) {
            return Err(Error::Input(format!("{segment:?} is not an id")));
        }
        let Client { http, base, authorization, .. } = &self.client;
        let mut url = base.clone();
        url.path_segments_mut().expect("an http address has a path").pop_if_empty().extend(&self.path);
        url.set_query(Some(self.query.as_str()).filter(|query| !query.is_empty()));
        let mut request = http.request(self.method.clone(), url).header(AUTHORIZATION, authorization);
        if let Some(key) = &self.idempotency_key {
            let key = HeaderValue::try_from(key)
                .map_err(|_| Error::Input("the idempotency key holds a control character".into()))?;
            request = request.header("idempotency-key", key);
        }
        // Some gateways refuse a POST that has no body, since it then has no length.
        Ok(match self.body.clone().or_else(|| (self.method == Method::POST).then(|| "{}".into())) {
            Some(body) => request.header(CONTENT_TYPE, "application/json").body(body),
            None => request,
        })
    }

    async fn send<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let address = || self.client.base.as_str().trim_end_matches('/').to_owned();
        let unreachable = |cause| Error::Unreachable { address: address(), cause };
        let response = self.build()?.send().await.map_err(unreachable)?;
        self.client.trusts_address.store(true, Ordering::Relaxed);

        let status = response.status();
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
        let retry_after = asked.map(Duration::from_secs);
        // The parser's message is left out because it quotes the reply, which may hold a secret.
        let foreign = |_| Error::Foreign { address: address(), status: status.as_u16(), retry_after };
        let body = response.bytes().await.map_err(unreachable)?;
        if status.is_success() {
            let is_bare = body.is_empty() && status != StatusCode::OK;
            return serde_json::from_slice(if is_bare { b"{}" } else { &body }).map_err(foreign);
        }
        let refusal = serde_json::from_slice(&body).map_err(foreign)?;
        Err(Error::Refused { status: status.as_u16(), refusal, retry_after })
    }
}
