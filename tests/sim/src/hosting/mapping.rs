//! Lambda's event source mappings, set as the template sets them.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use hookspan_core::ports::Verdict;
use hookspan_core::service::IntakeMessage;
use hookspan_model::time::SECOND;

use super::Deployment;
use crate::backend::{QueueName, Receipt, Role};
use crate::fault::Fault;
use crate::ledger::Check;

const FIRST_INVOCATIONS: usize = 5;
/// A mapping adds 300 invocations a minute.
const GROWS_EVERY: Duration = Duration::from_millis(200);
const MOST_RECEIVES: u32 = 200;

struct Mapping {
    batch: usize,
    window_seconds: u32,
    visibility_seconds: u32,
}

fn mapping(queue_name: QueueName) -> Mapping {
    let (batch, window_seconds, visibility_seconds) = match queue_name {
        QueueName::Deliveries => (10, 0, 360),
        QueueName::Retries => (100, 1, 361),
        QueueName::Intake => (10, 0, 180),
    };
    Mapping { batch, window_seconds, visibility_seconds }
}

impl Deployment {
    pub(super) async fn map(self: Rc<Self>, queue_name: QueueName) {
        let (world, mapping) = (&self.world, mapping(queue_name));
        let (queues, cap) = (&world.queues, world.plan.concurrency[queue_name as usize]);
        let least = if world.plan.scaled_up && queue_name == QueueName::Deliveries {
            cap
        } else {
            FIRST_INVOCATIONS.min(cap)
        };
        let (running, mut allowed, mut grown_at) = (Rc::new(Cell::new(0)), least, world.now());
        let mut gathered_by = None;
        loop {
            world.wait_out_a_stop().await;
            let now = world.now();
            let (ready, next_visible) = {
                let queue = queues.at(queue_name, now);
                (if queue.can_receive() { queue.ready() } else { 0 }, queue.next_visible())
            };
            if ready == 0 {
                // How fast a mapping scales down is not documented, so here it does so at once.
                (allowed, gathered_by) = (running.get().max(least), None);
                world.wait(queues.changed(queue_name), next_visible).await;
                continue;
            }
            let by = *gathered_by.get_or_insert(now + mapping.window_seconds * SECOND);
            if ready < mapping.batch && now < by {
                world
                    .wait(queues.changed(queue_name), Some(next_visible.map_or(by, |next| next.min(by))))
                    .await;
                continue;
            }
            if running.get() >= allowed {
                if allowed == cap || now < grown_at + GROWS_EVERY {
                    world
                        .wait(queues.changed(queue_name), (allowed < cap).then(|| grown_at + GROWS_EVERY))
                        .await;
                    continue;
                }
                (allowed, grown_at) = (allowed + 1, now);
            }
            gathered_by = None;
            let batch = queues.receive(queue_name, mapping.batch, mapping.visibility_seconds * SECOND, now);
            if batch.iter().any(|receipt| receipt.receives > MOST_RECEIVES) {
                world.fail(
                    Check::NoFaults,
                    "a message was received so often that it went to the faults queue",
                );
            }
            running.set(running.get() + 1);
            let running = running.clone();
            self.spawn(|deployment| async move {
                deployment.handle(queue_name, batch).await;
                running.set(running.get() - 1);
                deployment.world.queues.changed(queue_name).notify_one();
            });
        }
    }

    /// A batch that gets no verdicts comes back when its visibility timeout ends.
    async fn handle(&self, queue_name: QueueName, batch: Vec<Receipt>) {
        tokio::time::sleep(self.world.millis(5, 20)).await;
        if self.world.strikes(Fault::NotInvoked) {
            return;
        }
        let verdicts = if queue_name == QueueName::Intake {
            let message = |receipt: &Receipt| IntakeMessage {
                id: format!("message-{}", receipt.id),
                body: receipt.body.to_string(),
            };
            let messages = batch.iter().map(message).collect();
            self.invoke(Role::Intake, async |engine, _| engine.publishing.intake(messages).await).await
        } else {
            let Some(messages) = batch.iter().map(|receipt| self.open(receipt)).collect() else { return };
            self.invoke(Role::Dispatch, async |engine, deadline| {
                engine.worker.handle_batch(messages, deadline).await
            })
            .await
        };
        for (receipt, verdict) in batch.iter().zip(verdicts.into_iter().flatten()) {
            if queue_name == QueueName::Intake && verdict == Verdict::Done {
                self.note_intake(receipt).await;
            }
            self.settle(receipt, verdict);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::hosting::functions::timeout_seconds;
    use crate::plan::{CONCURRENCY_10, CONCURRENCY_100, CONCURRENCY_1000, SWEEPS_1000};

    const TEMPLATE: &str = include_str!("../../../../infra/template.yaml");

    /// The first value of a property after a line of the template.
    fn property(after: &str, name: &str) -> Option<u32> {
        let indent = after.len() - after.trim_start().len();
        let lines = TEMPLATE.lines().skip_while(|line| *line != after).skip(1);
        let mut inside = lines.take_while(|line| line.len() - line.trim_start().len() > indent);
        inside.find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": ")?.parse().ok())
    }

    #[test]
    fn the_model_has_the_templates_figures() {
        for queue_name in [QueueName::Deliveries, QueueName::Retries, QueueName::Intake] {
            let (model, event) = (mapping(queue_name), format!("        {queue_name:?}:"));
            assert_eq!(property(&event, "BatchSize"), Some(model.batch as u32), "{queue_name:?}");
            assert_eq!(property(&event, "MaximumBatchingWindowInSeconds").unwrap_or(0), model.window_seconds);
            assert_eq!(
                property(&format!("  {queue_name:?}Queue:"), "VisibilityTimeout"),
                Some(model.visibility_seconds)
            );
        }
        for role in [Role::Ingest, Role::Api, Role::Intake, Role::Dispatch, Role::Sweep] {
            let own = property(&format!("  {role:?}Function:"), "Timeout");
            assert_eq!(own.or(property("Globals:", "Timeout")), Some(timeout_seconds(role)), "{role:?}");
        }
        for (name, [deliveries, retries, intake]) in
            [(10, CONCURRENCY_10), (100, CONCURRENCY_100), (1000, CONCURRENCY_1000)]
        {
            let caps =
                format!(r#""{name}": {{Deliveries: {deliveries}, Retries: {retries}, Intake: {intake}}}"#);
            assert!(TEMPLATE.contains(&caps), "{caps}");
        }
        assert_eq!(TEMPLATE.matches(&format!(r#""of":{SWEEPS_1000}}}"#)).count(), SWEEPS_1000);
        assert_eq!(TEMPLATE.matches(&format!("maxReceiveCount: {MOST_RECEIVES}}}")).count(), 3);
    }
}
