//! Publishers. No two payloads are alike.

use std::io::Write;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use futures::stream::{FuturesUnordered, TryStreamExt};
use memchr::memmem;
use rand::RngExt;

use crate::client::{Api, Client, Dialect};
use crate::ledger::Ledger;
use crate::target::EVENT_TYPE;

const NUMBER: &str = "{\"n\":\"";
const DIGITS: usize = 10;
/// Enough that one slow answer delays no later publish.
const PACED_CONNECTIONS: u32 = 50;
const PACE: Duration = Duration::from_millis(10);

static NOISE: LazyLock<Vec<u8>> =
    LazyLock::new(|| rand::rng().sample_iter(rand::distr::Alphanumeric).take(4 << 20).collect());

#[derive(Clone, Copy)]
pub struct Shape {
    pub connections: usize,
    pub payload_bytes: usize,
    /// Above 1, the batch route is used.
    pub batch: usize,
    pub idempotency_keys: bool,
    /// Only in batches.
    pub tags: bool,
}

impl Shape {
    pub const SINGLE: Self =
        Self { connections: 64, payload_bytes: 1024, batch: 1, idempotency_keys: false, tags: false };
    pub const BATCHES: Self = Self { connections: 8, batch: 100, ..Self::SINGLE };
}

pub struct Load<'a> {
    pub api: &'a Api,
    pub projects: &'a [String],
    pub ledger: &'a Ledger,
    pub shape: Shape,
}

fn write_payload(body: &mut Vec<u8>, number: usize, bytes: usize) -> std::io::Result<()> {
    let end = body.len() + bytes;
    write!(body, "{NUMBER}{number:0DIGITS$}\",\"noise\":\"")?;
    let (from, length) = (rand::random_range(..NOISE.len() - bytes), end - body.len() - 2);
    body.extend_from_slice(&NOISE[from..from + length]);
    body.write_all(b"\"}")
}

pub fn number_in(body: &[u8]) -> Option<usize> {
    static FINDER: LazyLock<memmem::Finder> = LazyLock::new(|| memmem::Finder::new(NUMBER));
    let start = FINDER.find(body)? + NUMBER.len();
    str::from_utf8(body.get(start..start + DIGITS)?).ok()?.parse().ok()
}

impl Load<'_> {
    /// Publishes as fast as the server answers and the ledger has room, while `more` says so.
    pub async fn flood(&self, more: impl Fn() -> bool) -> anyhow::Result<()> {
        let publisher = async |_| {
            let (mut client, mut body) = (self.api.connect().await?, Vec::new());
            while more() {
                let room = self.ledger.room.acquire_many((self.shape.batch * self.ledger.fan_out) as u32);
                let room = tokio::time::timeout(Duration::from_secs(60), room).await;
                room.context("deliveries have stopped arriving")??.forget();
                self.publish(&mut client, &mut body).await?;
            }
            Ok(())
        };
        (0..self.shape.connections).map(publisher).collect::<FuturesUnordered<_>>().try_collect().await
    }

    pub async fn flood_for(&self, duration: Duration) -> anyhow::Result<()> {
        let end = Instant::now() + duration;
        self.flood(|| Instant::now() < end).await
    }

    /// `events` is rounded up to whole batches.
    pub async fn flood_with(&self, events: usize) -> anyhow::Result<()> {
        let left = std::cell::Cell::new(events);
        self.flood(|| left.replace(left.get().saturating_sub(self.shape.batch)) > 0).await
    }

    /// Publishes 100 events a second while `more` says so.
    pub async fn trickle(&self, more: impl Fn() -> bool) -> anyhow::Result<()> {
        let start = tokio::time::Instant::now() + PACE * 5;
        let publisher = async |place| {
            let (mut client, mut body) = (self.api.connect().await?, Vec::new());
            let mut ticks = tokio::time::interval_at(start + PACE * place, PACE * PACED_CONNECTIONS);
            loop {
                ticks.tick().await;
                if !more() {
                    return Ok(());
                }
                self.publish(&mut client, &mut body).await?;
            }
        };
        (0..PACED_CONNECTIONS).map(publisher).collect::<FuturesUnordered<_>>().try_collect().await
    }

    async fn publish(&self, client: &mut Client, body: &mut Vec<u8>) -> anyhow::Result<()> {
        body.clear();
        let first = self.ledger.publish(self.shape.batch);
        if self.shape.batch > 1 {
            return self.publish_batch(client, body, first).await;
        }
        let project = self.project_of(first);
        let (path, type_field) = match client.dialect {
            Dialect::Hookspan => (format!("/v1/projects/{project}/events"), "type"),
            // Spares Svix from sending the payload back.
            Dialect::Svix => (format!("/api/v1/app/{project}/msg?with_content=false"), "eventType"),
        };
        write!(body, "{{\"{type_field}\":\"{EVENT_TYPE}\",\"payload\":")?;
        write_payload(body, first, self.shape.payload_bytes)?;
        body.push(b'}');
        let key = self.shape.idempotency_keys.then(|| format!("idempotency-key: {project}-{first}\r\n"));
        client.send(("POST", &path), &key.unwrap_or_default(), body, |_| ()).await
    }

    async fn publish_batch(
        &self,
        client: &mut Client,
        body: &mut Vec<u8>,
        first: usize,
    ) -> anyhow::Result<()> {
        for number in first..first + self.shape.batch {
            let before = if number == first { "{\"events\":[" } else { "}," };
            write!(body, "{before}{{\"project\":\"{}\",\"type\":\"{EVENT_TYPE}\",", self.project_of(number))?;
            if self.shape.idempotency_keys {
                write!(body, "\"idempotency_key\":\"key-{number}\",")?;
            }
            if self.shape.tags {
                write!(body, "\"tags\":[\"order-{number}\"],")?;
            }
            body.write_all(b"\"payload\":")?;
            write_payload(body, number, self.shape.payload_bytes)?;
        }
        body.write_all(b"}]}")?;
        let count = |reply: &[u8]| memmem::find_iter(reply, "\"status\":202").count();
        let accepted = client.send(("POST", "/v1/events/batch"), "", body, count).await?;
        ensure!(accepted == self.shape.batch, "only {accepted} events of a batch were accepted");
        Ok(())
    }

    fn project_of(&self, number: usize) -> &str {
        &self.projects[number % self.projects.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_is_json_of_the_size_asked_for_and_holds_its_number() {
        for bytes in [100, 1024, 256 << 10] {
            let mut body = b"[".to_vec();
            write_payload(&mut body, 42, bytes).unwrap();
            assert_eq!((body.len() - 1, number_in(&body)), (bytes, Some(42)));
            assert!(serde_json::from_slice::<serde_json::Value>(&body[1..]).unwrap().is_object());
        }
    }
}
