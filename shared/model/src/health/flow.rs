//! What the processes that send to one endpoint tell each other: its failures, its next probe and its pace.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::id::EventId;
use crate::time::Time;

/// The circuit opens when this many deliveries have failed over this long. One payload that a receiver keeps
/// refusing is only one of them, and a success anywhere is reported well within the time.
const FAILED_DELIVERIES: usize = 5;
const FAILING_FOR: Duration = Duration::from_secs(3);

/// It opens at once after so many first attempts, so that they do not all come back together.
const FAILED_FIRST_ATTEMPTS: u32 = 50;

/// A recovering endpoint starts at this many requests a second, and each request adds `RAMP_STEP`,
/// which doubles the rate every three seconds or so.
const RAMP_START: f64 = 10.0;
const RAMP_STEP: f64 = 0.25;
const RAMP_END: f64 = 2000.0;

/// It is stored only for an endpoint that fails or is paced.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FlowState {
    run: Option<Run>,
    pub(super) failed_at: Time,
    pub(super) probes: usize,
    pub(super) probe_at: Time,
    /// The receiver asked for no requests before this.
    pub(super) quiet_until: Time,
    next_slot: Cadence,
    /// Requests since the rate last started to rise.
    pub(super) ramped: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Failure {
    pub event: EventId,
    /// It was the delivery's first attempt.
    pub first: bool,
    /// A 4xx that the endpoint wants dead at once. It never opens the circuit, which would hold the next ones.
    pub refusal: bool,
}

/// Failures with no success among them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Run {
    pub since: Time,
    events: Vec<EventId>,
    first_attempts: u32,
}

impl Run {
    pub fn opens_circuit(&self, now: Time) -> bool {
        self.first_attempts >= FAILED_FIRST_ATTEMPTS
            || (self.events.len() >= FAILED_DELIVERIES && now.since(self.since) >= FAILING_FOR)
    }
}

impl FlowState {
    pub(super) fn add_failures(&mut self, failures: &[Failure], now: Time) -> &Run {
        self.failed_at = now;
        let run = self.run.get_or_insert(Run { since: now, events: Vec::new(), first_attempts: 0 });
        for &Failure { event, first, .. } in failures.iter().filter(|failure| !failure.refusal) {
            run.first_attempts = run.first_attempts.saturating_add(first.into());
            if run.events.len() < FAILED_DELIVERIES && !run.events.contains(&event) {
                run.events.push(event);
            }
        }
        run
    }

    pub(super) fn end_run(&mut self) {
        (self.run, self.probes) = (None, 0);
    }

    pub fn next_probe(&self) -> Time {
        self.probe_at.max(self.quiet_until)
    }

    /// When the next slot that nobody has taken begins.
    pub fn free_at(&self) -> Time {
        self.next_slot.free_at().max(self.quiet_until)
    }

    /// The rising rate in requests a second, until it has reached its end.
    pub fn ramp(&self) -> Option<f64> {
        Some(RAMP_START + RAMP_STEP * f64::from(self.ramped)).filter(|rate| *rate < RAMP_END)
    }

    /// Takes the next slot, if there is one from `now` to `latest`.
    pub fn take_slot(&mut self, now: Time, latest: Time, rate: Option<f64>) -> Option<Time> {
        let slot = self.next_slot.take(now.max(self.quiet_until), latest, rate)?;
        self.ramped = self.ramped.saturating_add(1);
        Some(slot)
    }
}

/// When the next request may start, in microseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cadence(u64);

impl Cadence {
    pub fn free_at(self) -> Time {
        Time(self.0 / 1000)
    }

    /// Takes the next slot, if there is one from `earliest` to `latest`. With no `rate`, a slot has no length.
    pub fn take(&mut self, earliest: Time, latest: Time, rate: Option<f64>) -> Option<Time> {
        let slot = Self(self.0.max(earliest.0 * 1000));
        (slot.free_at() <= latest).then(|| {
            self.0 = slot.0 + rate.map_or(0, |rate| (1e6 / rate) as u64);
            slot.free_at()
        })
    }
}
