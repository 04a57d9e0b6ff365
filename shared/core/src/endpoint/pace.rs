//! One pace for all the processes that send to an endpoint: for its rate limit, because it is slow, or while
//! it recovers. Each request takes a slot in time, by a conditional write on the endpoint's pulse.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::circuit::Pulse;
use super::{ENDPOINT_REQUESTS, Endpoint, Observed, PROJECT_REQUESTS, SLOW};
use crate::engine::Engine;
use crate::error::{Code, Result};
use crate::project::Snapshot;
use crate::store::{Stored, TRIES, keys};
use crate::time::Time;

/// A recovering endpoint starts at this many requests a second, and each request adds `RAMP_STEP`,
/// which doubles the rate every three seconds or so.
const RAMP_START: f64 = 10.0;
const RAMP_STEP: f64 = 0.25;
const RAMP_END: f64 = 2000.0;

/// One reply must not stop a whole endpoint for a day. The delivery that got it still waits in full.
const LONGEST_QUIET: Duration = Duration::from_secs(900);

/// How long an unused slot, or a pulse that was read, stays good.
const STALE: Duration = Duration::from_millis(250);

pub(crate) enum Slot {
    At(Time),
    /// The pace allows no request before this time, which is later than the caller would wait.
    Full(Time),
    /// Too many processes are asking, and the caller gives way.
    Crowded,
}

#[derive(Clone, Copy)]
pub(crate) struct Patience {
    /// For the slot's time to come.
    pub wait: Duration,
    /// The caller has somewhere to go if other processes are in the way.
    pub gives_way: bool,
}

impl Patience {
    /// The first may fail only because what was read is old.
    pub(super) fn tries(self) -> u32 {
        if self.gives_way { 2 } else { TRIES }
    }
}

/// When the next request may start, in microseconds.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Cadence(u64);

impl Cadence {
    pub fn free_at(self) -> Time {
        Time(self.0 / 1000)
    }

    /// The next slot, if there is one from `earliest` to `latest`.
    pub fn take(&mut self, earliest: Time, latest: Time, rate: Option<f64>) -> Option<Time> {
        let slot = Self(self.0.max(earliest.0 * 1000));
        (slot.free_at() <= latest).then(|| {
            self.0 = slot.0 + rate.map_or(0, |rate| (1e6 / rate) as u64);
            slot.free_at()
        })
    }
}

#[derive(Default)]
pub(crate) struct Reserved {
    slots: VecDeque<Time>,
    pulse: Option<Stored<Pulse>>,
    read_at: Time,
    crowded_at: Time,
}

impl Pulse {
    pub(super) fn free_at(&self) -> Time {
        self.next_slot.free_at().max(self.quiet_until)
    }

    pub(super) fn ramp(pulse: Option<&Self>) -> Option<f64> {
        Some(RAMP_START + RAMP_STEP * f64::from(pulse.map_or(0, |pulse| pulse.ramped)))
            .filter(|rate| *rate < RAMP_END)
    }

    /// Takes up to `wanted` slots from `now` to `latest`.
    fn reserve(
        &mut self,
        wanted: usize,
        now: Time,
        latest: Time,
        rate: impl Fn(&Self) -> Option<f64>,
    ) -> VecDeque<Time> {
        let next = || {
            let rate = rate(self);
            let slot = self.next_slot.take(now.max(self.quiet_until), latest, rate)?;
            self.ramped = self.ramped.saturating_add(1);
            Some(slot)
        };
        std::iter::from_fn(next).take(wanted).collect()
    }
}

impl Endpoint {
    pub fn is_paced(&self) -> bool {
        self.rate_limit.is_some() || self.condition.is_slow() || self.condition.ramping
    }
}

struct Asking<'a>(&'a AtomicUsize);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl Engine {
    /// Requests a second, or `None` for as many as there are.
    pub(super) fn rate(&self, project: &Snapshot, endpoint: &Endpoint, pulse: Option<&Pulse>) -> Option<f64> {
        // No process sees the others' open requests, so a cap on them is kept as a rate.
        let slow = endpoint.condition.slow_since.map(|since| {
            let sharing = project.endpoints.iter().filter(|other| other.condition.is_slow()).count();
            let open = (PROJECT_REQUESTS / sharing.max(1)).clamp(1, ENDPOINT_REQUESTS);
            let latency = self.observed(&endpoint.route).recent.lock().latency_since(since);
            open as f64 / latency.unwrap_or(self.settings.delivery_timeout).max(SLOW / 4).as_secs_f64()
        });
        let ramp = Pulse::ramp(pulse).filter(|_| endpoint.condition.ramping);
        [endpoint.rate_limit, slow, ramp].into_iter().flatten().min_by(f64::total_cmp)
    }

    /// One write takes slots for all of this process's deliveries that are asking.
    pub(crate) async fn take_slot(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        patience: Patience,
    ) -> Result<Slot> {
        observed.asking.fetch_add(1, Relaxed);
        let _asking = Asking(&observed.asking);
        tokio::task::yield_now().await;
        let mut reserved = observed.reserved.lock().await;
        let now = self.now();
        reserved.slots.retain(|slot| *slot + STALE >= now);
        let free_at = match reserved.slots.front() {
            Some(slot) => *slot,
            None if patience.gives_way && now.since(reserved.crowded_at) < STALE => return Ok(Slot::Crowded),
            None => {
                match self.reserve_slots(project, endpoint, &observed.asking, &mut reserved, patience).await {
                    Err(error) if patience.gives_way && error.code == Code::Unavailable => {
                        reserved.crowded_at = self.now();
                        return Ok(Slot::Crowded);
                    }
                    free_at => free_at?,
                }
            }
        };
        let slot = reserved.slots.pop_front_if(|slot| *slot <= self.now() + patience.wait);
        Ok(slot.map_or(Slot::Full(free_at), Slot::At))
    }

    /// Returns when the next slot after them is free.
    async fn reserve_slots(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        asking: &AtomicUsize,
        reserved: &mut Reserved,
        patience: Patience,
    ) -> Result<Time> {
        let (route, key, now) = (&endpoint.route, keys::pulse(&endpoint.route), self.now());
        if now.since(reserved.read_at) > STALE {
            (reserved.pulse, reserved.read_at) = (self.store.get(&key).await?, now);
        }
        let free_at = |reserved: &Reserved| reserved.pulse.as_deref().map_or(now, Pulse::free_at);
        if let Some(rate) = self.rate_in_lanes(endpoint) {
            // The pulse may have given out slots before the lanes took over.
            let (wanted, earliest) = (asking.load(Relaxed), free_at(reserved));
            let (slots, free_at) = self.take_from_lane(endpoint, rate, wanted, earliest, patience).await?;
            reserved.slots = slots;
            return Ok(free_at);
        }
        let mut slots = VecDeque::new();
        let reserve = |pulse: Option<&Pulse>| {
            let now = self.now();
            Pulse::edited(pulse, route, now, |pulse| {
                let rate = |pulse: &Pulse| self.rate(project, endpoint, Some(pulse));
                slots = pulse.reserve(asking.load(Relaxed), now, now + patience.wait, rate);
            })
        };
        reserved.pulse =
            self.store.update_within(patience.tries(), &key, reserved.pulse.clone(), reserve).await?;
        reserved.slots = slots;
        Ok(free_at(reserved))
    }

    /// `Retry-After` speaks for the whole receiver: nothing is sent until then, and after it only gently.
    pub(crate) async fn quieten(&self, project: &Snapshot, known: &Endpoint, wait: Duration) -> Result<()> {
        let until = self.now() + wait.min(LONGEST_QUIET);
        let quiet = |pulse: &mut Pulse| {
            // The replies to requests that were open together ask for much the same time.
            if until > pulse.quiet_until + STALE {
                (pulse.quiet_until, pulse.ramped) = (until, 0);
            }
        };
        self.edit_pulse(&known.route, quiet).await?;
        if !known.condition.ramping {
            let change = self.change_endpoint(project, &known.route, |endpoint, change| {
                change.start(&self.new_drain(&known.route));
                Ok(!std::mem::replace(&mut endpoint.condition.ramping, true))
            });
            change.await?;
        }
        Ok(())
    }
}
