//! One pace for all the processes that send to an endpoint: for its rate limit, because it is slow, or while
//! it recovers. Each request takes a slot in time, by a conditional write on the endpoint's flow state.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::health::{FlowState, SLOW};
use hookspan_model::id::Incarnation;
use hookspan_model::limits::{ENDPOINT_REQUESTS, PROJECT_REQUESTS};
use hookspan_model::project::Snapshot;
use hookspan_model::time::Time;

use super::HealthTracker;
use crate::process::Process;
use crate::repos::flow_states::{FlowRecord, FlowStates};
use crate::store::{Cache, Store, Stored, TRIES, entry_of};

/// How long an unused slot, or a flow state that was read, stays good.
const STALE: Duration = Duration::from_millis(250);

pub enum Slot {
    At(Time),
    /// The pace allows no request before this time, which is later than the caller would wait.
    Full(Time),
    /// Too many processes are asking, and the caller gives way.
    Crowded,
}

#[derive(Clone, Copy)]
pub struct Patience {
    /// How long the caller waits for its slot to begin.
    pub wait: Duration,
    /// The caller has somewhere else to go if other processes are in the way.
    pub yields_to_others: bool,
}

impl Patience {
    /// Even one who gives way gets two, since the first may fail only because what was read is old.
    pub(super) fn tries(self) -> u32 {
        if self.yields_to_others { 2 } else { TRIES }
    }
}

/// This process's part in one endpoint's pace.
#[derive(Default)]
pub struct Local {
    /// How many deliveries are asking for a slot.
    asking: AtomicUsize,
    reserved: tokio::sync::Mutex<Reserved>,
}

#[derive(Default)]
struct Reserved {
    slots: VecDeque<Time>,
    flow: Option<Stored<FlowRecord>>,
    read_at: Time,
    crowded_at: Time,
}

/// Counts a delivery out even if it is dropped while it waits.
struct Asking<'a>(&'a AtomicUsize);

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

pub struct Pacer {
    pub store: Store,
    pub process: Process,
    pub flow_states: FlowStates,
    pub health: Arc<HealthTracker>,
    pub local: Cache<Incarnation, Arc<Local>>,
}

impl Pacer {
    /// Requests a second, or `None` for as many as there are.
    pub fn rate(&self, project: &Snapshot, endpoint: &Endpoint, flow: &FlowState) -> Option<f64> {
        // No process sees the others' open requests, so a cap on them is kept as a rate.
        let slow = endpoint.condition.slow_since.map(|since| {
            let sharing = project.endpoints.iter().filter(|other| other.condition.is_slow()).count();
            let open = (PROJECT_REQUESTS / sharing.max(1)).clamp(1, ENDPOINT_REQUESTS);
            let latency =
                self.health.latency_since(&endpoint.route, since).unwrap_or(self.health.delivery_timeout);
            open as f64 / latency.max(SLOW / 4).as_secs_f64()
        });
        let ramp = flow.ramp().filter(|_| endpoint.condition.ramping);
        [endpoint.rate_limit, slow, ramp].into_iter().flatten().min_by(f64::total_cmp)
    }

    /// One write takes slots for all of this process's deliveries that are asking.
    pub async fn take_slot(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        patience: Patience,
    ) -> Result<Slot> {
        let local = entry_of(&self.local, endpoint.route.endpoint);
        local.asking.fetch_add(1, Relaxed);
        let _asking = Asking(&local.asking);
        tokio::task::yield_now().await;
        let mut reserved = local.reserved.lock().await;
        let now = self.process.now();
        reserved.slots.retain(|slot| *slot + STALE >= now);
        let free_at = match reserved.slots.front() {
            Some(slot) => *slot,
            None if patience.yields_to_others && now.since(reserved.crowded_at) < STALE => {
                return Ok(Slot::Crowded);
            }
            None => match self.reserve(project, endpoint, &local.asking, &mut reserved, patience).await {
                Err(error) if patience.yields_to_others && error.is_transient() => {
                    reserved.crowded_at = self.process.now();
                    return Ok(Slot::Crowded);
                }
                free_at => free_at?,
            },
        };
        let slot = reserved.slots.pop_front_if(|slot| *slot <= self.process.now() + patience.wait);
        Ok(slot.map_or(Slot::Full(free_at), Slot::At))
    }

    /// Fills `reserved.slots`, and returns when the next slot after them begins.
    async fn reserve(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        asking: &AtomicUsize,
        reserved: &mut Reserved,
        patience: Patience,
    ) -> Result<Time> {
        let (route, now) = (&endpoint.route, self.process.now());
        if now.since(reserved.read_at) > STALE {
            (reserved.flow, reserved.read_at) = (self.flow_states.record(route).await?, now);
        }
        let free_at = |reserved: &Reserved| reserved.flow.as_ref().map_or(now, |flow| flow.state.free_at());
        if let Some(rate) = self.sharded_rate(endpoint) {
            // The flow state may have given out slots before the shards took over.
            let (wanted, earliest) = (asking.load(Relaxed), free_at(reserved));
            let (slots, free_at) = self.take_from_shard(route, rate, wanted, earliest, patience).await?;
            reserved.slots = slots;
            return Ok(free_at);
        }
        let mut slots = VecDeque::new();
        let take = |flow: &mut FlowState| {
            let now = self.process.now();
            let next = || flow.take_slot(now, now + patience.wait, self.rate(project, endpoint, flow));
            slots = std::iter::from_fn(next).take(asking.load(Relaxed)).collect();
        };
        reserved.flow =
            self.flow_states.update_from(route, reserved.flow.clone(), patience.tries(), take).await?;
        reserved.slots = slots;
        Ok(free_at(reserved))
    }
}
