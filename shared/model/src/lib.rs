//! Hookspan's ids, records and decisions. Nothing here does I/O, reads a clock or draws a random number:
//! the caller passes the time and the chance in, so every decision can be tested as a table.
//!
//! The two state machines are `delivery::life` and `health`.

pub mod delivery;
pub mod endpoint;
mod error;
pub mod event;
pub mod health;
pub mod id;
pub mod json;
pub mod limits;
pub mod project;
pub mod reports;
pub mod retention;
pub mod secrets;
pub mod text;
pub mod time;
pub mod words;

pub use error::{Error, ErrorKind, Mend, Result};
pub use hookspan_signature::Scheme;

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
