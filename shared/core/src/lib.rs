//! Hookspan's domain and use cases, over its ports.
//!
//! To follow an event: `event::publish`, `delivery::dispatch`, `delivery::attempt`, `delivery::outcome`,
//! `delivery::dead_letter`. What goes wrong on that way is made good by `sweep`.

pub mod access;
pub mod clock;
pub mod delivery;
pub mod endpoint;
mod engine;
mod error;
pub mod event;
pub mod event_type;
pub mod id;
pub mod job;
pub mod json;
pub mod key;
pub mod limits;
pub mod message;
pub mod metrics;
mod notice;
pub mod page;
pub mod ports;
pub mod project;
pub mod secret;
pub mod settings;
pub mod status;
mod store;
mod sweep;
mod text;
pub mod time;
pub mod timing;
pub mod turns;

pub use access::Caller;
pub use engine::Engine;
pub use error::{Code, Error, Problem, Result};
pub use event::IntakeMessage;
pub use hookspan_signature::Scheme;
pub use sweep::{Share, Swept};

/// The same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
