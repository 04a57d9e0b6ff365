//! The last stage: storing the attempt, telling the endpoint's health, and arranging what follows.

use futures::future::join;
use hookspan_model::Result;
use hookspan_model::delivery::{Applied, Attempt, Attempted, Change, Delivery, Next, State};
use hookspan_model::endpoint::Endpoint;
use hookspan_model::health::{Failure, Observation};
use hookspan_model::limits::MAX_DELAY;
use hookspan_model::project::Project;
use hookspan_model::time::MINUTE;
use hookspan_model::words::DeadReason;

use super::Dispatch;
use super::send::Sent;
use crate::ports::Verdict;
use crate::process::Counter;
use crate::repos::deliveries::{Edited, Tried, unrecorded};
use crate::store::{Stored, TRIES, Tries, item_keys};

#[expect(clippy::large_enum_variant, reason = "nearly every attempt is decisive")]
enum Recorded {
    /// The attempt settled the delivery's state, which is now this.
    Decisive(Stored<Delivery>),
    /// Something else had moved the delivery on, so the attempt is only in its history.
    History,
}

impl Dispatch<'_> {
    pub(super) async fn record(&self, project: &Project, endpoint: &Endpoint, sent: Sent) -> Result<Verdict> {
        let (recorded, told) = join(self.store(&sent), self.tell_health(project, endpoint, &sent)).await;
        self.worker.process.tolerate("note an endpoint's health", told);
        Ok(match recorded? {
            Recorded::Decisive(row) if row.due().is_some() => Box::pin(self.follow_up(row, &sent.made)).await,
            _ => Verdict::Done,
        })
    }

    /// An attempt that is not stored is made again, so this keeps trying for as long as it can.
    async fn store(&self, Sent { delivery, made, .. }: &Sent) -> Result<Recorded> {
        let (worker, give_up) = (self.worker, self.deadline.min(made.ended + MINUTE));
        let (mut newer, mut tries) = (None, Tries::new(&worker.process, TRIES * 10));
        loop {
            let known = newer.as_ref().unwrap_or(delivery);
            let is_decisive = known.is_decided_by(made);
            let recorded = |row| if is_decisive { Recorded::Decisive(row) } else { Recorded::History };
            // A write that seemed to fail, or to lose when the SDK sent it again, may have happened.
            let is_ours = |own: &Attempt| (own.at, own.ms) == (made.attempt.at, made.attempt.ms);
            newer = match worker.deliveries.try_apply(known, Change::Attempted(made)).await {
                Ok(Tried::Stored(edited)) => return Ok(recorded(edited.row)),
                Ok(Tried::Ignored) => return Ok(Recorded::History),
                Ok(Tried::Lost(Some(row))) if row.attempts.iter().any(is_ours) => return Ok(recorded(row)),
                Ok(Tried::Lost(Some(row))) => Some(row),
                Ok(Tried::Lost(None)) => {
                    Some(unrecorded(Delivery { state: State::Unrecorded, ..delivery.value.clone() }))
                }
                Err(error) if error.is_transient() && self.now() < give_up => {
                    Box::pin(tries.pause()).await;
                    continue;
                }
                Err(error) => return Err(error),
            };
            Box::pin(tries.lost(&item_keys::delivery(delivery.route.project, delivery.id()))).await?;
        }
    }

    async fn tell_health(&self, project: &Project, endpoint: &Endpoint, sent: &Sent) -> Result<()> {
        if sent.made.next != Next::Succeed {
            return Box::pin(self.tell_of_failure(project, endpoint, sent)).await;
        }
        self.worker.process.metrics.add(Counter::AttemptsSucceeded, 1);
        self.worker.health.request_ended(project, endpoint, None, sent.took).await
    }

    async fn tell_of_failure(&self, project: &Project, endpoint: &Endpoint, sent: &Sent) -> Result<()> {
        let (Sent { delivery, made, took }, health) = (sent, &self.worker.health);
        self.worker
            .process
            .metrics
            .add(Counter::AttemptsFailed, endpoint.condition.failing_since.is_none().into());
        tracing::info!(
            project = project.id,
            endpoint_id = endpoint.id(),
            event_id = %delivery.event,
            delivery_id = %delivery.id(),
            attempt = delivery.attempt_count + 1,
            status = made.attempt.status,
            error = made.attempt.error,
            "attempt failed"
        );
        if made.next == Next::Dead(DeadReason::Gone) {
            return health.observe(project, endpoint, Observation::Gone).await.map(drop);
        }
        if let Some(wait) = made.retry_after {
            health.observe(project, endpoint, Observation::AskedToWait(wait)).await?;
        }
        let refusal = made.next == Next::Dead(DeadReason::ClientError);
        let failure = Failure { event: delivery.event, first: delivery.attempt_count == 0, refusal };
        health.request_ended(project, endpoint, Some(failure), *took).await
    }

    /// Sends the retry's message or the dead letter, unless this message is to wait for the retry itself.
    async fn follow_up(&self, row: Stored<Delivery>, made: &Attempted) -> Verdict {
        let wait = row.queued().map(|queued| queued.at.since(self.now()).min(MAX_DELAY));
        if let Some(wait) = wait.filter(|_| made.kept_token.is_some()) {
            return Verdict::Later(wait);
        }
        let edited = Edited { row, applied: Applied::Changed, needs_message: true };
        let sent = self.worker.deliveries.follow_up(vec![Ok(edited)]).await;
        match (self.worker.process.tolerate("queue what follows an attempt", sent), wait) {
            // Once the retry is due any message can make it, so this one stands in.
            (None, Some(wait)) => Verdict::Later(wait),
            _ => Verdict::Done,
        }
    }
}
