//! Carrying out the verdicts on messages that were received.

use std::time::Duration;

use aws_sdk_sqs::types::ChangeMessageVisibilityBatchRequestEntry;
use futures::future::join_all;
use hookspan_core::ports::{Message, PortError, PortResult, Received, Verdict, WorkQueue};

use super::SqsQueue;
use super::batch::{Entry, MOST_BYTES, MOST_ENTRIES};
use crate::error::{failed, refused};

const REASON_CHARACTERS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Intake,
    Work(WorkQueue),
}

impl Source {
    fn name(self) -> &'static str {
        match self {
            Self::Intake => "intake",
            Self::Work(WorkQueue::Deliveries) => "deliveries",
            Self::Work(WorkQueue::Retries) => "retries",
        }
    }
}

/// A message as SQS hands it over.
pub struct Envelope {
    pub source: Source,
    pub id: String,
    pub receipt: String,
    pub body: String,
}

impl Envelope {
    /// `receives` is the `ApproximateReceiveCount` attribute.
    pub(crate) fn open(&self, queue: WorkQueue, receives: Option<&str>) -> Result<Received, Verdict> {
        let message = Message::decode(&self.body).map_err(|error| Verdict::Fault(error.to_string()))?;
        // Only a first receive is sent without a claim, so a count that is not known must not be 1.
        let receives = receives.and_then(|count| count.parse().ok()).unwrap_or(2);
        Ok(Received { queue, message, receives })
    }

    /// The body is untouched, so that it can be sent back as it came.
    fn fault(&self, reason: &str) -> Entry {
        let allowed =
            |character: &char| !character.is_control() && !matches!(character, '\u{fffe}' | '\u{ffff}');
        let reason: String = reason.chars().filter(allowed).take(REASON_CHARACTERS).collect();
        let attributes =
            vec![("queue", self.source.name().into()), ("message_id", self.id.clone()), ("reason", reason)];
        let mut entry = Entry { body: self.body.clone(), attributes, ..Entry::default() };
        // Attributes count towards a message's size. The log has them too.
        while entry.size() > MOST_BYTES && entry.attributes.pop().is_some() {}
        entry
    }
}

impl SqsQueue {
    /// Takes messages of one queue, and gives those that must not be deleted from it. A call that fails
    /// only leaves its messages to come back when the queue's visibility timeout ends.
    pub(crate) async fn carry_out<'a>(&self, verdicts: &'a [(Envelope, Verdict)]) -> Vec<&'a Envelope> {
        let (mut waits, mut faults) = (Vec::new(), Vec::new());
        for (envelope, verdict) in verdicts {
            match verdict {
                Verdict::Done => {}
                Verdict::Later(wait) => waits.push((envelope, *wait)),
                Verdict::Fault(reason) => faults.push((envelope, reason.as_str())),
            }
        }
        let hiding = join_all(waits.chunks(MOST_ENTRIES).map(|batch| self.hide(batch)));
        let moving = join_all(faults.iter().map(|(envelope, reason)| self.copy_to_faults(envelope, reason)));
        let (hidden, moved) = futures::join!(hiding, moving);

        for error in hidden.iter().chain(&moved).filter_map(|outcome| outcome.as_ref().err()) {
            tracing::error!(%error, "a message is left to its queue's visibility timeout");
        }
        let unmoved = faults.iter().zip(&moved).filter(|(_, moved)| moved.is_err()).map(|(fault, _)| fault.0);
        waits.iter().map(|(envelope, _)| *envelope).chain(unmoved).collect()
    }

    pub(super) async fn copy_to_faults(&self, envelope: &Envelope, reason: &str) -> PortResult<()> {
        let (queue, message_id) = (envelope.source.name(), &envelope.id);
        tracing::error!(queue, message_id, reason, "a message goes to the faults queue");
        super::batch::send(&self.client, &self.urls.faults, vec![envelope.fault(reason)]).await
    }

    pub(super) async fn hide(&self, batch: &[(&Envelope, Duration)]) -> PortResult<()> {
        const OPERATION: &str = "ChangeMessageVisibilityBatch";
        let Some((first, _)) = batch.first() else { return Ok(()) };
        let mut request = self.client.change_message_visibility_batch().queue_url(self.url(first.source));
        for (id, (envelope, wait)) in batch.iter().enumerate() {
            let entry = ChangeMessageVisibilityBatchRequestEntry::builder()
                .id(id.to_string())
                .receipt_handle(&envelope.receipt)
                .visibility_timeout(super::seconds(*wait))
                .build();
            request = request
                .entries(entry.map_err(|error| PortError::Unavailable(format!("{OPERATION}: {error}")))?);
        }
        let reply = request.send().await.map_err(|error| failed(OPERATION, &error))?;
        reply.failed.first().map_or(Ok(()), |failure| Err(refused(OPERATION, failure.code())))
    }
}
