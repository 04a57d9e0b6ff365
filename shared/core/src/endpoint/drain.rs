//! The chore that looks after what an endpoint is owed and that waits in the table: it probes, releases a
//! backlog no faster than it is sent, or closes it.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, ROWS_A_STEP, WIDEST_WINDOW};
use super::circuit::Pulse;
use super::{Endpoint, EndpointState};
use crate::delivery::{Delivery, Mode, Shelf, State};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::DeliveryId;
use crate::message::{DeadReason, Route};
use crate::ports::{Expect, Key, Listing, Order};
use crate::project::Snapshot;
use crate::store::{Record, Stored, keys};
use crate::sweep::{Chore, Step};
use crate::time::{SECOND, Time};

/// How long a drain keeps looking after it was last asked to.
const LOOKS_FOR: Duration = Duration::from_secs(30);

/// How long before that a process may still count on it: its write and the index must catch up.
const LAST_CALL: Duration = Duration::from_secs(10);

/// A shard's drain ends when it finds nothing, and more may be held since.
const SHARDS_STARTED_EVERY: Duration = Duration::from_secs(5);

/// How many deliveries a probe is chosen from.
const PROBE_CANDIDATES: usize = 10;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Drain {
    route: Arc<Route>,
    due: Time,
    until: Time,
    /// Probe even though the circuit is closed.
    probe: bool,
    /// How far the deliveries that were waiting for a retry have been brought forward.
    resumed: Option<DeliveryId>,
    last_look: bool,
    #[serde(default)]
    shards_started: Time,
}

impl Record for Drain {
    fn key(&self) -> Key {
        keys::drain(&self.route)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

enum Progress {
    /// Come back at this time.
    At(Time),
    Idle,
}

impl Drain {
    pub fn probing(self) -> Self {
        Self { probe: true, ..self }
    }
}

impl Chore for Drain {
    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    async fn step(mut self, engine: &Engine) -> Result<Step<Self>> {
        let route = self.route.clone();
        let Some(project) = engine.project_anew(&route.project_id, route.project).await? else {
            return Ok(Step::Finished);
        };
        let (endpoint, now) = (project.endpoint_at(&route), engine.now());
        let backlog = Backlog::of(engine, &project, &route);
        let progress = match endpoint.map(|endpoint| (endpoint.state, endpoint)) {
            None => backlog.convert(&Shelf::OWED, |row| row.cancelled()).await?,
            Some((EndpointState::Disabled, _)) => {
                backlog.convert(&Shelf::OWED, |row| engine.dead(row, DeadReason::EndpointDisabled)).await?
            }
            Some((EndpointState::Paused, _)) => {
                backlog.convert(&[Shelf::Retrying], |row| engine.held(row)).await?
            }
            Some((_, endpoint)) if endpoint.condition.circuit_is_open() => backlog.probe(&mut self).await?,
            Some((_, endpoint)) => backlog.release(&mut self, endpoint).await?,
        };
        (self.due, self.last_look) = match progress {
            Progress::At(due) => (due, false),
            Progress::Idle if now < self.until => (now + SECOND, false),
            Progress::Idle if self.last_look => return Ok(Step::Finished),
            // An index has no bound on its lag, so look once more, much later.
            Progress::Idle => {
                backlog.end_ramp(true).await?;
                (now + engine.settings.repair_after, true)
            }
        };
        Ok(Step::Next(self))
    }
}

impl Engine {
    pub(crate) fn new_drain(&self, route: &Route) -> Drain {
        let (route, due) = (Arc::new(route.clone()), self.now());
        Drain {
            route,
            due,
            until: due + LOOKS_FOR,
            probe: false,
            resumed: None,
            last_look: false,
            shards_started: Time::default(),
        }
    }

    /// Must come before a delivery is held, or nothing might come to look for it.
    pub(crate) async fn ensure_drain(&self, route: &Route) -> Result<()> {
        let (observed, key) = (self.observed(route), keys::drain(route));
        let covers = |until: Time| self.now() + LAST_CALL < until;
        if covers(observed.recent.lock().drained_until) {
            return Ok(());
        }
        let _turn = self.store.lock(&key).await;
        if covers(observed.recent.lock().drained_until) {
            return Ok(());
        }
        let began = self.now();
        let until = match self.store.get::<Drain>(&key).await? {
            Some(drain) if covers(drain.until) => drain.until,
            ending => {
                let (probe, resumed) = ending.map_or((false, None), |drain| (drain.probe, drain.resumed));
                let drain = Drain { probe, resumed, ..self.new_drain(route) };
                let until = drain.until;
                if let Some(stored) = self.store.put(drain, Expect::Anything).await?.done() {
                    self.wake(&stored, 0).await;
                }
                until
            }
        };
        // A change to the endpoint starts the drain anew, which may end a longer look sooner.
        observed.recent.lock().drained_until = until.min(began + LOOKS_FOR);
        Ok(())
    }
}

impl Backlog<'_> {
    async fn convert(
        &self,
        shelves: &[Shelf],
        edit: impl Fn(Delivery) -> Delivery + Sync,
    ) -> Result<Progress> {
        // Wide enough to reach past those that are being sent.
        let ids = self.ids(shelves, Order::Ascending, None, ROWS_A_STEP * 2).await?;
        if ids.is_empty() {
            return Ok(Progress::Idle);
        }
        // If the endpoint was made active during that read, it may have found deliveries that came since.
        let state = |project: &Snapshot| project.endpoint_at(self.route).map(|endpoint| endpoint.state);
        let current = self.engine.project_anew(&self.route.project_id, self.route.project).await?;
        if current.as_deref().and_then(state) != state(self.project) {
            return Ok(Progress::At(self.engine.now()));
        }
        let changed = self.edit(&ids, shelves, |row| Some(edit(row))).await?;
        Ok(Progress::At(self.engine.now() + if changed > 0 { Duration::ZERO } else { SECOND }))
    }

    async fn probe(&self, drain: &mut Drain) -> Result<Progress> {
        let (engine, asked) = (self.engine, std::mem::take(&mut drain.probe));
        let probe_at = |pulse: &Pulse| pulse.probe_at.max(pulse.quiet_until);
        if let Some(at) = self.pulse().await?.as_deref().map(probe_at).filter(|at| *at > engine.now()) {
            return Ok(Progress::At(at));
        }
        let Some(candidate) = self.probe_candidate(asked).await? else {
            // What is held may only be waiting out a `Retry-After`, and nothing else would come to probe it.
            let waiting = engine.now() >= drain.until
                && !self.ids(&[Shelf::Held], Order::Ascending, None, 1).await?.is_empty();
            let later = Progress::At(engine.now() + engine.settings.repair_after);
            return Ok(if waiting { later } else { Progress::Idle });
        };
        let mut won = false;
        let take = |pulse: &mut Pulse| {
            won = probe_at(pulse) <= engine.now();
            if won {
                engine.schedule_probe(pulse);
            }
        };
        engine.edit_pulse(self.route, take).await?;
        if won {
            self.send_probe(candidate).await?;
        }
        Ok(Progress::At(engine.now()))
    }

    /// The least tried of the newest, so that no one payload is always the probe.
    async fn probe_candidate(&self, asked: bool) -> Result<Option<DeliveryId>> {
        let shelves: &[Shelf] = if asked { &[Shelf::Held, Shelf::Retrying] } else { &[Shelf::Held] };
        let ids = self.ids(shelves, Order::Descending, None, PROBE_CANDIDATES).await?;
        let rows =
            self.engine.try_each(ids.iter().map(|id| self.engine.delivery_row(self.project, *id))).await?;
        let usable = |row: &Stored<Delivery>| {
            row.shelf().is_some_and(|shelf| shelves.contains(&shelf))
                // Asking overrides a `Retry-After`, but not a `deliver_at`.
                && ((asked && row.attempt_count > 0) || row.earliest(&self.engine.clock) <= self.engine.now())
        };
        Ok(rows.into_iter().flatten().filter(usable).min_by_key(|row| row.attempt_count).map(|row| row.id()))
    }

    async fn send_probe(&self, id: DeliveryId) -> Result<()> {
        let probe = |row: Delivery| {
            let mode = if matches!(row.state, State::Held { .. }) { Mode::Probe } else { Mode::Forced };
            Some(self.engine.queued(Delivery { not_before: None, ..row }, self.engine.now(), mode))
        };
        self.edit(&[id], &[Shelf::Held, Shelf::Retrying], probe).await.map(drop)
    }

    async fn release(&self, drain: &mut Drain, endpoint: &Endpoint) -> Result<Progress> {
        let now = self.engine.now();
        if std::mem::take(&mut drain.probe)
            && let Some(candidate) = self.probe_candidate(true).await?
        {
            self.send_probe(candidate).await?;
        }
        let pulse = self.pulse().await?;
        let free_at = pulse.as_deref().filter(|_| endpoint.is_paced()).map_or(now, Pulse::free_at);
        if free_at > now + 5 * SECOND {
            drain.until = drain.until.max(free_at + LOOKS_FOR);
            return Ok(Progress::At(free_at - 3 * SECOND));
        }
        if Pulse::ramp(pulse.as_deref()).is_none() {
            self.end_ramp(false).await?;
        }
        let window = self.window_by(endpoint, pulse.as_deref());
        let room = self.room_on(Shelf::Released, window).await?;
        let mut released = self.release_held(room).await?;
        let is_large = released == Some(room) && window > WIDEST_WINDOW;
        if is_large && self.project.shards > 1 && now >= drain.shards_started + SHARDS_STARTED_EVERY {
            self.start_shard_drains().await?;
            drain.shards_started = now;
        }
        if let (None, Some(resumed_at)) = (released, endpoint.condition.resumed_at) {
            released = self.bring_forward(drain, resumed_at, room).await?;
        }
        Ok(match released {
            None => Progress::Idle,
            Some(ROWS_A_STEP) => Progress::At(now),
            Some(_) => Progress::At(now + SECOND / 4),
        })
    }

    /// Releases those that failed before `resumed_at`, and wait for a retry. `None` says that none is left.
    async fn bring_forward(&self, drain: &mut Drain, resumed_at: Time, room: usize) -> Result<Option<usize>> {
        let engine = self.engine;
        let mut ids = self.ids(&[Shelf::Retrying], Order::Ascending, drain.resumed, room.max(1)).await?;
        if ids.is_empty() {
            return Ok(None);
        }
        ids.truncate(room);
        let forward = |row: Delivery| {
            let failed_before = row.attempts.last().is_some_and(|attempt| attempt.at < resumed_at);
            failed_before
                .then(|| engine.queued(Delivery { not_before: None, ..row }, engine.now(), Mode::Released))
        };
        let released = self.edit(&ids, &[Shelf::Retrying], forward).await?;
        drain.resumed = ids.last().copied().or(drain.resumed);
        Ok(Some(released))
    }

    /// `drained` says that nothing is left to bring forward either.
    async fn end_ramp(&self, drained: bool) -> Result<()> {
        let ends = |endpoint: &Endpoint| {
            let condition = &endpoint.condition;
            let stale = drained && (condition.resumed_at.is_some() || condition.resume_asked);
            !condition.circuit_is_open() && (condition.ramping || stale)
        };
        if self.project.endpoint_at(self.route).is_some_and(ends) {
            let change = self.engine.change_endpoint(self.project, self.route, |endpoint, _| {
                let ended = ends(endpoint);
                endpoint.condition.ramping = false;
                if drained {
                    (endpoint.condition.resumed_at, endpoint.condition.resume_asked) = (None, false);
                }
                Ok(ended)
            });
            change.await?;
        }
        Ok(())
    }
}
