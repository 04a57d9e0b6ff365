//! Counts for the whole deployment. None has a tenant in it, so their number never grows.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crate::time::millis;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    EventsAccepted,
    AttemptsSucceeded,
    AttemptsFailed,
    CircuitsOpened,
    DeliveriesHeld,
    DeliveriesStalled,
    DeadLetters,
    Repairs,
    Faults,
    Errors,
    Sweeps,
}

impl Counter {
    /// Each counter with its name and meaning.
    pub const ALL: [(Self, &str, &str); 11] = [
        (Self::EventsAccepted, "events_accepted", "Events stored"),
        (Self::AttemptsSucceeded, "attempts_succeeded", "Attempts answered with 2xx"),
        (
            Self::AttemptsFailed,
            "attempts_failed",
            "Attempts that failed, to endpoints not yet known to be failing",
        ),
        (Self::CircuitsOpened, "circuits_opened", "Endpoints whose circuit opened"),
        (Self::DeliveriesHeld, "deliveries_held", "Deliveries put to wait in the table"),
        (
            Self::DeliveriesStalled,
            "deliveries_stalled",
            "Times that a delivery was put off because Hookspan could not make its request",
        ),
        (Self::DeadLetters, "dead_letters", "Deliveries that became dead letters"),
        (Self::Repairs, "repairs", "Deliveries that the sweep queued again because they were overdue"),
        (Self::Faults, "faults", "Messages and items that could not be processed"),
        (Self::Errors, "errors", "Requests and messages that failed because the back end did"),
        (Self::Sweeps, "sweeps", "Sweeps that ran to their end"),
    ];
}

#[derive(Default)]
pub struct Metrics {
    counts: [AtomicU64; Counter::ALL.len()],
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
