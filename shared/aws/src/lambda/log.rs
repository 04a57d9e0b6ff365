//! One JSON object a line, with the `level` and `timestamp` that Lambda's log filter reads.

use tracing::Level;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

pub fn init() {
    // No setting turns on the libraries' own lines: below this level they quote whole requests.
    let targets = Targets::new()
        .with_target("hookspan", Level::INFO)
        .with_target("audit", Level::INFO)
        .with_target("lambda_runtime", Level::ERROR);
    let lines = tracing_subscriber::fmt::layer().json().flatten_event(true).with_current_span(false);
    tracing_subscriber::registry().with(lines).with(targets).init();
}
