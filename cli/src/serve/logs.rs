//! Log lines on standard error: JSON, or readable ones on a terminal.

use std::io::{self, IsTerminal};

use tracing::Level;

pub fn install() {
    // Libraries' debug lines quote requests, so the level is fixed. A log that cannot be written stops nothing.
    let logs = tracing_subscriber::fmt()
        .with_max_level(Level::INFO)
        .with_writer(io::stderr)
        .log_internal_errors(false);
    if io::stderr().is_terminal() {
        logs.with_target(false).init();
    } else {
        logs.json().flatten_event(true).init();
    }
}
