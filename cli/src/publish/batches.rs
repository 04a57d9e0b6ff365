//! Gathers lines into batches that the API takes.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::time::Duration;

use hookspan_api::limits;
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout_at};

use super::lines::{Line, Lines};

/// How long a batch waits for more lines from a slow producer.
const LINGER: Duration = Duration::from_millis(50);
/// What a request holds besides its events.
const EMPTY_BATCH: &str = r#"{"events":[]}"#;

pub struct Batches {
    reading: mpsc::Receiver<io::Result<Vec<Line>>>,
    waiting: VecDeque<Line>,
    /// Why the input ended early, if it did.
    pub error: Option<io::Error>,
}

impl Batches {
    /// Reads on a thread that nobody joins, since a read of standard input cannot be cancelled.
    pub fn new(mut lines: Lines<impl Read + Send + 'static>, from_line: u64) -> Self {
        let (sender, reading) = mpsc::channel(2);
        std::thread::spawn(move || {
            while let Some(mut step) = lines.ready().transpose() {
                let has_failed =
                    step.as_mut().map(|lines| lines.retain(|line| line.number >= from_line)).is_err();
                if sender.blocking_send(step).is_err() || has_failed {
                    return;
                }
            }
        });
        Self { reading, waiting: VecDeque::new(), error: None }
    }

    pub async fn next(&mut self) -> Option<Vec<Line>> {
        while self.waiting.is_empty() {
            self.refill().await?;
        }
        let deadline = Instant::now() + LINGER;
        let (mut batch, mut bytes) = (Vec::new(), EMPTY_BATCH.len());
        while batch.len() < limits::BATCH_EVENTS {
            let Some(line) = self.waiting.front() else {
                match timeout_at(deadline, self.refill()).await {
                    Ok(Some(())) => continue,
                    _ => break,
                }
            };
            bytes += line.event.as_ref().map_or(0, |json| json.get().len() + ",".len());
            if bytes > limits::BATCH_BYTES && !batch.is_empty() {
                break;
            }
            batch.extend(self.waiting.pop_front());
        }
        Some(batch)
    }

    async fn refill(&mut self) -> Option<()> {
        let lines = self.reading.recv().await?.map_err(|error| self.error = Some(error)).ok()?;
        self.waiting.extend(lines);
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::publish::lines::Defaults;

    #[tokio::test]
    async fn batches_keep_both_limits_and_every_line() {
        let line =
            |bytes| format!("{{\"project\":\"a\",\"type\":\"b\",\"payload\":\"{}\"}}\n", "x".repeat(bytes));
        let text = line(1).repeat(250) + &line(limits::PAYLOAD_BYTES - 2).repeat(9);
        let mut batches = Batches::new(Lines::new(io::Cursor::new(text), Defaults::default()), 3);
        let mut numbers = Vec::new();
        while let Some(batch) = batches.next().await {
            let events: Vec<_> = batch.iter().map(|line| line.event.as_deref().unwrap()).collect();
            assert!(events.len() <= limits::BATCH_EVENTS);
            assert!(
                hookspan_model::json::to_string(&hookspan_api::Batch { events }).len() <= limits::BATCH_BYTES
            );
            numbers.extend(batch.iter().map(|line| line.number));
        }
        assert_eq!(numbers, (3..=259).collect::<Vec<_>>());
    }
}
