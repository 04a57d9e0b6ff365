//! The drain: the task that probes an endpoint and releases its held deliveries no faster than they are sent,
//! or ends them if the endpoint is disabled or deleted.
//!
//! One task, like one partition, releases only a few hundred deliveries a second. So for a large backlog in a
//! project with many shards, the endpoint's drain starts one more for each shard. Those only add speed.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::delivery::Change;
use hookspan_model::delivery::IndexState::{self, Held, Released, Retrying};
use hookspan_model::endpoint::Endpoint;
use hookspan_model::health::{Effect, Observation};
use hookspan_model::project::Snapshot;
use hookspan_model::time::{SECOND, Time};
use hookspan_model::words::{DeadReason, EndpointState};

use super::backlog::{ALLOWANCE_SECONDS, LARGEST_ALLOWANCE, ROWS_A_STEP};
use super::{Backlog, HealthTracker, Pacer};
use crate::ports::Expect;
use crate::process::Process;
use crate::repos::deliveries::Deliveries;
use crate::repos::drains::{Drain, POLLS_FOR};
use crate::repos::flow_states::FlowStates;
use crate::repos::projects::Projects;
use crate::tasks::{Progress, Task, Waker};

/// A shard's drain ends when it finds nothing, and more may be held since.
const SHARDS_STARTED_EVERY: Duration = Duration::from_secs(5);

/// Each release takes three of the 1,000 writes a second of its partition, and publishers need the rest.
const SHARD_ROWS_A_SECOND: usize = 200;

pub struct Drainer {
    pub process: Process,
    pub projects: Arc<Projects>,
    pub deliveries: Arc<Deliveries>,
    pub flow_states: FlowStates,
    pub health: Arc<HealthTracker>,
    pub pacer: Arc<Pacer>,
    pub waker: Waker,
}

/// What one step of a drain found.
enum Found {
    /// It is to go on at this time.
    Work(Time),
    Nothing,
}

impl Task for Drainer {
    type Record = Drain;

    const KINDS: &[&str] = &["drain", "shard-drain"];

    async fn step(&self, mut drain: Drain) -> Result<Progress<Drain>> {
        let (route, is_main) = (drain.route.clone(), drain.shard.is_none());
        let project =
            if is_main { self.projects.latest_of(&route).await? } else { self.projects.of(&route).await? };
        let Some(project) = project else { return Ok(Progress::Finished) };
        let shards = drain.shard.map_or(0..project.shards, |shard| shard..shard + 1);
        let backlog = Backlog { deliveries: &self.deliveries, route: &route, shards };
        let (endpoint, now) = (project.endpoint_at(&route), self.process.now());
        let step = Step { drainer: self, project: &project, backlog, now };

        let found = match endpoint.map(|endpoint| (endpoint.state, endpoint)) {
            Some((EndpointState::Active, endpoint)) if !endpoint.condition.circuit_is_open() => {
                step.release(&mut drain, endpoint).await?
            }
            _ if !is_main => Found::Nothing,
            Some((EndpointState::Active, endpoint)) => step.probe(&mut drain, endpoint).await?,
            Some((EndpointState::Paused, _)) => step.convert(&[Retrying], Change::Hold).await?,
            Some((EndpointState::Disabled, _)) => {
                step.convert(&IndexState::OWED, Change::Kill(DeadReason::EndpointDisabled)).await?
            }
            None => step.convert(&IndexState::OWED, Change::Cancel).await?,
        };
        (drain.due, drain.last_look) = match found {
            Found::Work(due) => (due, false),
            Found::Nothing if is_main && now < drain.until => (now + SECOND, false),
            Found::Nothing if drain.last_look || !is_main => return Ok(Progress::Finished),
            // An index has no bound on its lag, so look once more, much later.
            Found::Nothing => {
                if let Some(endpoint) = endpoint {
                    self.health.observe(&project, endpoint, Observation::BacklogEmpty).await?;
                }
                (now + self.deliveries.policy.repair_after, true)
            }
        };
        Ok(Progress::Next(drain))
    }
}

struct Step<'a> {
    drainer: &'a Drainer,
    project: &'a Snapshot,
    backlog: Backlog<'a>,
    /// When the step began.
    now: Time,
}

impl Step<'_> {
    /// Applies one change to all that are in these states.
    async fn convert(&self, states: &[IndexState], change: Change<'_>) -> Result<Found> {
        // Twice the usual number reaches past those that are being sent.
        let ids = self.backlog.oldest(states, None, ROWS_A_STEP * 2).await?;
        if ids.is_empty() {
            return Ok(Found::Nothing);
        }
        // If the endpoint was made active during that read, the read may have found deliveries that came since.
        let state =
            |project: &Snapshot| project.endpoint_at(self.backlog.route).map(|endpoint| endpoint.state);
        if self.drainer.projects.latest_of(self.backlog.route).await?.as_deref().and_then(state)
            != state(self.project)
        {
            return Ok(Found::Work(self.now));
        }
        let changed = self.backlog.change(&ids, states, change).await?;
        Ok(Found::Work(if changed > 0 { self.now } else { self.drainer.process.now() + SECOND }))
    }

    /// While the circuit is open, sends one delivery each time that a probe is due.
    async fn probe(&self, drain: &mut Drain, endpoint: &Endpoint) -> Result<Found> {
        let (Drainer { process, flow_states, health, deliveries, .. }, backlog) =
            (self.drainer, &self.backlog);
        let (asked, next_probe) =
            (std::mem::take(&mut drain.probe), flow_states.get(backlog.route).await?.next_probe());
        if next_probe > process.now() {
            return Ok(Found::Work(next_probe));
        }
        let states: &[_] = if asked { &[Held, Retrying] } else { &[Held] };
        let Some(candidate) = backlog.probe_candidate(states, asked).await? else {
            // What is held may only be waiting out a `Retry-After`, and nothing else would come to probe it.
            let waits = process.now() >= drain.until && !backlog.oldest(&[Held], None, 1).await?.is_empty();
            return Ok(if waits {
                Found::Work(process.now() + deliveries.policy.repair_after)
            } else {
                Found::Nothing
            });
        };
        if health.observe(self.project, endpoint, Observation::ProbeReady).await?.contains(&Effect::SendProbe)
        {
            backlog.change(&[candidate], &[Held, Retrying], Change::Probe).await?;
        }
        Ok(Found::Work(process.now()))
    }

    /// Releases the oldest that are held, as far as the endpoint's pace allows.
    async fn release(&self, drain: &mut Drain, endpoint: &Endpoint) -> Result<Found> {
        let (Drainer { flow_states, health, pacer, .. }, backlog, now) =
            (self.drainer, &self.backlog, self.now);
        if std::mem::take(&mut drain.probe)
            && let Some(candidate) = backlog.probe_candidate(&[Held, Retrying], true).await?
        {
            backlog.change(&[candidate], &[Held, Retrying], Change::Probe).await?;
        }
        let flow = flow_states.get(backlog.route).await?;
        let allowance = Backlog::allowance_at(pacer.rate(self.project, endpoint, &flow));
        if drain.shard.is_some() {
            return self.release_shard(drain, allowance).await;
        }
        if endpoint.is_paced() && flow.free_at() > now + 5 * SECOND {
            drain.until = drain.until.max(flow.free_at() + POLLS_FOR);
            return Ok(Found::Work(flow.free_at() - 3 * SECOND));
        }
        if flow.ramp().is_none() {
            health.observe(self.project, endpoint, Observation::RampComplete).await?;
        }

        let room = backlog.room_in(Released, allowance).await?;
        let mut ids = backlog.oldest(&[Held], None, room.max(1)).await?;
        let has_held = !ids.is_empty();
        let released = match endpoint.condition.resumed_at {
            _ if has_held => backlog.change(&ids[..room.min(ids.len())], &[Held], Change::Release).await?,
            None => return Ok(Found::Nothing),
            // Once nothing is held, those that wait for a retry are brought forward.
            Some(failed_before) => {
                ids = backlog.oldest(&[Retrying], drain.resumed, room.max(1)).await?;
                if ids.is_empty() {
                    return Ok(Found::Nothing);
                }
                ids.truncate(room);
                drain.resumed = ids.last().copied().or(drain.resumed);
                backlog.change(&ids, &[Retrying], Change::BringForward { failed_before }).await?
            }
        };
        let is_large =
            has_held && released == room && allowance > LARGEST_ALLOWANCE && self.project.shards > 1;
        if is_large && now >= drain.shards_started + SHARDS_STARTED_EVERY {
            self.start_shard_drains(drain).await?;
        }
        Ok(Found::Work(if released == ROWS_A_STEP { now } else { now + SECOND / 4 }))
    }

    /// `total` is the endpoint's allowance over all shards.
    async fn release_shard(&self, drain: &mut Drain, total: usize) -> Result<Found> {
        if total <= LARGEST_ALLOWANCE {
            return Ok(Found::Nothing);
        }
        let shards = usize::from(self.project.shards);
        let allowance = drain.allowance.max(LARGEST_ALLOWANCE / shards).min(total / shards);
        let room = self.backlog.room_in(Released, allowance).await?;
        let ids = self.backlog.oldest(&[Held], None, room.clamp(1, SHARD_ROWS_A_SECOND)).await?;
        self.backlog.change(&ids[..room.min(ids.len())], &[Held], Change::Release).await?;
        // The room is what was sent since the last step. Following it keeps the rate rising gently, and keeps
        // the queue short for other projects if the receiver or the functions are the limit.
        drain.allowance = (room * ALLOWANCE_SECONDS).clamp(allowance * 3 / 4, allowance * 5 / 4);
        Ok(if ids.is_empty() { Found::Nothing } else { Found::Work(self.now + SECOND) })
    }

    /// Those that are running go on as they are.
    async fn start_shard_drains(&self, main: &mut Drain) -> Result<()> {
        let (waker, now) = (&self.drainer.waker, self.drainer.process.now());
        let start =
            |shard| waker.start(Drain { shard: Some(shard), ..Drain::new(&main.route, now) }, Expect::Absent);
        waker.store.try_each(self.backlog.shards.clone().map(start)).await?;
        main.shards_started = self.now;
        Ok(())
    }
}
