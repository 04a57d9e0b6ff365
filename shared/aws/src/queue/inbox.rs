//! Receiving without Lambda. It settles messages by the same calls as the functions do.

use async_trait::async_trait;
use aws_sdk_sqs::types::MessageSystemAttributeName::ApproximateReceiveCount;
use hookspan_core::ports::{Dispatched, Inbox, PortResult, Received, Verdict, WorkQueue};

use super::batch::MOST_ENTRIES;
use super::{Envelope, Source, SqsQueue};
use crate::error::failed;

impl SqsQueue {
    async fn poll(&self, queue: WorkQueue) -> PortResult<Vec<(Envelope, Received)>> {
        let source = Source::Work(queue);
        let request = (self.client.receive_message().queue_url(self.url(source)))
            .max_number_of_messages(MOST_ENTRIES as i32)
            .message_system_attribute_names(ApproximateReceiveCount)
            // A longer poll would outlast the connection's timeouts.
            .wait_time_seconds(1);
        let reply = request.send().await.map_err(|error| failed("ReceiveMessage", &error))?;

        let mut opened = Vec::new();
        for message in reply.messages.unwrap_or_default() {
            let receives = message.attributes.unwrap_or_default().remove(&ApproximateReceiveCount);
            let envelope = Envelope {
                source,
                id: message.message_id.unwrap_or_default(),
                receipt: message.receipt_handle.unwrap_or_default(),
                body: message.body.unwrap_or_default(),
            };
            match envelope.open(queue, receives.as_deref()) {
                Ok(received) => opened.push((envelope, received)),
                Err(verdict) => self.settle_one(&envelope, verdict).await?,
            }
        }
        Ok(opened)
    }

    async fn settle_one(&self, envelope: &Envelope, verdict: Verdict) -> PortResult<()> {
        match verdict {
            Verdict::Later(wait) => return self.hide(&[(envelope, wait)]).await,
            Verdict::Fault(reason) => self.copy_to_faults(envelope, &reason).await?,
            Verdict::Done => {}
        }
        let request = self.client.delete_message().queue_url(self.url(envelope.source));
        let deleted = request.receipt_handle(&envelope.receipt).send().await;
        deleted.map(drop).map_err(|error| failed("DeleteMessage", &error))
    }
}

#[async_trait]
impl Inbox for SqsQueue {
    type Receipt = Envelope;

    async fn receive(&self) -> PortResult<Vec<(Envelope, Received)>> {
        loop {
            // Both polls run to their end: one that was dropped could hide messages that nobody got.
            let (first, again) =
                futures::join!(self.poll(WorkQueue::Deliveries), self.poll(WorkQueue::Retries));
            let received: Vec<_> = first?.into_iter().chain(again?).collect();
            if !received.is_empty() {
                return Ok(received);
            }
        }
    }

    async fn settle(&self, envelope: Envelope, dispatched: Dispatched) -> PortResult<()> {
        self.settle_one(&envelope, dispatched.verdict).await
    }
}
