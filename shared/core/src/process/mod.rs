//! What every part has of the process that it runs in: the time, chance, and somewhere to report.

pub mod clock;
mod metrics;

use std::sync::Arc;

use hookspan_model::time::Time;
use hookspan_model::{Error, Result};
use jiff::Timestamp;

use self::clock::Timebase;
pub use self::metrics::{Counter, Metrics};
use crate::ports::Random;

#[derive(Clone)]
pub struct Process {
    pub(crate) clock: Timebase,
    pub(crate) random: Arc<dyn Random>,
    pub metrics: Arc<Metrics>,
}

impl Process {
    /// The engine's time, which never goes back.
    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// The present as callers see it.
    pub fn wall_time(&self) -> Time {
        self.clock.to_wall(self.now())
    }

    /// A time of the engine's as callers see it.
    pub(crate) fn show(&self, time: Time) -> Timestamp {
        self.clock.to_wall(time).into()
    }

    pub(crate) fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.random.fill(&mut bytes);
        bytes
    }

    pub(crate) fn random(&self) -> u64 {
        u64::from_le_bytes(self.random_bytes())
    }

    /// From 0 up to 1.
    pub(crate) fn chance(&self) -> f64 {
        (self.random() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Logs and counts a failure that is Hookspan's own.
    pub fn report(&self, doing: &str, error: &Error) {
        if error.is_ours() {
            self.metrics.add(Counter::Errors, 1);
            tracing::error!(%error, "could not {doing}");
        }
    }

    /// Reports the failure of a step that the sweep, or the next such step, makes good.
    pub fn tolerate<T>(&self, doing: &str, result: Result<T, impl Into<Error>>) -> Option<T> {
        result.map_err(|error| self.report(doing, &error.into())).ok()
    }
}
