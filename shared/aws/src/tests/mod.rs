//! The adapters against a scripted AWS, for what emulators never do: throttle, fail in part, lose a reply.

mod lambda;
mod queue;
mod table;
mod vault;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::Router;
use axum::middleware::map_response;
use axum::response::Response;
use http::header::DATE;
use http::{HeaderMap, HeaderValue, StatusCode};
use serde_json::{Value, json};

use crate::Connection;

/// Stands for what a request held and an error must not.
const PRIVATE: &str = "private-words";

/// Far from any real clock's.
const AWS_TIME: &str = "Sat, 01 Jan 2000 00:00:00 GMT";

enum Answer {
    Ok(Value),
    /// An error's code, and its other fields.
    Refuse(&'static str, Value),
    Crash,
    Silence,
}

fn ok() -> Answer {
    Answer::Ok(json!({}))
}

fn refuse(code: &'static str) -> Answer {
    Answer::Refuse(code, json!({}))
}

struct Aws {
    url: String,
    calls: Arc<Mutex<Vec<(String, Value)>>>,
}

impl Aws {
    /// Gives the answers in order, and then empty successes.
    async fn answering(answers: impl IntoIterator<Item = Answer>) -> Self {
        let answers = Arc::new(Mutex::new(answers.into_iter().collect::<VecDeque<_>>()));
        let calls = Arc::new(Mutex::new(Vec::new()));
        let seen = calls.clone();
        let router = Router::new().fallback(move |headers: HeaderMap, body: String| async move {
            let operation = headers["x-amz-target"].to_str().unwrap().rsplit('.').next().unwrap();
            seen.lock().unwrap().push((operation.to_owned(), serde_json::from_str(&body).unwrap()));
            let answer = answers.lock().unwrap().pop_front().unwrap_or_else(ok);
            match answer {
                Answer::Ok(body) => (StatusCode::OK, body.to_string()),
                Answer::Refuse(code, mut body) => {
                    (body["__type"], body["message"]) = (code.into(), PRIVATE.into());
                    (StatusCode::BAD_REQUEST, body.to_string())
                }
                Answer::Crash => (StatusCode::INTERNAL_SERVER_ERROR, "{}".into()),
                Answer::Silence => std::future::pending().await,
            }
        });
        let router = router.layer(map_response(async |mut response: Response| {
            response.headers_mut().insert(DATE, HeaderValue::from_static(AWS_TIME));
            response
        }));
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(axum::serve(listener, router).into_future());
        Self { url, calls }
    }

    fn variable(&self, name: &str) -> Option<String> {
        let queue = name.strip_prefix("HOOKSPAN_").and_then(|name| name.strip_suffix("_QUEUE"));
        Some(match name {
            "AWS_ENDPOINT_URL" => self.url.clone(),
            "AWS_REGION" => "us-east-1".into(),
            "AWS_ACCESS_KEY_ID" | "AWS_SECRET_ACCESS_KEY" => "test".into(),
            "HOOKSPAN_TABLE" | "HOOKSPAN_SECRET_PREFIX" | "HOOKSPAN_STACK" => "test".into(),
            "HOOKSPAN_SECRET_STORAGE" => "sealed".into(),
            _ => format!("1/{}", queue?.to_lowercase()),
        })
    }

    fn connection(&self) -> Connection {
        Connection::read(&|name| self.variable(name)).unwrap()
    }

    fn operations(&self) -> Vec<String> {
        self.calls.lock().unwrap().iter().map(|(operation, _)| operation.clone()).collect()
    }

    fn requests(&self, operation: &str) -> Vec<Value> {
        let calls = self.calls.lock().unwrap();
        calls.iter().filter(|(called, _)| called == operation).map(|(_, body)| body.clone()).collect()
    }
}
