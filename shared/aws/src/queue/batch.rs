//! `SendMessageBatch`, within its limits and with its partial failures.

use std::collections::HashMap;
use std::time::Duration;

use aws_sdk_sqs::Client;
use aws_sdk_sqs::types::{MessageAttributeValue, SendMessageBatchRequestEntry};
use hookspan_core::ports::{PortError, PortResult};

use crate::error::{failed, refused};

pub const MOST_ENTRIES: usize = 10;
/// For one message, and for a whole batch.
pub const MOST_BYTES: usize = 1 << 20;
/// The waits, in milliseconds, before entries that failed are sent again.
const RESEND_WAITS: [u64; 2] = [50, 200];
const OPERATION: &str = "SendMessageBatch";
const TEXT: &str = "String";

#[derive(Default)]
pub struct Entry {
    pub body: String,
    pub delay: Duration,
    /// The tenant, for fair queuing.
    pub group: Option<String>,
    pub attributes: Vec<(&'static str, String)>,
}

impl Entry {
    /// As SQS counts it.
    pub fn size(&self) -> usize {
        let attributes = self.attributes.iter().map(|(name, value)| name.len() + TEXT.len() + value.len());
        self.body.len() + attributes.sum::<usize>()
    }

    fn request(self, id: usize) -> Result<SendMessageBatchRequestEntry, aws_sdk_sqs::error::BuildError> {
        let mut attributes = HashMap::new();
        for (name, value) in self.attributes {
            let value = MessageAttributeValue::builder().data_type(TEXT).string_value(value).build()?;
            attributes.insert(name.to_owned(), value);
        }
        SendMessageBatchRequestEntry::builder()
            .id(id.to_string())
            .message_body(self.body)
            .set_delay_seconds(Some(super::seconds(self.delay)).filter(|seconds| *seconds > 0))
            .set_message_group_id(self.group)
            .set_message_attributes(Some(attributes).filter(|attributes| !attributes.is_empty()))
            .build()
    }
}

/// Lazy, so that a large fan-out never holds all its encoded payloads at once.
pub fn split(entries: impl Iterator<Item = Entry>) -> impl Iterator<Item = Vec<Entry>> {
    let mut entries = entries.peekable();
    std::iter::from_fn(move || {
        let mut batch = vec![entries.next()?];
        let mut bytes = batch[0].size();
        while let Some(entry) =
            entries.next_if(|entry| batch.len() < MOST_ENTRIES && bytes + entry.size() <= MOST_BYTES)
        {
            bytes += entry.size();
            batch.push(entry);
        }
        Some(batch)
    })
}

/// Entries fail one by one under HTTP 200. Only those are sent again, so none is doubled.
pub async fn send(client: &Client, url: &str, batch: Vec<Entry>) -> PortResult<()> {
    let entries = batch.into_iter().enumerate().map(|(id, entry)| entry.request(id));
    let mut entries = (entries.collect::<Result<Vec<_>, _>>())
        .map_err(|error| PortError::Unavailable(format!("{OPERATION}: {error}")))?;
    let mut waits = RESEND_WAITS.into_iter();
    loop {
        let request = client.send_message_batch().queue_url(url).set_entries(Some(entries.clone()));
        let failures = request.send().await.map_err(|error| failed(OPERATION, &error))?.failed;
        let Some(first) = failures.first() else { return Ok(()) };
        let Some(wait) = waits.next() else { return Err(refused(OPERATION, first.code())) };
        entries.retain(|entry| failures.iter().any(|failure| failure.id() == entry.id()));
        tokio::time::sleep(Duration::from_millis(wait)).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lengths(sizes: &[usize]) -> Vec<usize> {
        let entries = sizes.iter().map(|size| Entry { body: "x".repeat(*size), ..Entry::default() });
        split(entries).map(|batch| batch.len()).collect()
    }

    #[test]
    fn batches_end_at_ten_entries() {
        assert_eq!(lengths(&[]), [0; 0]);
        assert_eq!(lengths(&[1; 10]), [10]);
        assert_eq!(lengths(&[1; 21]), [10, 10, 1]);
    }

    #[test]
    fn batches_end_at_one_mebibyte() {
        assert_eq!(lengths(&[200_000; 10]), [5, 5]);
        assert_eq!(lengths(&[MOST_BYTES - 1, 1, 1]), [2, 1]);
        assert_eq!(lengths(&[1, MOST_BYTES, 1]), [1, 1, 1]);
    }
}
