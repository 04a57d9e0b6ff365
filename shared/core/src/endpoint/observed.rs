//! What this process has seen of an endpoint. It only spares calls to the table: losing it is harmless.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use super::pace::Reserved;
use super::{Failure, SLOW};
use crate::delivery::ENDPOINT_PAYLOAD_BYTES;
use crate::engine::Engine;

use crate::message::Route;
use crate::time::Time;

pub(crate) struct Observed {
    pub recent: Mutex<Recent>,
    /// Held while this process writes what it has seen.
    pub reporting: tokio::sync::Mutex<()>,
    pub reserved: tokio::sync::Mutex<Reserved>,
    /// How many deliveries are asking for a slot.
    pub asking: AtomicUsize,
    pub payload_bytes: Arc<Semaphore>,
}

#[derive(Default)]
pub(crate) struct Recent {
    requests: u32,
    /// The share of recent requests that were slow.
    pub slow_share: f64,
    pub quick_in_a_row: u32,
    /// The last time that a slow request was seen, hanging or ended.
    pub slow_at: Time,
    latency: Option<Duration>,
    ended_at: Time,
    pub success_at: Time,
    pub success_reported_at: Time,
    /// Those that are not reported yet.
    pub failures: Vec<Failure>,
    /// A drain is known to be looking for held deliveries until this time.
    pub drained_until: Time,
    /// When its secrets last could not be had, and when a stall of its deliveries was last logged.
    pub secrets_missed_at: Option<Instant>,
    pub stall_logged_at: Option<Instant>,
}

impl Recent {
    /// Until it ends, a request that hangs is taken to last the whole `timeout`.
    pub fn hanging(&mut self, timeout: Duration, now: Time) {
        self.sample(timeout);
        self.count(1.0);
        (self.slow_at, self.quick_in_a_row) = (now, 0);
    }

    pub fn ended(&mut self, took: Duration, now: Time) {
        self.sample(took);
        self.ended_at = now;
        if took < SLOW {
            self.count(0.0);
            self.quick_in_a_row = self.quick_in_a_row.saturating_add(1);
        } else {
            (self.slow_at, self.quick_in_a_row) = (now, 0);
        }
    }

    /// `None` if no request has ended since then.
    pub fn latency_since(&self, since: Time) -> Option<Duration> {
        self.latency.filter(|_| self.ended_at > since)
    }

    fn sample(&mut self, took: Duration) {
        self.latency = Some(self.latency.map_or(took, |latency| (latency * 7 + took) / 8));
    }

    fn count(&mut self, slow: f64) {
        self.requests = (self.requests + 1).min(20);
        self.slow_share += (slow - self.slow_share) / f64::from(self.requests);
    }
}

impl Engine {
    pub(crate) fn observed(&self, route: &Route) -> Arc<Observed> {
        let new = || {
            Ok::<_, std::convert::Infallible>(Arc::new(Observed {
                recent: Mutex::default(),
                reporting: tokio::sync::Mutex::default(),
                reserved: tokio::sync::Mutex::default(),
                asking: AtomicUsize::new(0),
                payload_bytes: Arc::new(Semaphore::new(ENDPOINT_PAYLOAD_BYTES)),
            }))
        };
        let Ok(observed) = self.observed.get_or_insert_with(&route.endpoint, new);
        observed
    }
}
