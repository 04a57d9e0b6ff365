//! The queues, on SQS.

mod batch;
mod inbox;
mod settle;

use std::time::Duration;

use async_trait::async_trait;
use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::QueueAttributeName::ApproximateNumberOfMessages;
use futures::{StreamExt, stream};
use hookspan_core::ports::{DeadLetter, Outgoing, PortError, PortResult, Queue, WorkQueue};
use hookspan_model::limits::MAX_DELAY;

use self::batch::Entry;
pub(crate) use self::settle::{Envelope, Source};
use crate::connection::{Connection, Lazy, Lookup, required};
use crate::error::{StartError, failed};

/// Batches on their way to one queue at a time. Each may hold 1 MiB, in several copies.
const CONCURRENT_BATCHES: usize = 12;

#[derive(Clone, Debug)]
pub struct QueueUrls {
    pub intake: String,
    pub deliveries: String,
    pub retries: String,
    pub dead_letters: String,
    pub faults: String,
}

impl QueueUrls {
    pub(crate) fn read(lookup: Lookup<'_>) -> Result<Self, StartError> {
        Ok(Self {
            intake: required(lookup, "HOOKSPAN_INTAKE_QUEUE")?,
            deliveries: required(lookup, "HOOKSPAN_DELIVERIES_QUEUE")?,
            retries: required(lookup, "HOOKSPAN_RETRIES_QUEUE")?,
            dead_letters: required(lookup, "HOOKSPAN_DEAD_LETTER_QUEUE")?,
            faults: required(lookup, "HOOKSPAN_FAULTS_QUEUE")?,
        })
    }
}

pub struct SqsQueue {
    client: Lazy<Client>,
    urls: QueueUrls,
}

impl SqsQueue {
    pub fn new(connection: &Connection, urls: QueueUrls) -> Self {
        Self { client: connection.lazily(Client::new), urls }
    }

    fn url(&self, source: Source) -> &str {
        match source {
            Source::Intake => &self.urls.intake,
            Source::Work(WorkQueue::Deliveries) => &self.urls.deliveries,
            Source::Work(WorkQueue::Retries) => &self.urls.retries,
        }
    }

    /// The work queue that has this ARN. A queue's ARN and its URL both end in its name.
    pub(crate) fn work_queue(&self, arn: &str) -> WorkQueue {
        let is_retries = arn.rsplit(':').next() == self.urls.retries.rsplit('/').next();
        if is_retries { WorkQueue::Retries } else { WorkQueue::Deliveries }
    }

    /// After a failure, starts no more batches but lets those under way finish.
    async fn send_entries(&self, url: &str, entries: impl Iterator<Item = Entry>) -> PortResult<()> {
        let mut batches = batch::split(entries);
        let mut under_way = stream::FuturesUnordered::new();
        let mut outcome = Ok(());
        loop {
            let room = if outcome.is_ok() { CONCURRENT_BATCHES - under_way.len() } else { 0 };
            for batch in batches.by_ref().take(room) {
                under_way.push(batch::send(&self.client, url, batch));
            }
            let Some(sent) = under_way.next().await else { return outcome };
            outcome = outcome.and(sent);
        }
    }

    async fn depth(&self, url: &str) -> PortResult<u64> {
        const OPERATION: &str = "GetQueueAttributes";
        let request = self.client.get_queue_attributes().queue_url(url);
        let reply = request.attribute_names(ApproximateNumberOfMessages).send().await;
        let attributes = reply.map_err(|error| failed(OPERATION, &error))?.attributes.unwrap_or_default();
        let depth = attributes.get(&ApproximateNumberOfMessages).and_then(|depth| depth.parse().ok());
        depth.ok_or_else(|| PortError::Unavailable(format!("{OPERATION}: the reply holds no count")))
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, messages: Vec<Outgoing>) -> PortResult<()> {
        let (first, again): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|outgoing| outgoing.queue == WorkQueue::Deliveries);
        let (first, again) = futures::join!(
            self.send_entries(&self.urls.deliveries, first.into_iter().map(work_entry)),
            self.send_entries(&self.urls.retries, again.into_iter().map(work_entry)),
        );
        first.and(again)
    }

    async fn send_dead_letters(&self, letters: Vec<DeadLetter>) -> PortResult<()> {
        self.send_entries(&self.urls.dead_letters, letters.into_iter().map(dead_letter_entry)).await
    }

    async fn waiting(&self) -> PortResult<u64> {
        let depths = futures::try_join!(self.depth(&self.urls.deliveries), self.depth(&self.urls.retries))?;
        Ok(depths.0 + depths.1)
    }
}

fn work_entry(Outgoing { delay, message, .. }: Outgoing) -> Entry {
    Entry { body: message.encode(), delay, group: Some(message.project().to_string()), ..Entry::default() }
}

/// SQS refuses two characters that JSON allows, and a receiver can get them into `last_error`.
fn dead_letter_entry(letter: DeadLetter) -> Entry {
    let body = letter.encode().replace('\u{fffe}', r"\ufffe").replace('\u{ffff}', r"\uffff");
    Entry { body, ..Entry::default() }
}

/// Rounded up, so that nothing comes early. SQS refuses too long a wait; it does not shorten it.
fn seconds(wait: Duration) -> i32 {
    wait.min(MAX_DELAY).as_secs_f64().ceil() as i32
}
