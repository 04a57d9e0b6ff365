//! What one process has lately seen of an endpoint. It picks the few requests that are worth an
//! `Observation`, since each of those costs a write. Losing it is harmless.

use std::time::Duration;

use super::{Condition, Failure, Observation};
use crate::time::{SECOND, Time};

/// A request that is still open after this is slow.
pub const SLOW: Duration = Duration::from_secs(2);

/// Above this share of slow requests an endpoint is slow. One in a thousand must not flip it.
const SLOW_SHARE: f64 = 0.12;

/// It is quick again after this long without a slow request, and this many quick ones.
const CALM: Duration = Duration::from_secs(10);
const QUICK_IN_A_ROW: u32 = 3;

#[derive(Default)]
pub struct RecentRequests {
    requests: u32,
    slow_share: f64,
    quick_in_a_row: u32,
    /// The last time that a slow request was seen, hanging or ended.
    slow_at: Time,
    latency: Option<Duration>,
    ended_at: Time,
    success_at: Time,
    success_reported_at: Time,
    unreported: Vec<Failure>,
}

impl RecentRequests {
    /// For a request that has become slow. Until it ends, it is taken to last the whole `timeout`.
    pub fn hanging(
        &mut self,
        timeout: Duration,
        condition: &Condition,
        now: Time,
    ) -> Option<Observation<'static>> {
        self.sample(timeout);
        self.count(1.0);
        (self.slow_at, self.quick_in_a_row) = (now, 0);
        (!condition.is_slow() && self.slow_share >= SLOW_SHARE).then_some(Observation::Slow)
    }

    pub fn ended(
        &mut self,
        took: Duration,
        condition: &Condition,
        now: Time,
    ) -> Option<Observation<'static>> {
        self.sample(took);
        self.ended_at = now;
        if took < SLOW {
            self.count(0.0);
            self.quick_in_a_row = self.quick_in_a_row.saturating_add(1);
        } else {
            (self.slow_at, self.quick_in_a_row) = (now, 0);
        }
        let calm = condition.slow_since.is_some_and(|since| now.since(since.max(self.slow_at)) >= CALM);
        (calm && self.quick_in_a_row >= QUICK_IN_A_ROW).then_some(Observation::Quick)
    }

    pub fn succeeded(&mut self, condition: &Condition, now: Time) -> Option<Observation<'static>> {
        self.success_at = now;
        self.unreported.clear();
        let is_awaited = condition.failing_since.is_some() || condition.resume_asked;
        let pause = if is_awaited { SECOND / 10 } else { SECOND };
        ((is_awaited || condition.suspect) && now.since(self.success_reported_at) >= pause).then(|| {
            self.success_reported_at = now;
            Observation::Succeeded
        })
    }

    /// Keeps the failure for `take_failures`, unless a success just before shows that it starts no run.
    pub fn failed(&mut self, failure: Failure, condition: &Condition, now: Time) {
        if condition.circuit_is_open() || now.since(self.success_at) >= SECOND {
            self.unreported.push(failure);
        }
    }

    pub fn take_failures(&mut self) -> Vec<Failure> {
        std::mem::take(&mut self.unreported)
    }

    /// How long requests take, if one has ended since then.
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
