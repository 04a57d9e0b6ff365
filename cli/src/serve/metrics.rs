//! `GET /metrics`, in Prometheus's text format.

use std::fmt::Display;

use axum::Router;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use axum::routing::get;
use hookspan_core::Engine;
use hookspan_core::process::Counter;
use hookspan_core::service::Oversee;
use hookspan_http::Permitted;

const FIRST_ATTEMPT_LAG: &str =
    "The longest wait for a first attempt to a healthy endpoint since the last scrape";
const SWEEP_LAG: &str = "How long the oldest thing that is due has waited for the sweep";

pub fn router(engine: Engine) -> Router {
    Router::new().route("/metrics", get(metrics)).with_state(engine)
}

fn series(name: &str, kind: &str, help: &str, value: impl Display) -> String {
    format!("# HELP hookspan_{name} {help}\n# TYPE hookspan_{name} {kind}\nhookspan_{name} {value}\n")
}

async fn metrics(State(engine): State<Engine>, Permitted(permit): Permitted<Oversee>) -> impl IntoResponse {
    let total = |counter: &Counter| {
        series(
            &format!("{}_total", counter.name()),
            "counter",
            counter.help(),
            engine.process.metrics.total(*counter),
        )
    };
    let mut text: String = Counter::ALL.iter().map(total).collect();
    let lag = engine.process.metrics.take_first_attempt_lag().as_secs_f64();
    text += &series("first_attempt_lag_seconds", "gauge", FIRST_ATTEMPT_LAG, lag);
    // The counters matter most when the table cannot be read, so that does not fail the scrape.
    match engine.deployment.status(&permit).await {
        Ok(status) => {
            text += &series("queued", "gauge", "Messages that are waiting for their turn", status.queued);
            text += &series("sweep_lag_seconds", "gauge", SWEEP_LAG, status.sweep_lag_seconds);
        }
        Err(error) => engine.process.report("read the status for /metrics", &error),
    }
    ([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text)
}
