//! One attempt: the request, its record, and what becomes of the message.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use tokio::time::Instant;

use super::dispatch::{Dispatch, MOST_RECEIVES};
use super::outcome::{Next, Outcome};
use super::request::Secrets;
use super::{Attempt, Delivery, Edited, Mode, State, request};
use crate::endpoint::{Endpoint, Failure, Observed, SLOW};
use crate::error::{Code, Error, Result};
use crate::message::{Content, DeadReason};
use crate::metrics::Counter;
use crate::ports::{Contact, MAX_DELAY, Reply, Request, Verdict, WorkQueue};
use crate::project::Snapshot;
use crate::store::{Put, Stored, TRIES};
use crate::time::{MINUTE, Time, millis};

/// An attempt that was made.
struct Made {
    /// The row as it was when the request left.
    before: Delivery,
    attempt: Attempt,
    outcome: Outcome,
    next: Next,
    ended: Time,
    /// Its message will be hidden until the retry, not replaced.
    parks: bool,
}

impl Dispatch<'_> {
    pub(super) async fn attempt(
        &mut self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        secrets: &Secrets,
        content: Arc<Content>,
    ) -> Result<Verdict> {
        let (engine, at) = (self.engine, self.engine.now());
        let before = self.current(&content.event_type, content.kept_until);
        let request = request::build(
            endpoint,
            secrets,
            &before,
            &content,
            at,
            &engine.clock,
            engine.settings.delivery_timeout,
        )?;
        drop(content);
        if self.task.carrier == 0 && before.attempt_count == 0 && !endpoint.is_paced() {
            engine.metrics.note_first_attempt_lag(at.since(before.event.time()));
        }

        let (reply, took) = self.send(project, endpoint, observed, request).await;
        let (status, retry_after, error, response) = match reply {
            Reply::NotSent(why) => return Err(Error::unavailable(why)),
            Reply::Failed(why) => (None, None, Some(why), None),
            Reply::Answered { status, retry_after, body } => (Some(status), retry_after, None, Some(body)),
        };
        self.contact = if status.is_some() { Contact::Answered } else { Contact::Silent };
        let response = response.filter(|body| !body.is_empty());
        let (url, masked) = (endpoint.url.to_string(), response.is_some());
        let mut attempt = Attempt { at, url, status, ms: millis(took), error, response, masked };
        attempt.mask(&secrets.credentials, &before, before.attempt_count + 1);

        let ended = engine.now();
        let outcome = Outcome::new(status, retry_after.as_deref(), engine.clock.to_wall(ended));
        let wait = engine.settings.retry_schedule.get(before.step).copied();
        let next = outcome.next(wait, self.mode() == Mode::Probe, endpoint.on_client_error, engine.chance());
        let parks = matches!(next, Next::Retry(wait) if self.can_park(ended, wait));
        let made = Made { before, attempt, outcome, next, ended, parks };

        let (decided, noted) =
            join(self.record(&made), self.note(project, endpoint, observed, &made, took)).await;
        engine.tolerate("note an endpoint's health", noted);
        match decided? {
            Some(row) if row.due().is_some() => Ok(Box::pin(self.follow_up(row, &made)).await),
            _ => Ok(Verdict::Done),
        }
    }

    async fn send(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        request: Request,
    ) -> (Reply, Duration) {
        let (engine, began) = (self.engine, Instant::now());
        let mut sending = pin!(async { (engine.ports.sender.send(request).await, began.elapsed()) });
        if let Ok(ended) = tokio::time::timeout(SLOW, &mut sending).await {
            return ended;
        }
        let (ended, noted) = join(sending, Box::pin(engine.note_hanging(project, endpoint, observed))).await;
        engine.tolerate("mark an endpoint slow", noted);
        ended
    }

    fn can_park(&self, now: Time, wait: Duration) -> bool {
        self.queue == WorkQueue::Retries
            && self.receives < MOST_RECEIVES
            && wait <= MAX_DELAY
            && self.engine.parking.try_park(now, now + wait)
    }

    /// Returns the row if this attempt decided its state. An outcome that is not written means a request that
    /// is made again, so this keeps trying for as long as it can.
    async fn record(&self, made: &Made) -> Result<Option<Stored<Delivery>>> {
        let (engine, give_up) = (self.engine, self.deadline.min(made.ended + MINUTE));
        let (mut known, mut decided, mut tries) = (self.row.clone(), false, 0);
        loop {
            let current = known.as_deref().unwrap_or(&made.before);
            // A write that seemed to fail, or to lose when the SDK sent it again, may have happened.
            let is_ours = |own: &Attempt| (own.at, own.ms) == (made.attempt.at, made.attempt.ms);
            if tries > 0 && current.attempts.iter().any(is_ours) {
                return Ok(known.filter(|_| decided));
            }
            let next;
            (next, decided) = self.after(current, made);
            match engine.put_delivery(known.as_ref(), next).await {
                Ok(Put::Done(row)) => return Ok(decided.then_some(row)),
                Ok(Put::Lost(_)) if tries >= TRIES * 10 => {
                    return Err(Error::unavailable("a delivery's row keeps changing"));
                }
                Ok(Put::Lost(current)) => known = current,
                Err(error) if error.code == Code::Unavailable && engine.now() < give_up => {
                    engine.store.back_off(tries).await;
                }
                Err(error) => return Err(error),
            }
            tries += 1;
        }
    }

    /// The row with the attempt in it, and whether the attempt decides its state.
    fn after(&self, current: &Delivery, made: &Made) -> (Delivery, bool) {
        let (engine, mut row) = (self.engine, current.clone());
        row.add_attempt(made.attempt.clone());
        let same_generation = row.generation == made.before.generation;
        let decides = match made.next {
            Next::Succeed => same_generation && row.state != State::Cancelled,
            _ => same_generation && row.step == made.before.step && row.is_owed(),
        };
        if !decides {
            return (row, false);
        }
        row.not_before = made.outcome.retry_after.map(|wait| made.ended + wait);
        let row = match made.next {
            Next::Succeed => Delivery { state: State::Succeeded, held_since: None, ..row },
            Next::Hold => engine.held(row),
            Next::Dead(reason) => engine.dead(row, reason),
            Next::Retry(wait) => {
                let row = Delivery { step: row.step + 1, held_since: None, ..row };
                let mut row = engine.queued(row, made.ended + wait, Mode::Normal);
                if let (State::Queued(queued), true) = (&mut row.state, made.parks) {
                    queued.carrier = self.task.carrier;
                }
                row
            }
        };
        (row, true)
    }

    async fn note(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        made: &Made,
        took: Duration,
    ) -> Result<()> {
        let engine = self.engine;
        if made.next == Next::Succeed {
            engine.metrics.add(Counter::AttemptsSucceeded, 1);
            engine.note_success(project, endpoint, observed).await?;
        } else {
            Box::pin(self.note_failure(project, endpoint, observed, made)).await?;
        }
        engine.note_duration(project, endpoint, observed, took).await
    }

    async fn note_failure(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        made: &Made,
    ) -> Result<()> {
        let (engine, row) = (self.engine, &made.before);
        engine.metrics.add(Counter::AttemptsFailed, endpoint.condition.failing_since.is_none().into());
        tracing::info!(
            project = row.route.project_id,
            endpoint_id = row.route.endpoint_id,
            event_id = %row.event,
            delivery_id = %row.id(),
            attempt = row.attempt_count + 1,
            status = made.attempt.status,
            error = made.attempt.error,
            "attempt failed"
        );
        if made.next == Next::Dead(DeadReason::Gone) {
            return engine.disable(project, endpoint, "it answered 410 Gone").await;
        }
        if let Some(wait) = made.outcome.retry_after {
            engine.quieten(project, endpoint, wait).await?;
        }
        let refusal = made.next == Next::Dead(DeadReason::ClientError);
        let failure = Failure { event: row.event, first: row.attempt_count == 0, refusal };
        engine.note_failure(project, endpoint, observed, failure).await
    }

    async fn follow_up(&self, row: Stored<Delivery>, made: &Made) -> Verdict {
        let engine = self.engine;
        let wait = row.queued().map(|queued| queued.at.since(engine.now()).min(MAX_DELAY));
        if let Some(wait) = wait.filter(|_| made.parks) {
            return Verdict::Later(wait);
        }
        let sent = engine.follow_up(vec![Ok(Some(Edited { row, needs_message: true }))]).await;
        match (engine.tolerate("queue what follows an attempt", sent), wait) {
            // Once the retry is due any message can make it, so this one stands in.
            (None, Some(wait)) => Verdict::Later(wait),
            _ => Verdict::Done,
        }
    }
}
