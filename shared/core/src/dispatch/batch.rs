//! A function's batch of messages, handled concurrently under its deadline.

use std::pin::pin;

use futures::StreamExt;
use futures::future::{Either, select};
use futures::stream::FuturesUnordered;
use hookspan_model::id::Incarnation;
use hookspan_model::limits::{ENDPOINT_REQUESTS, PROJECT_REQUESTS};
use hookspan_model::time::{SECOND, Time};
use tokio::time::{Instant, sleep};

use super::Worker;
use crate::flow::{Caps, Turns};
use crate::ports::{Message, Received, Verdict};
use crate::timing::TABLE_CALL;

/// A function has 1,024 file descriptors, and the table needs some.
const CAPS: Caps =
    Caps { first: ENDPOINT_REQUESTS, endpoint: ENDPOINT_REQUESTS, project: PROJECT_REQUESTS, total: 300 };

impl Worker {
    /// The verdicts are in the order of the messages. What is not done by the deadline comes back soon.
    pub async fn handle_batch(&self, batch: Vec<Received>, deadline: Time) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Later(SECOND); batch.len()];
        let mut batch: Vec<_> = batch.into_iter().enumerate().collect();
        // The same project must not always be first.
        let first = self.process.random() as usize % batch.len().max(1);
        batch.rotate_left(first);
        let mut turns = Turns::new(CAPS);
        for (place, received) in batch {
            let endpoint = match &received.message {
                Message::Delivery(message) => message.route.endpoint,
                Message::Wake(_) => Incarnation(0),
            };
            turns.push(received.message.project(), endpoint, (place, received));
        }

        let work = async {
            let mut running = FuturesUnordered::new();
            loop {
                while let Some((turn, (place, received))) = turns.start() {
                    running.push(async move {
                        let began = Instant::now();
                        let dispatched = self.handle(received, Some(deadline)).await;
                        (turn, place, began.elapsed(), dispatched)
                    });
                }
                let Some((turn, place, took, dispatched)) = running.next().await else { break };
                turns.finish(turn, took, dispatched.contact);
                verdicts[place] = dispatched.verdict;
            }
        };
        // A function whose clock is fast seems to have no time left, until a reply puts the clock right.
        let time_up = async {
            sleep(deadline.since(self.process.now()).max(TABLE_CALL)).await;
            sleep(deadline.since(self.process.now())).await;
        };
        if let Either::Right(_) = select(pin!(work), pin!(time_up)).await {
            tracing::warn!("a batch was cut short by its deadline");
        }
        verdicts
    }
}
