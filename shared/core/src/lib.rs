//! Hookspan's engine. Each part uses only those above it, which `tests/run lint` checks.
//!
//! | Part | Holds |
//! |---|---|
//! | `settings`, `ports`, `timing` | What the engine is given, and the time limits that follow from it |
//! | `process` | The clock, chance and metrics that every part has |
//! | `store` | Typed records over the table |
//! | `tasks` | The trait, registry and runner for background work |
//! | `repos` | A repository for each kind of record, with its cache |
//! | `flow` | When an endpoint may be sent to: health, pace, backlog and turns |
//! | `publish`, `dispatch` | An event's way in, and a delivery's way out |
//! | `jobs`, `sweep` | The background work, and what finds it when it is due |
//! | `service` | The use cases, each behind its permission |
//! | `engine` | The wiring |

mod dispatch;
mod engine;
pub mod flow;
mod jobs;
pub mod ports;
pub mod process;
mod publish;
mod repos;
pub mod service;
pub mod settings;
mod store;
mod sweep;
mod tasks;
pub mod timing;

pub use dispatch::Worker;
pub use engine::{Engine, Parts};
pub use sweep::{Share, Sweep, Swept};

/// Makes a property test try the same cases on every run.
#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    let rng_seed = proptest::test_runner::RngSeed::Fixed(1);
    proptest::test_runner::Config { rng_seed, failure_persistence: None, ..Default::default() }
}
