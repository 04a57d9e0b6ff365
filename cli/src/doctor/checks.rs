//! The checks that only read.

use std::time::{Duration, Instant};

use hookspan_api::{Client, DeploymentStatus, SecretStorage, Stall};
use hookspan_signature::TOLERANCE;
use jiff::{SignedDuration, Timestamp};
use url::Url;

use super::{Finding, Grade};
use crate::connection;
use crate::json::Record;
use crate::output::{count, span_of_time};

const NOTABLE_SKEW: Duration = Duration::from_secs(5);
/// The sweep runs each minute on Lambda and each second in `serve`.
const STALLED_ON_LAMBDA: Duration = Duration::from_secs(180);
const STALLED_IN_ONE_PROCESS: Duration = Duration::from_secs(60);
const BACKLOG: u64 = 10_000;
/// Secrets Manager's price for one secret for a month, in us-east-1.
const CENTS_A_SECRET: u64 = 40;
/// From this saving on, in cents a month, sealing is worth suggesting.
const NOTABLE_SAVING: u64 = 2_000;
const MOST_NAMED: usize = 5;

pub struct Status {
    reply: DeploymentStatus,
    round_trip: Duration,
    /// The server's clock less this machine's.
    skew: SignedDuration,
}

impl Status {
    pub async fn read(client: &Client) -> anyhow::Result<Self> {
        let (asked_at, started) = (Timestamp::now(), Instant::now());
        let reply: DeploymentStatus = client.get_status().read_as::<Record>().await?.parse()?;
        let round_trip = started.elapsed();
        Ok(Self { round_trip, skew: reply.now.duration_since(asked_at + round_trip / 2), reply })
    }

    fn is_on_lambda(&self) -> bool {
        self.reply.hosting == "functions"
    }

    pub fn api(&self, url: &Url) -> Finding {
        let hosting = if self.is_on_lambda() { "on Lambda" } else { "in one process" };
        let took = span_of_time(self.round_trip.max(Duration::from_millis(1)));
        let finding = Finding::ok(
            "api",
            format!("Hookspan {} {hosting} at {url} answered in {took}", self.reply.version),
        );
        if url.scheme() == "http" && !connection::is_loopback(url) {
            finding
                .graded(Grade::Warning, "keys and payloads cross the network in the clear: put TLS before it")
        } else if self.reply.version != env!("CARGO_PKG_VERSION") {
            finding.graded(Grade::Warning, concat!("this command is of version ", env!("CARGO_PKG_VERSION")))
        } else {
            finding
        }
    }

    pub fn clock(&self) -> Finding {
        // The server read its clock at some point of the round trip, so only what is beyond that is certain.
        let apart = self.skew.unsigned_abs().saturating_sub(self.round_trip / 2);
        if apart < NOTABLE_SKEW {
            return Finding::ok("clock", "agrees with this machine's");
        }
        let which_way = if self.skew.is_positive() { "ahead of" } else { "behind" };
        Finding::ok("clock", format!("the server's is {} {which_way} this machine's", span_of_time(apart)))
            .graded(
                if apart < TOLERANCE { Grade::Warning } else { Grade::Failed },
                "receivers refuse a signature that is 5 minutes off: set the wrong clock by NTP",
            )
    }

    pub fn sweep(&self) -> Finding {
        let (limit, advice) = if self.is_on_lambda() {
            (STALLED_ON_LAMBDA, "read the sweep function's log, and check that its schedule is enabled")
        } else {
            (STALLED_IN_ONE_PROCESS, "read the server's log, and check that its disk has room")
        };
        let lag = Duration::from_secs(self.reply.sweep_lag_seconds);
        if lag <= limit {
            return Finding::ok("sweep", format!("is keeping up (lag {})", span_of_time(lag)));
        }
        let detail = format!("is {} behind, so long retries, replays and repairs wait", span_of_time(lag));
        Finding::ok("sweep", detail).graded(Grade::Failed, advice)
    }

    pub fn queue(&self) -> Finding {
        let finding = Finding::ok("queue", format!("holds {}", count(self.reply.queued, "message")));
        if self.reply.queued < BACKLOG {
            return finding;
        }
        finding.graded(Grade::Warning, "if this does not fall, events come faster than they can be sent")
    }

    pub fn stall(&self) -> Option<Finding> {
        let Stall { project, endpoint_id, reason, at } = self.reply.stall.as_ref()?;
        let ago = span_of_time(self.reply.now.duration_since(*at).unsigned_abs());
        let detail = format!("deliveries to {project}/{endpoint_id} could not be sent {ago} ago: {reason}");
        Some(Finding::ok("stall", detail).graded(
            Grade::Failed,
            "the log names each endpoint under \"deliveries are stalled\"; they go out once the cause is mended",
        ))
    }

    pub fn secrets(&self, endpoints: u64) -> Finding {
        let (managed, sealed) = (endpoints * CENTS_A_SECRET, CENTS_A_SECRET);
        let place = match self.reply.secret_storage {
            _ if !self.is_on_lambda() => "sealed under the key file, at no cost. On AWS",
            SecretStorage::SecretsManager => "in Secrets Manager. There",
            SecretStorage::Sealed => "sealed in the table. In Secrets Manager's fees",
        };
        let finding = Finding::ok(
            "secrets",
            format!(
                "{place}, {} would cost {} a month with SecretStorage=secrets-manager and {} with sealed",
                count(endpoints, "endpoint"),
                dollars(managed),
                dollars(sealed)
            ),
        );
        if self.reply.moving_secrets {
            finding.graded(
                Grade::Warning,
                "some are still being moved or sealed anew; deliveries go on meanwhile",
            )
        } else if self.reply.secret_storage == SecretStorage::SecretsManager
            && managed >= sealed + NOTABLE_SAVING
        {
            finding.graded(Grade::Ok, "deploying with SecretStorage=sealed moves them, and no secret changes")
        } else {
            finding
        }
    }
}

fn dollars(cents: u64) -> String {
    format!("${}.{:02}", indicatif::HumanCount(cents / 100), cents % 100)
}

#[derive(Default)]
pub struct Endpoints {
    pub total: u64,
    /// `project/id`, by what ails them.
    ailing: [Vec<String>; AILMENTS.len()],
}

const AILMENTS: [(&str, &str); 3] = [("state", "disabled"), ("health", "failing"), ("health", "slow")];

impl Endpoints {
    pub async fn read(client: &Client) -> anyhow::Result<Self> {
        let mut endpoints = Self::default();
        let mut pages = client.list_all_endpoints(Default::default()).read_as::<Record>();
        while let Some(page) = pages.next().await? {
            for endpoint in page {
                endpoints.total += 1;
                if let Some(ailment) = AILMENTS.iter().position(|&(field, word)| endpoint.text(field) == word)
                {
                    endpoints.ailing[ailment].push(format!(
                        "{}/{}",
                        endpoint.text("project"),
                        endpoint.text("id")
                    ));
                }
            }
        }
        Ok(endpoints)
    }

    pub fn health(&self) -> Finding {
        let ailing = AILMENTS.iter().zip(&self.ailing).filter(|(_, names)| !names.is_empty());
        let parts: Vec<_> = ailing
            .map(|((_, word), names)| {
                let more = if names.len() > MOST_NAMED { ", …" } else { "" };
                format!("{} {word} ({}{more})", names.len(), names[..names.len().min(MOST_NAMED)].join(", "))
            })
            .collect();
        if parts.is_empty() {
            return Finding::ok("endpoints", format!("{} in all, none failing", self.total));
        }
        Finding::ok("endpoints", format!("{} in all; {}", self.total, parts.join("; "))).graded(
            Grade::Warning,
            "`hookspan delivery list -p PROJECT --endpoint ID` shows what each one answers",
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn status() -> Status {
        let json = r#"{"version":"0.1.0","hosting":"functions","secret_storage":"secrets-manager",
            "now":"2027-01-02T00:00:00Z","sweep_lag_seconds":50,"queued":0,"moving_secrets":false}"#;
        Status {
            reply: serde_json::from_str(json).unwrap(),
            round_trip: Duration::ZERO,
            skew: SignedDuration::ZERO,
        }
    }

    #[test]
    fn a_slow_reply_is_not_taken_for_a_wrong_clock() {
        let grade = |skew, round_trip| {
            let (skew, round_trip) = (SignedDuration::from_secs(skew), Duration::from_secs(round_trip));
            Status { skew, round_trip, ..status() }.clock().result
        };
        assert_eq!([grade(10, 20), grade(10, 0), grade(-301, 0)], [Grade::Ok, Grade::Warning, Grade::Failed]);
    }

    #[test]
    fn the_sweep_is_judged_by_how_often_it_runs() {
        let grade = |hosting: &str, sweep_lag_seconds| {
            let reply = DeploymentStatus { hosting: hosting.into(), sweep_lag_seconds, ..status().reply };
            Status { reply, ..status() }.sweep().result
        };
        assert_eq!(grade("functions", 100), Grade::Ok);
        assert_eq!(grade("one_process", 100), Grade::Failed);
        assert_eq!(grade("functions", 181), Grade::Failed);
    }

    #[test]
    fn both_prices_are_stated() {
        let finding = status().secrets(3001);
        assert!(
            finding
                .detail
                .ends_with("$1,200.40 a month with SecretStorage=secrets-manager and $0.40 with sealed")
        );
        assert!(finding.advice.is_some() && status().secrets(3).advice.is_none());
    }
}
