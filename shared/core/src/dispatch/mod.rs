//! A delivery's way out. Each message goes through four stages, each in a file of its own:
//!
//! 1. `gate`: is it due, and does its endpoint take requests?
//! 2. `prepare`: get the secrets, a slot in time, the payload and the claim, and sign the request.
//! 3. `send`: make the one request.
//! 4. `record`: store the attempt, tell the endpoint's health, and arrange what follows.
//!
//! The first two spend no attempt, and may end in a `Detour`.

mod batch;
mod budget;
mod detour;
mod gate;
mod prepare;
mod record;
mod request;
mod secrets;
mod send;

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::delivery::{Delivery, FIRST_TOKEN, Mode};
use hookspan_model::id::DeliveryId;
use hookspan_model::project::Snapshot;
use hookspan_model::time::{MINUTE, SECOND, Time, jitter};
use hookspan_model::{Error, ErrorKind, Result};

pub(crate) use self::budget::Budget;
use self::budget::Room;
use self::detour::Detour;
pub(crate) use self::secrets::SecretSource;
use crate::flow::{HealthTracker, Pacer};
use crate::ports::{
    Contact, DeliveryMessage, Dispatched, Message, Queue, Received, Sender, Verdict, Wake, WorkQueue,
};
use crate::process::Process;
use crate::repos::deliveries::{Deliveries, unrecorded};
use crate::repos::events::Events;
use crate::repos::projects::Projects;
use crate::store::Stored;
use crate::tasks::{Runner, Trigger};

/// Past so many receives a message is not hidden again, since the queue would take it for a fault.
const MOST_RECEIVES: u32 = 30;

/// No planned wait receives a message this often, so one that is received more often is stuck.
const STALLED_AFTER_RECEIVES: u32 = 2 * MOST_RECEIVES;

/// How often one message starts over because its row or its endpoint changed under it.
const MOST_PASSES: usize = 8;

/// Handles the messages of the work queues.
pub struct Worker {
    pub(crate) process: Process,
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) sender: Arc<dyn Sender>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) events: Events,
    pub(crate) deliveries: Arc<Deliveries>,
    pub(crate) secrets: SecretSource,
    pub(crate) health: Arc<HealthTracker>,
    pub(crate) pacer: Arc<Pacer>,
    pub(crate) runner: Arc<Runner>,
    pub(crate) budget: Budget,
    pub(crate) timeout: Duration,
}

impl Worker {
    /// Handles one message. The caller keeps to the caps on open requests, with `Turns`.
    pub async fn handle(&self, received: Received, deadline: Option<Time>) -> Dispatched {
        let (Received { queue, message, receives }, deadline) = (received, deadline.unwrap_or(Time::END));
        let message = match message {
            Message::Delivery(message) => message,
            Message::Wake(Wake { item, revision, hops, .. }) => {
                let ran = Box::pin(self.runner.run(&item, Trigger::Wake { revision, hops }, deadline)).await;
                let verdict =
                    ran.map_or_else(|error| self.after_error(&error, None, receives), |()| Verdict::Done);
                return Dispatched { verdict, contact: Contact::None };
            }
        };
        let mut dispatch = Dispatch {
            worker: self,
            message,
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
            Box::pin(self.secrets.stalls.report(&dispatch.message.route, reason)).await;
        }
        let verdict = result
            .unwrap_or_else(|error| self.after_error(&error, Some(dispatch.message.delivery()), receives));
        Dispatched { verdict, contact: dispatch.contact }
    }

    fn after_error(&self, error: &Error, id: Option<DeliveryId>, receives: u32) -> Verdict {
        let _ids =
            id.map(|id| tracing::error_span!("delivery", event_id = %id.event, delivery_id = %id).entered());
        self.process.report("handle a message", error);
        match error.kind {
            ErrorKind::Internal => Verdict::Fault(error.to_string()),
            _ => Verdict::Later(jitter(
                (SECOND * (1 << receives.min(7))).min(2 * MINUTE) / 2,
                self.process.chance(),
            )),
        }
    }
}

/// One delivery's message, being handled.
struct Dispatch<'a> {
    worker: &'a Worker,
    message: DeliveryMessage,
    queue: WorkQueue,
    receives: u32,
    deadline: Time,
    /// As last seen. A publisher's message is handled without reading it.
    row: Option<Stored<Delivery>>,
    contact: Contact,
    /// What an earlier pass got, so that a later one does not get it again.
    has_slot: bool,
    has_claim: bool,
    room: Room,
}

/// A copy of a project. It has every change that was acknowledged before `at`.
struct Seen {
    project: Arc<Snapshot>,
    at: Time,
}

impl Dispatch<'_> {
    async fn run(&mut self) -> Result<Verdict> {
        for pass in 0..MOST_PASSES {
            let Some(seen) = self.read_project(pass).await? else { return Ok(Verdict::Done) };
            if pass == 0 && !self.is_first_sight() {
                self.row =
                    self.worker.deliveries.row(self.message.route.project, self.message.delivery()).await?;
            }
            let ended = match self.attempt(&seen).await {
                Ok(verdict) => return Ok(verdict),
                Err(detour) => Box::pin(self.take(detour)).await?,
            };
            if let std::ops::ControlFlow::Break(verdict) = ended {
                return Ok(verdict);
            }
        }
        Ok(Verdict::Later(SECOND))
    }

    async fn attempt(&mut self, seen: &Seen) -> Result<Verdict, Detour> {
        let endpoint = self.gate(&seen.project)?;
        let prepared = self.prepare(seen, endpoint).await?;
        let sent = self.send(&seen.project, endpoint, prepared).await?;
        Ok(self.record(&seen.project, endpoint, sent).await?)
    }

    /// `None` if the project is deleted.
    async fn read_project(&self, pass: usize) -> Result<Option<Seen>> {
        let (projects, route) = (&self.worker.projects, &self.message.route);
        // The copy that the publisher saw is good enough to send with, but not to refuse with.
        if let Some(revision) = self.message.revision.filter(|_| pass == 0)
            && let Some((project, at)) = projects.cached_at_revision(&route.project_id, revision)
            && self.open_endpoint(&project).is_ok()
        {
            return Ok(Some(Seen { project, at }));
        }
        // The time is taken first, since a slow reply shows how things stood when the read began.
        let at = self.now();
        Ok(projects.of(route).await?.map(|project| Seen { project, at }))
    }

    /// Whether this is the publisher's message, received for the first time.
    fn is_first_sight(&self) -> bool {
        self.message.token == FIRST_TOKEN && self.receives == 1
    }

    fn mode(&self) -> Mode {
        self.row.as_ref().map_or(Mode::Normal, |row| row.mode())
    }

    /// The row, or what stands for it while there is none.
    fn delivery(&self, event_type: &str, kept_until: Time) -> Stored<Delivery> {
        let (route, event) = (&self.message.route, self.message.event);
        let first =
            || unrecorded(Delivery::unrecorded(route.clone(), event, event_type.to_owned(), kept_until));
        self.row.clone().unwrap_or_else(first)
    }

    fn now(&self) -> Time {
        self.worker.process.now()
    }
}
