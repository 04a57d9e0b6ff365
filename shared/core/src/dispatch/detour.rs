//! What becomes of a message for which no request is made.

use std::ops::ControlFlow;
use std::time::Duration;

use hookspan_model::delivery::{Change, FIRST_TOKEN};
use hookspan_model::time::jitter;
use hookspan_model::{Error, Result};

use super::Dispatch;
use crate::ports::{DeliveryMessage, Message, Outgoing, Verdict, WorkQueue};
use crate::repos::deliveries::Tried;

/// The bounds on how long a stalled delivery waits before it is looked at again.
const SHORTEST_STALL: Duration = Duration::from_secs(5);
const LONGEST_STALL: Duration = Duration::from_mins(4);

pub(super) enum Detour {
    /// The row stays as it is, and the message is deleted or hidden.
    LeaveRow(Verdict),
    /// The row gets this change, and the message is done with.
    ChangeRow(Change<'static>),
    /// Hookspan cannot make the request until the operator acts. A new message brings it back later.
    Stalled,
    /// It would hold up the deliveries queue, which is for quick first attempts.
    MoveToRetries,
    /// The row or the endpoint has changed.
    StartOver,
    Failed(Error),
}

impl From<Error> for Detour {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl Dispatch<'_> {
    /// `Continue` says to start over.
    pub(super) async fn take(&mut self, detour: Detour) -> Result<ControlFlow<Verdict>> {
        match detour {
            Detour::LeaveRow(verdict) => Ok(ControlFlow::Break(verdict)),
            Detour::ChangeRow(change) => self.change_row(change).await,
            Detour::Stalled => {
                // It waits longer as it ages, so that a long stall of a large backlog costs few writes.
                let start = self.row.as_ref().map_or(self.message.event.time(), |row| row.start());
                let wait = (self.now().since(start) / 4).clamp(SHORTEST_STALL, LONGEST_STALL);
                self.change_row(Change::Postpone(jitter(wait, self.worker.process.chance()))).await
            }
            Detour::MoveToRetries => self.move_to_retries().await.map(|()| ControlFlow::Break(Verdict::Done)),
            Detour::StartOver => Ok(ControlFlow::Continue(())),
            Detour::Failed(error) => Err(error),
        }
    }

    async fn change_row(&mut self, change: Change<'_>) -> Result<ControlFlow<Verdict>> {
        let (worker, message) = (self.worker, &self.message);
        let known = match (&self.row, &message.content) {
            (Some(row), _) => row.clone(),
            (None, Some(content)) => self.delivery(&content.event_type, content.kept_until),
            (None, None) => match worker.events.get(message.route.project, message.event).await? {
                Some((event, _)) => self.delivery(&event.facts.event_type, event.kept_until),
                None => return Ok(ControlFlow::Break(Verdict::Done)),
            },
        };
        self.has_claim = false;
        match worker.deliveries.try_apply(&known, change).await? {
            Tried::Lost(current) => {
                self.row = current;
                return Ok(ControlFlow::Continue(()));
            }
            Tried::Stored(edited) => {
                let sent = worker.deliveries.follow_up(vec![Ok(edited)]).await;
                worker.process.tolerate("send a message or a dead letter", sent);
            }
            Tried::Ignored => {}
        }
        Ok(ControlFlow::Break(Verdict::Done))
    }

    async fn move_to_retries(&self) -> Result<()> {
        // A send that fails may still have happened, so the copy must not pass for the publisher's only message.
        let token = match self.message.token {
            FIRST_TOKEN => (self.worker.process.random() as u32).max(FIRST_TOKEN + 1),
            own => own,
        };
        let message = Message::Delivery(DeliveryMessage { token, content: None, ..self.message.clone() });
        Ok(self
            .worker
            .queue
            .send(vec![Outgoing { queue: WorkQueue::Retries, delay: Duration::ZERO, message }])
            .await?)
    }
}
