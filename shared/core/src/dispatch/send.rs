//! The third stage: the one request, and what its reply means.

use std::pin::pin;
use std::time::Duration;

use futures::future::join;
use hookspan_model::delivery::{Attempt, Attempted, Delivery, Mode, Next, Outcome};
use hookspan_model::endpoint::Endpoint;
use hookspan_model::health::SLOW;
use hookspan_model::limits::MAX_DELAY;
use hookspan_model::project::Project;
use hookspan_model::time::{Time, millis};
use hookspan_model::{Error, Result};
use tokio::time::Instant;

use super::prepare::Prepared;
use super::{Dispatch, MOST_RECEIVES};
use crate::ports::{Contact, Reply, Request, WorkQueue};
use crate::store::Stored;

pub(super) struct Sent {
    /// The delivery as it was when the request left.
    pub delivery: Stored<Delivery>,
    pub made: Attempted,
    pub took: Duration,
}

impl Dispatch<'_> {
    pub(super) async fn send(
        &mut self,
        project: &Project,
        endpoint: &Endpoint,
        prepared: Prepared,
    ) -> Result<Sent> {
        let (Prepared { request, delivery, at, credentials }, process) = (prepared, &self.worker.process);
        let (reply, took) = self.exchange(project, endpoint, request).await;
        let (status, retry_after, error, response) = match reply {
            Reply::NotSent(why) => return Err(Error::unavailable(why)),
            Reply::Failed(why) => (None, None, Some(why), None),
            Reply::Answered { status, retry_after, body } => (Some(status), retry_after, None, Some(body)),
        };
        self.contact = if status.is_some() { Contact::Answered } else { Contact::Silent };

        let response = response.filter(|body| !body.is_empty());
        let (url, masked) = (endpoint.url.to_string(), response.is_some());
        let mut attempt = Attempt { at, url, status, ms: millis(took), error, response, masked };
        attempt.mask(&credentials, &delivery, delivery.attempt_count + 1);

        let (ended, generation, step) = (process.now(), delivery.generation, delivery.step);
        let outcome = Outcome::new(status, retry_after.as_deref(), process.clock.to_wall(ended));
        let wait = self.worker.deliveries.policy.schedule.get(step).copied();
        let next = outcome.next(wait, self.mode() == Mode::Probe, endpoint.on_client_error, process.chance());
        let kept_token =
            matches!(next, Next::Retry(wait) if self.try_park(ended, wait)).then_some(self.message.token);
        let made = Attempted {
            attempt,
            generation,
            step,
            next,
            ended,
            retry_after: outcome.retry_after,
            kept_token,
        };
        Ok(Sent { delivery, made, took })
    }

    async fn exchange(&self, project: &Project, endpoint: &Endpoint, request: Request) -> (Reply, Duration) {
        let (worker, began) = (self.worker, Instant::now());
        let mut sending = pin!(async { (worker.sender.send(request).await, began.elapsed()) });
        if let Ok(ended) = tokio::time::timeout(SLOW, &mut sending).await {
            return ended;
        }
        let (ended, noted) = join(sending, Box::pin(worker.health.request_hangs(project, endpoint))).await;
        worker.process.tolerate("mark an endpoint slow", noted);
        ended
    }

    /// Whether this message can be hidden until the retry, which is cheaper than sending another.
    fn try_park(&self, now: Time, wait: Duration) -> bool {
        self.queue == WorkQueue::Retries
            && self.receives < MOST_RECEIVES
            && wait <= MAX_DELAY
            && self.worker.budget.try_park(now, now + wait)
    }
}
