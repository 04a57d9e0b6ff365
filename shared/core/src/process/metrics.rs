//! Counts for the whole deployment. None has a tenant in it, so their number never grows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hookspan_model::time::millis;
use strum::{EnumCount, EnumMessage, IntoStaticStr, VariantArray};

/// Each one's doc comment is its help text in `/metrics`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumCount, EnumMessage, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Counter {
    /// Events stored
    EventsAccepted,
    /// Attempts answered with 2xx
    AttemptsSucceeded,
    /// Attempts that failed, to endpoints not yet known to be failing
    AttemptsFailed,
    /// Endpoints whose circuit opened
    CircuitsOpened,
    /// Deliveries put to wait in the table
    DeliveriesHeld,
    /// Times that a delivery was put off because Hookspan could not make its request
    DeliveriesStalled,
    /// Deliveries that became dead letters
    DeadLetters,
    /// Deliveries that the sweep queued again because they were overdue
    Repairs,
    /// Messages and items that could not be processed
    Faults,
    /// Requests and messages that failed because the back end did
    Errors,
    /// Sweeps that ran to their end
    Sweeps,
}

impl Counter {
    pub const ALL: &[Self] = Self::VARIANTS;

    pub fn name(self) -> &'static str {
        self.into()
    }

    pub fn help(self) -> &'static str {
        self.get_documentation().unwrap_or_default()
    }
}

#[derive(Default)]
pub struct Metrics {
    counts: [AtomicU64; Counter::COUNT],
    first_attempt_lag_ms: AtomicU64,
}

impl Metrics {
    pub fn add(&self, counter: Counter, count: usize) {
        self.counts[counter as usize].fetch_add(count as u64, Relaxed);
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.counts[counter as usize].load(Relaxed)
    }

    /// The count since the last take.
    pub fn take(&self, counter: Counter) -> u64 {
        self.counts[counter as usize].swap(0, Relaxed)
    }

    pub(crate) fn note_first_attempt_lag(&self, lag: Duration) {
        self.first_attempt_lag_ms.fetch_max(millis(lag), Relaxed);
    }

    /// The longest time from publish to first attempt since the last take, for endpoints that are healthy.
    pub fn take_first_attempt_lag(&self) -> Duration {
        Duration::from_millis(self.first_attempt_lag_ms.swap(0, Relaxed))
    }
}
