//! From a message to the point where a request may be made. Nothing here spends an attempt.

use std::sync::Arc;
use std::time::Duration;

use super::budget::Room;
use super::stall::{self, Lookup, Stall};
use super::{Delivery, Edited, Mode, Queued, State, jitter};
use crate::endpoint::{Endpoint, EndpointState, Observed, Patience, Slot};
use crate::engine::Engine;
use crate::error::{Code, Result};
use crate::message::{Content, DeadReason, Message, Task};
use crate::ports::{Contact, Dispatched, MAX_DELAY, Outgoing, Received, Verdict, WorkQueue};
use crate::project::Snapshot;
use crate::store::{Put, Stored};
use crate::time::{MINUTE, SECOND, Time};
use crate::timing::TABLE_CALL;

/// A change governs attempts within 1 s, so settings older than this are read again before a request.
const SETTINGS_GOOD_FOR: Duration = Duration::from_millis(900);

/// How long a delivery waits for its slot. The difference lets a backlog go before new deliveries.
const NEW_PATIENCE: Duration = Duration::from_millis(500);
const RELEASED_PATIENCE: Duration = Duration::from_secs(5);

/// Past so many receives a message is not hidden again, since the queue would take it for a fault.
pub(super) const MOST_RECEIVES: u32 = 30;

/// No planned wait receives a message this often. One that is, never has the time or the luck to be sent.
const STALLED_AFTER_RECEIVES: u32 = 2 * MOST_RECEIVES;

/// How often one message starts over because its row or its endpoint changed under it.
const ROUNDS: usize = 8;

/// One delivery's message, being handled.
pub(super) struct Dispatch<'a> {
    pub engine: &'a Engine,
    pub task: Task,
    pub queue: WorkQueue,
    pub receives: u32,
    pub deadline: Time,
    /// As last seen. `None` may only mean that it has not been read.
    pub row: Option<Stored<Delivery>>,
    pub contact: Contact,
    has_slot: bool,
    has_claim: bool,
    room: Room,
}

/// Why a delivery is not attempted.
#[derive(Clone, Copy)]
enum Fate {
    Cancel,
    Expire,
    Kill,
    Hold,
    /// Hookspan cannot make the request just now. A new message brings it back later.
    Postpone,
}

impl Engine {
    /// Handles one message. The caller keeps to the caps on open requests, with `Turns`.
    pub async fn dispatch(&self, received: Received, deadline: Option<Time>) -> Dispatched {
        let (Received { queue, message, receives }, deadline) = (received, deadline.unwrap_or(Time::END));
        let (subject, result, contact) = match message {
            Message::Wake(wake) => {
                (None, Box::pin(self.woken(wake, deadline)).await.map(|()| Verdict::Done), Contact::None)
            }
            Message::Delivery(task) => {
                let mut dispatch = Dispatch {
                    engine: self,
                    task,
                    queue,
                    receives,
                    deadline,
                    row: None,
                    contact: Contact::None,
                    has_slot: false,
                    has_claim: false,
                    room: Room::default(),
                };
                let result = dispatch.run().await;
                if receives > STALLED_AFTER_RECEIVES && matches!(result, Ok(Verdict::Later(_))) {
                    let reason = "a message keeps coming back without an attempt";
                    Box::pin(Stall::report(self, &dispatch.task.route, reason)).await;
                }
                (Some(dispatch.task.delivery()), result, dispatch.contact)
            }
        };
        let verdict = result.unwrap_or_else(|error| {
            let ids = subject.map(|id| {
                tracing::error_span!("delivery", event_id = %id.event, delivery_id = %id).entered()
            });
            self.report("handle a message", &error);
            drop(ids);
            match error.code {
                Code::Internal => Verdict::Fault(error.to_string()),
                _ => Verdict::Later(jitter(
                    (SECOND * (1 << receives.min(7))).min(2 * MINUTE) / 2,
                    self.chance(),
                )),
            }
        });
        Dispatched { verdict, contact }
    }
}

impl Dispatch<'_> {
    async fn run(&mut self) -> Result<Verdict> {
        for round in 0..ROUNDS {
            let Some((project, seen_at)) = self.project(round).await? else { return Ok(Verdict::Done) };
            if round == 0 && !self.is_first_sight() {
                self.row = self.engine.delivery_row(&project, self.task.delivery()).await?;
            }
            if let Some(verdict) = self.round(&project, seen_at).await? {
                return Ok(verdict);
            }
        }
        Ok(Verdict::Later(SECOND))
    }

    /// With a time at which it lacked no acknowledged change.
    async fn project(&self, round: usize) -> Result<Option<(Arc<Snapshot>, Time)>> {
        if round == 0
            && let Some((project, seen_at)) = self.engine.project_as_published(&self.task)
            && self.gate(&project).is_ok()
        {
            return Ok(Some((project, seen_at)));
        }
        // Taken first, since a slow reply shows how things stood when the read began.
        let seen_at = self.engine.now();
        Ok(self.engine.project_of(&self.task.route).await?.map(|project| (project, seen_at)))
    }

    /// `None` means: start over.
    async fn round(&mut self, project: &Snapshot, seen_at: Time) -> Result<Option<Verdict>> {
        let engine = self.engine;
        if let Some(verdict) = self.not_ready() {
            return Ok(Some(verdict));
        }
        let endpoint = match self.gate(project) {
            Ok(endpoint) => endpoint,
            Err(fate) => return Box::pin(self.set_aside(fate)).await,
        };
        if self.queue == WorkQueue::Deliveries && endpoint.condition.is_slow() && !self.has_claim {
            return Box::pin(self.move_to_retries()).await.map(Some);
        }
        if !self.has_time() {
            return Ok(Some(Verdict::Later(SECOND)));
        }
        let observed = engine.observed(&endpoint.route);
        let secrets = match self.look_up_secrets(endpoint, &observed).await? {
            Lookup::Found(secrets) => secrets,
            Lookup::NotYet => return Ok(Some(Verdict::Later(SECOND * self.receives))),
            Lookup::Stalled => return Box::pin(self.set_aside(Fate::Postpone)).await,
        };
        if !self.has_slot && self.is_paced(endpoint) {
            match Box::pin(engine.take_slot(project, endpoint, &observed, self.patience())).await? {
                Slot::At(slot) => Box::pin(tokio::time::sleep(slot.since(engine.now()))).await,
                Slot::Full(free_at) => return Box::pin(self.defer(free_at)).await,
                Slot::Crowded => return Box::pin(self.move_to_retries()).await.map(Some),
            }
            self.has_slot = true;
        }
        let content = match self.task.content.clone() {
            Some(content) => content,
            None => match Box::pin(self.load_content(endpoint, &observed)).await? {
                Ok(content) => self.task.content.insert(content).clone(),
                Err(fate) => return Box::pin(self.set_aside(fate)).await,
            },
        };
        if !self.has_time() {
            return Ok(Some(Verdict::Later(SECOND)));
        }
        if !self.needs_no_claim(project) && !Box::pin(self.claim(&content)).await? {
            return Ok(None);
        }
        if engine.now().since(seen_at) > SETTINGS_GOOD_FOR {
            let seen_at = engine.now();
            let current = Box::pin(engine.project_of(&self.task.route)).await?;
            let changed = current.is_none_or(|current| current.stored.revision != project.stored.revision);
            if changed || engine.now().since(seen_at) > SETTINGS_GOOD_FOR {
                return Ok(None);
            }
        }
        self.task.content = None;
        self.attempt(project, endpoint, &observed, &secrets, content).await.map(Some)
    }

    fn is_first_sight(&self) -> bool {
        self.task.carrier == 0 && self.receives == 1
    }

    /// Soon after its event, the publisher's message can have no twin: nothing repairs a delivery so early.
    fn needs_no_claim(&self, project: &Snapshot) -> bool {
        let published = self.task.event.time();
        self.is_first_sight()
            && self.row.is_none()
            && published > project.claim_until
            && self.engine.now() < published + self.engine.timing.unclaimed_for
    }

    fn has_time(&self) -> bool {
        self.engine.now() + self.engine.settings.delivery_timeout + TABLE_CALL < self.deadline
    }

    pub fn mode(&self) -> Mode {
        self.row.as_ref().and_then(|row| row.queued()).map_or(Mode::Normal, |queued| queued.mode)
    }

    /// Any message may make an attempt that is due, but only the row's own carrier waits for one.
    fn not_ready(&self) -> Option<Verdict> {
        let (row, now) = (self.row.as_ref()?, self.engine.now());
        let earliest = row.earliest(&self.engine.clock);
        match &row.state {
            State::Queued(queued) => {
                let claimed_until = queued.claimed_until.filter(|_| !self.has_claim);
                let ready_at = queued.at.max(earliest).max(claimed_until.unwrap_or_default());
                (ready_at > now).then(|| self.again_in(ready_at.since(now)))
            }
            State::Waiting { at, .. } if earliest.max(*at) <= now => None,
            _ => Some(Verdict::Done),
        }
    }

    fn again_in(&self, wait: Duration) -> Verdict {
        match self.row.as_ref().and_then(|row| row.queued()) {
            Some(queued) if queued.carrier != self.task.carrier => Verdict::Done,
            _ => Verdict::Later(wait.min(MAX_DELAY)),
        }
    }

    fn gate<'p>(&self, project: &'p Snapshot) -> Result<&'p Endpoint, Fate> {
        let endpoint = project.endpoint_at(&self.task.route).ok_or(Fate::Cancel)?;
        let passes_circuit = matches!(self.mode(), Mode::Probe | Mode::Forced);
        match endpoint.state {
            EndpointState::Disabled => Err(Fate::Kill),
            EndpointState::Paused => Err(Fate::Hold),
            EndpointState::Active if endpoint.condition.circuit_is_open() && !passes_circuit => {
                Err(Fate::Hold)
            }
            EndpointState::Active => Ok(endpoint),
        }
    }

    fn is_paced(&self, endpoint: &Endpoint) -> bool {
        match self.mode() {
            Mode::Probe => false,
            Mode::Forced => endpoint.rate_limit.is_some(),
            Mode::Normal | Mode::Released => endpoint.is_paced(),
        }
    }

    fn patience(&self) -> Patience {
        Patience {
            wait: if self.mode() == Mode::Normal { NEW_PATIENCE } else { RELEASED_PATIENCE },
            // The retries queue gathers large batches, and one write takes the slots for a whole batch.
            gives_way: self.queue == WorkQueue::Deliveries && !self.has_claim,
        }
    }

    /// What a drain has let out waits in the queue, while there is room to park it. All else waits in the table.
    async fn defer(&mut self, free_at: Time) -> Result<Option<Verdict>> {
        let (engine, now) = (self.engine, self.engine.now());
        let wait = free_at.since(now);
        let parks = self.mode() != Mode::Normal
            && wait <= 30 * SECOND
            && self.receives < MOST_RECEIVES
            && engine.parking.try_park(now, free_at);
        if !parks {
            return self.set_aside(Fate::Hold).await;
        }
        Ok(Some(self.again_in(wait.mul_f64(0.5 + engine.chance()))))
    }

    async fn move_to_retries(&self) -> Result<Verdict> {
        // A send that fails may have happened, so the copy can have a twin and must not pass for a fresh message.
        let carrier = if self.task.carrier == 0 { self.engine.new_carrier() } else { self.task.carrier };
        let message = Message::Delivery(Task { carrier, content: None, ..self.task.clone() });
        self.engine
            .ports
            .queue
            .send(vec![Outgoing { queue: WorkQueue::Retries, delay: Duration::ZERO, message }])
            .await?;
        Ok(Verdict::Done)
    }

    async fn load_content(
        &mut self,
        endpoint: &Endpoint,
        observed: &Observed,
    ) -> Result<Result<Arc<Content>, Fate>> {
        let engine = self.engine;
        let Some((event, item)) = engine.event(self.task.route.project, self.task.event).await? else {
            return Ok(Err(Fate::Expire));
        };
        self.room = engine
            .payload_budget
            .room_for(event.facts.payload_bytes, observed, endpoint.condition.is_slow())
            .await;
        let Some(payload) = engine.payload(&event, item).await? else {
            return Ok(Err(if event.facts.erased { Fate::Cancel } else { Fate::Expire }));
        };
        let (event_type, kept_until, test) = (event.facts.event_type, event.kept_until, event.facts.test);
        Ok(Ok(Arc::new(Content { event_type, payload, kept_until, test })))
    }

    /// The row, or what stands for it.
    pub fn current(&self, event_type: &str, kept_until: Time) -> Delivery {
        let first =
            || Delivery::first(self.task.route.clone(), self.task.event, event_type.to_owned(), kept_until);
        self.row.as_ref().map_or_else(first, |row| row.value.clone())
    }

    /// Says whether the row was still as last seen.
    async fn replace_row(&mut self, next: Delivery) -> Result<bool> {
        let (row, replaced) = match self.engine.put_delivery(self.row.as_ref(), next).await? {
            Put::Done(row) => (Some(row), true),
            Put::Lost(current) => (current, false),
        };
        self.row = row;
        Ok(replaced)
    }

    async fn claim(&mut self, content: &Content) -> Result<bool> {
        let (row, now) = (self.current(&content.event_type, content.kept_until), self.engine.now());
        let claimed_until = now + self.engine.timing.claim;
        let queued = Queued {
            at: row.next_attempt_at().unwrap_or(now),
            // Left as it is where it can be, since moving it in the index costs two writes.
            due: row.due().unwrap_or(now).max(claimed_until),
            carrier: self.task.carrier,
            sent_at: now,
            mode: self.mode(),
            repairs: 0,
            claimed_until: Some(claimed_until),
        };
        self.has_claim = self.replace_row(Delivery { state: State::Queued(queued), ..row }).await?;
        Ok(self.has_claim && self.row.as_ref().is_some_and(|row| row.is_owed()))
    }

    async fn set_aside(&mut self, fate: Fate) -> Result<Option<Verdict>> {
        let engine = self.engine;
        let row = match (&self.row, &self.task.content) {
            (Some(row), _) => row.value.clone(),
            (None, Some(content)) => self.current(&content.event_type, content.kept_until),
            (None, None) => match engine.event(self.task.route.project, self.task.event).await? {
                Some((event, _)) => self.current(&event.facts.event_type, event.kept_until),
                None => return Ok(Some(Verdict::Done)),
            },
        };
        let next = match fate {
            Fate::Cancel => row.cancelled(),
            Fate::Expire => engine.dead(row, DeadReason::Expired),
            Fate::Kill => engine.dead(row, DeadReason::EndpointDisabled),
            Fate::Hold => engine.held(row),
            Fate::Postpone => {
                let wait = jitter(stall::wait_at_age(engine.now().since(row.start())), engine.chance());
                engine.queued(row, engine.now() + wait, self.mode())
            }
        };
        self.has_claim = false;
        if !self.replace_row(next).await? {
            return Ok(None);
        }
        let edited = self.row.take().map(|row| Edited { row, needs_message: matches!(fate, Fate::Postpone) });
        engine.tolerate("send a message or a dead letter", engine.follow_up(vec![Ok(edited)]).await);
        Ok(Some(Verdict::Done))
    }
}
