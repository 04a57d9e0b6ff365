//! What `listen` does with each request.

use std::num::NonZeroU64;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::header::{CONNECTION, CONTENT_LENGTH, HOST, RETRY_AFTER, TRANSFER_ENCODING};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::routing::post;
use bytes::Bytes;
use hookspan_api::limits;
use hookspan_signature::ID_HEADER;
use indexmap::IndexMap;
use parking_lot::Mutex;
use tokio::sync::Notify;
use url::Url;

use crate::connection;
use crate::input;
use crate::json::{Fields, Record};
use crate::output::{self, Span, bad, bold, clock, dim, good, say, warn};
use crate::signing::{self, Check, Verdict};

/// How much of a body is shown without --verbose.
const SHOWN: usize = 2000;

#[derive(Clone, clap::Args)]
#[command(next_help_heading = "What to do with a verified delivery")]
pub struct Conduct {
    /// Pass it on to your app, headers and bytes unchanged, and give back the app's answer
    #[arg(long, value_name = "URL", value_parser = input::http_url)]
    pub forward: Option<Url>,
    /// Answer with this status: always, or as long as --fail-first says
    #[arg(long, value_name = "CODE", value_parser = status)]
    status: Option<StatusCode>,
    /// Fail this many requests, with --status or else 500, and then work
    #[arg(long, value_name = "N")]
    fail_first: Option<u64>,
    /// Add Retry-After to those answers; it counts on a 429 or 503
    #[arg(long, value_name = "DURATION", value_parser = input::duration, requires = "status")]
    retry_after: Option<Duration>,
    /// Wait this long before answering
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    delay: Option<Duration>,
    /// Stop after answering this many
    #[arg(short = 'n', long, value_name = "N")]
    count: Option<NonZeroU64>,
    /// Print its headers too, and all of a long body
    #[arg(short, long)]
    verbose: bool,
}

fn status(text: &str) -> Result<StatusCode, &'static str> {
    let status = input::trim(text).parse::<StatusCode>().ok();
    status.filter(|status| (200..600).contains(&status.as_u16())).ok_or("write a status from 200 to 599")
}

pub struct Receiver {
    check: Check,
    conduct: Conduct,
    app: Option<(reqwest::Client, Url)>,
    json: bool,
    verified: AtomicU64,
    /// Held while a request is printed, so that the lines of two are not mixed.
    answered: Mutex<u64>,
    finished: Notify,
}

impl Receiver {
    pub fn new(check: Check, conduct: Conduct, json: bool) -> anyhow::Result<Self> {
        let app = conduct
            .forward
            .clone()
            .map(|url| connection::http_client(&url).map(|client| (client, url)))
            .transpose()?;
        Ok(Self {
            check,
            conduct,
            app,
            json,
            verified: 0.into(),
            answered: 0.into(),
            finished: Notify::new(),
        })
    }

    pub fn router(self: Arc<Self>) -> Router {
        let limit = DefaultBodyLimit::max(2 * limits::PAYLOAD_BYTES);
        Router::new().fallback(post(receive)).layer(limit).with_state(self)
    }

    /// Ends once `--count` is reached, or nobody reads the output.
    pub async fn finished(&self) {
        self.finished.notified().await;
    }

    /// The answer to a verified request, and a remark on how it came about.
    async fn answer(&self, headers: &HeaderMap, body: &Bytes) -> (Response, String) {
        let Conduct { status, fail_first, retry_after, delay, .. } = self.conduct;
        let earlier = self.verified.fetch_add(1, Ordering::Relaxed);
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
        if fail_first.map_or(status.is_some(), |first| earlier < first) {
            let mut response = status.unwrap_or(StatusCode::INTERNAL_SERVER_ERROR).into_response();
            response.headers_mut().extend(retry_after.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
            return (response, "on purpose".into());
        }
        let Some((client, url)) = &self.app else { return (StatusCode::OK.into_response(), String::new()) };
        match forward(client, url, headers.clone(), body.clone()).await {
            Ok(response) => (response, "from your app".into()),
            Err(error) => {
                // Only the innermost cause names what happened.
                let cause = if error.is_timeout() {
                    "timed out".to_owned()
                } else {
                    anyhow::Error::new(error).root_cause().to_string()
                };
                let remark = format!("since your app did not answer: {cause}");
                (StatusCode::BAD_GATEWAY.into_response(), remark)
            }
        }
    }

    fn print(&self, headers: &HeaderMap, body: &[u8], verdict: &Verdict, status: StatusCode, remark: &str) {
        let text = String::from_utf8_lossy(body);
        let headers: IndexMap<_, _> = headers
            .iter()
            .map(|(name, value)| (name.as_str(), String::from_utf8_lossy(value.as_bytes())))
            .collect();
        if self.json {
            // The body is a string, so that its bytes can be had back and the record stays on one line.
            let record = signing::verdict_fields(Fields::new(), verdict).set("status", status.as_u16());
            return output::json(&record.set("headers", headers).set("body", text).json());
        }
        let event_type =
            serde_json::from_str::<Record>(&text).map(|event| event.text("type")).unwrap_or_default();
        say!(
            clock(),
            if verdict.is_ok() { good("✓ verified  ") } else { bad("✗ refused   ") },
            bold(format!("{event_type}  ").trim_start()).shortened(limits::NAME_BYTES),
            dim(headers.get(ID_HEADER).map_or("no id", |id| id)).shortened(limits::NAME_BYTES),
            "  answered ",
            if status.is_success() { good(status.as_str()) } else { warn(status.as_str()) },
            format!(" {remark}").trim_end(),
        );
        if let Err(rejection) = verdict {
            say!("  ", warn(&rejection.detail));
        }
        if self.conduct.verbose {
            headers.iter().for_each(|(name, value)| say!("  ", dim(format!("{name}: {value}"))));
            output::block(&text);
        } else if text.len() > SHOWN {
            say!("  ", Span::from(&text).shortened(SHOWN));
        } else {
            output::block(&text);
        }
    }
}

async fn receive(State(receiver): State<Arc<Receiver>>, headers: HeaderMap, body: Bytes) -> Response {
    // A task of its own, so that a request is still printed when its sender hangs up during --delay.
    let handled = tokio::spawn(async move {
        let verdict = receiver.check.verify(&headers, &body, signing::now());
        let (response, remark) = match verdict {
            Ok(_) => receiver.answer(&headers, &body).await,
            Err(_) => {
                ((StatusCode::UNAUTHORIZED, "the signature was not accepted").into_response(), String::new())
            }
        };
        let mut answered = receiver.answered.lock();
        receiver.print(&headers, &body, &verdict, response.status(), &remark);
        *answered += u64::from(verdict.is_ok());
        if output::is_closed() || receiver.conduct.count.is_some_and(|count| *answered >= count.get()) {
            receiver.finished.notify_one();
        }
        response
    });
    handled.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn forward(
    client: &reqwest::Client,
    url: &Url,
    headers: HeaderMap,
    body: Bytes,
) -> reqwest::Result<Response> {
    let answer = client.post(url.clone()).headers(end_to_end(headers)).body(body).send().await?;
    let (status, headers) = (answer.status(), end_to_end(answer.headers().clone()));
    Ok((status, headers, answer.bytes().await?).into_response())
}

/// Without the headers that describe one connection.
fn end_to_end(mut headers: HeaderMap) -> HeaderMap {
    for name in [HOST, CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING] {
        headers.remove(name);
    }
    headers
}
