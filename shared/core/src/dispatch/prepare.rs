//! The second stage: everything that a request needs. Each step that can wait comes before the claim, and
//! the endpoint's settings are checked once more after it.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::delivery::{Change, Delivery, FIRST_TOKEN, Mode};
use hookspan_model::endpoint::{Credentials, Endpoint};
use hookspan_model::project::Snapshot;
use hookspan_model::time::{SECOND, Time};

use super::{Detour, Dispatch, MOST_RECEIVES, Seen, request};
use crate::flow::{Patience, Slot};
use crate::ports::{Content, Request, Verdict, WorkQueue};
use crate::repos::deliveries::Tried;
use crate::store::Stored;
use crate::timing::TABLE_CALL;

/// A change governs attempts within 1 s, so settings older than this are read again before a request.
const SETTINGS_GOOD_FOR: Duration = Duration::from_millis(900);

/// How long a delivery waits for its slot. The difference lets a backlog go before new deliveries.
const NEW_PATIENCE: Duration = Duration::from_millis(500);
const RELEASED_PATIENCE: Duration = Duration::from_secs(5);

/// A released delivery whose slot is further off than this goes back to the table.
const LONGEST_PARKING: Duration = Duration::from_secs(30);

pub(super) struct Prepared {
    pub request: Request,
    /// The delivery as it is when the request leaves.
    pub delivery: Stored<Delivery>,
    pub at: Time,
    /// To mask in the response.
    pub credentials: Arc<Credentials>,
}

impl Dispatch<'_> {
    pub(super) async fn prepare(&mut self, seen: &Seen, endpoint: &Endpoint) -> Result<Prepared, Detour> {
        let worker = self.worker;
        self.check_time()?;
        let secrets = worker.secrets.look_up(endpoint, self.receives).await?;
        if !self.has_slot && self.is_paced(endpoint) {
            Box::pin(self.wait_for_slot(&seen.project, endpoint)).await?;
        }
        let content = match self.message.content.clone() {
            Some(content) => content,
            None => Box::pin(self.load_content(endpoint)).await?,
        };
        self.check_time()?;
        if !self.is_only_message(&seen.project) {
            Box::pin(self.claim(&content)).await?;
        }
        if self.now().since(seen.at) > SETTINGS_GOOD_FOR {
            Box::pin(self.check_settings(&seen.project)).await?;
        }

        // The request has its own copy of the payload.
        self.message.content = None;
        let (delivery, at) = (self.delivery(&content.event_type, content.kept_until), self.now());
        let request =
            request::build(endpoint, &secrets, &delivery, &content, &worker.process, worker.timeout)?;
        if self.message.token == FIRST_TOKEN && delivery.attempt_count == 0 && !endpoint.is_paced() {
            worker.process.metrics.note_first_attempt_lag(at.since(delivery.event.time()));
        }
        Ok(Prepared { request, delivery, at, credentials: secrets.credentials })
    }

    /// A request must not be cut off by the function's deadline before it is recorded.
    fn check_time(&self) -> Result<(), Detour> {
        if self.now() + self.worker.timeout + TABLE_CALL >= self.deadline {
            return Err(Detour::LeaveRow(Verdict::Later(SECOND)));
        }
        Ok(())
    }

    fn is_paced(&self, endpoint: &Endpoint) -> bool {
        match self.mode() {
            Mode::Probe => false,
            Mode::Forced => endpoint.rate_limit.is_some(),
            Mode::Normal | Mode::Released => endpoint.is_paced(),
        }
    }

    async fn wait_for_slot(&mut self, project: &Snapshot, endpoint: &Endpoint) -> Result<(), Detour> {
        let patience = Patience {
            wait: if self.mode() == Mode::Normal { NEW_PATIENCE } else { RELEASED_PATIENCE },
            // The retries queue gathers large batches, and one write takes the slots for a whole batch.
            yields_to_others: self.queue == WorkQueue::Deliveries && !self.has_claim,
        };
        match self.worker.pacer.take_slot(project, endpoint, patience).await? {
            Slot::At(slot) => tokio::time::sleep(slot.since(self.now())).await,
            Slot::Full(free_at) => return Err(self.defer(free_at)),
            Slot::Crowded => return Err(Detour::MoveToRetries),
        }
        self.has_slot = true;
        Ok(())
    }

    /// What a drain has released waits in the queue, while there is room to park it. All else waits in the table.
    fn defer(&self, free_at: Time) -> Detour {
        let (now, worker) = (self.now(), self.worker);
        let wait = free_at.since(now);
        let may_park =
            self.mode() != Mode::Normal && wait <= LONGEST_PARKING && self.receives < MOST_RECEIVES;
        if may_park && worker.budget.try_park(now, free_at) {
            return self.again_in(wait.mul_f64(0.5 + worker.process.chance()));
        }
        Detour::ChangeRow(Change::Hold)
    }

    async fn load_content(&mut self, endpoint: &Endpoint) -> Result<Arc<Content>, Detour> {
        let (worker, route) = (self.worker, &self.message.route);
        let Some((event, inline)) = worker.events.get(route.project, self.message.event).await? else {
            return Err(Detour::ChangeRow(worker.deliveries.end_without_event(route).await?));
        };
        self.room = worker.budget.room_for(event.facts.payload_bytes, endpoint).await;
        let payload = match worker.events.payload(&event, inline).await? {
            Some(payload) => payload,
            None if event.facts.erased => return Err(Detour::ChangeRow(Change::Cancel)),
            None => return Err(Detour::ChangeRow(worker.deliveries.end_without_event(route).await?)),
        };
        let (event_type, kept_until, test) = (event.facts.event_type, event.kept_until, event.facts.test);
        Ok(self.message.content.insert(Arc::new(Content { event_type, payload, kept_until, test })).clone())
    }

    /// Soon after its event, the publisher's message is the only one: the attempt is over before any repair.
    /// So it needs no claim, which spares most deliveries a write.
    fn is_only_message(&self, project: &Snapshot) -> bool {
        let (published, policy) = (self.message.event.time(), &self.worker.deliveries.policy);
        self.is_first_sight()
            && self.row.is_none()
            && published > project.claim_until
            && self.now() + policy.claim < published + policy.repair_after
    }

    async fn claim(&mut self, content: &Content) -> Result<(), Detour> {
        let known = self.delivery(&content.event_type, content.kept_until);
        let claim = Change::Claim { token: self.message.token };
        (self.has_claim, self.row) = match self.worker.deliveries.try_apply(&known, claim).await? {
            // It is dead, and not claimed, if its event has turned out to be gone.
            Tried::Stored(edited) => (edited.row.is_owed(), Some(edited.row)),
            Tried::Lost(current) => (false, current),
            Tried::Ignored => (false, Some(known)),
        };
        if self.has_claim { Ok(()) } else { Err(Detour::StartOver) }
    }

    async fn check_settings(&self, known: &Snapshot) -> Result<(), Detour> {
        let read_at = self.now();
        let current = self.worker.projects.of(&self.message.route).await?;
        let is_same = current.is_some_and(|current| current.revision == known.revision);
        if is_same && self.now().since(read_at) <= SETTINGS_GOOD_FOR {
            Ok(())
        } else {
            Err(Detour::StartOver)
        }
    }
}
