//! A function's batch of messages, handled concurrently under its deadline.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use tokio::time::Instant;

use crate::endpoint::{ENDPOINT_REQUESTS, PROJECT_REQUESTS};
use crate::engine::Engine;
use crate::id::Incarnation;
use crate::message::Message;
use crate::ports::{Received, Verdict};
use crate::time::{SECOND, Time};
use crate::timing::TABLE_CALL;
use crate::turns::{Caps, Turns};

/// A function has 1,024 file descriptors, and the table needs some.
const CAPS: Caps =
    Caps { first: ENDPOINT_REQUESTS, endpoint: ENDPOINT_REQUESTS, project: PROJECT_REQUESTS, total: 300 };

impl Engine {
    /// The verdicts are in the order of the messages. What is not done by the deadline comes back soon.
    pub async fn dispatch_batch(&self, batch: Vec<Received>, deadline: Time) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Later(SECOND); batch.len()];
        let mut batch: Vec<_> = batch.into_iter().enumerate().collect();
        // The same project must not always be first.
        let first = self.random() as usize % batch.len().max(1);
        batch.rotate_left(first);
        let mut turns = Turns::new(CAPS);
        for (place, received) in batch {
            let endpoint = match &received.message {
                Message::Delivery(task) => task.route.endpoint,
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
                        let dispatched = self.dispatch(received, Some(deadline)).await;
                        (turn, place, began.elapsed(), dispatched)
                    });
                }
                let Some((turn, place, took, dispatched)) = running.next().await else { break };
                turns.finish(turn, took, dispatched.contact);
                verdicts[place] = dispatched.verdict;
            }
        };
        // A function whose clock is wrong must get as far as one reply, which puts the clock right.
        if tokio::time::timeout(deadline.since(self.now()).max(TABLE_CALL), work).await.is_err() {
            tracing::warn!("a batch was cut short by its deadline");
        }
        verdicts
    }
}
