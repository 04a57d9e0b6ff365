//! A batch from an SQS event source mapping, and its partial batch response.

use hookspan_core::ports::{Received, Verdict};
use hookspan_core::process::Counter;
use hookspan_core::service::IntakeMessage;
use serde::{Deserialize, Serialize};

use super::Function;
use crate::queue::{Envelope, Source};

#[derive(Deserialize)]
pub struct SqsEvent {
    #[serde(rename = "Records")]
    records: Vec<Record>,
}

/// Only what is used, so that no attribute that a producer adds can make a batch unreadable.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Record {
    message_id: String,
    receipt_handle: String,
    body: String,
    attributes: Attributes,
    #[serde(rename = "eventSourceARN")]
    queue_arn: String,
}

#[derive(Deserialize)]
struct Attributes {
    #[serde(rename = "ApproximateReceiveCount")]
    receives: Option<String>,
}

impl Record {
    fn envelope(self, source: Source) -> Envelope {
        Envelope { source, id: self.message_id, receipt: self.receipt_handle, body: self.body }
    }
}

/// Lambda deletes every message of the batch that this does not name.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SqsReply {
    batch_item_failures: Vec<Kept>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Kept {
    item_identifier: String,
}

impl Function {
    /// Hands a batch of the intake queue to `handle`, and carries out its verdicts.
    pub async fn intake_batch(
        &self,
        event: SqsEvent,
        handle: impl AsyncFnOnce(Vec<IntakeMessage>) -> Vec<Verdict>,
    ) -> SqsReply {
        let envelopes: Vec<_> =
            event.records.into_iter().map(|record| record.envelope(Source::Intake)).collect();
        let message =
            |envelope: &Envelope| IntakeMessage { id: envelope.id.clone(), body: envelope.body.clone() };
        let verdicts = handle(envelopes.iter().map(message).collect()).await;
        self.reply(envelopes.into_iter().zip(verdicts).collect()).await
    }

    /// The same for a work queue. A message that cannot be decoded is a fault, and `handle` never sees it.
    pub async fn work_batch(
        &self,
        event: SqsEvent,
        handle: impl AsyncFnOnce(Vec<Received>) -> Vec<Verdict>,
    ) -> SqsReply {
        let (mut envelopes, mut messages, mut verdicts) = (Vec::new(), Vec::new(), Vec::new());
        for mut record in event.records {
            let queue = self.queue.work_queue(&record.queue_arn);
            let receives = record.attributes.receives.take();
            let envelope = record.envelope(Source::Work(queue));
            match envelope.open(queue, receives.as_deref()) {
                Ok(received) => {
                    envelopes.push(envelope);
                    messages.push(received);
                }
                Err(fault) => verdicts.push((envelope, fault)),
            }
        }
        verdicts.extend(envelopes.into_iter().zip(handle(messages).await));
        self.reply(verdicts).await
    }

    async fn reply(&self, verdicts: Vec<(Envelope, Verdict)>) -> SqsReply {
        let faults = verdicts.iter().filter(|(_, verdict)| matches!(verdict, Verdict::Fault(_)));
        self.engine.process.metrics.add(Counter::Faults, faults.count());
        let kept = self.queue.carry_out(&verdicts).await.into_iter();
        SqsReply { batch_item_failures: kept.map(|kept| Kept { item_identifier: kept.id.clone() }).collect() }
    }
}
