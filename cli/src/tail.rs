//! `hookspan tail`: follows a project's deliveries.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use hookspan_api::{Code, DeliveryQuery, Pages, ProjectClient, Status};
use jiff::Timestamp;

use crate::connection::InProject;
use crate::exit::{self, Exit};
use crate::json::Record;
use crate::manage::delivery::{status_of, summary};
use crate::output::{self, Span, clock, dim, note, warn};
use crate::{input, interrupt};

const EXAMPLES: &str = "\
Examples:
  hookspan tail -p acme
  hookspan tail -p acme --endpoint billing --status retrying,dead
  hookspan tail -p acme --json | jq -r 'select(.status == \"dead\") | .id'";

const POLL: Duration = Duration::from_millis(500);
/// An event may become readable this long after its `created_at`, so each poll looks back as far.
const LATE: Duration = Duration::from_secs(10);
/// Bounds on what one `tail` asks of the API at each poll, and on what it remembers.
const MOST_LISTED: usize = 1000;
const MOST_CHECKED: usize = 10;
const MOST_FOLLOWED: usize = 10_000;
/// An owed delivery that is not due may still be resumed, replayed or cancelled.
const RECHECK: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only deliveries to this endpoint
    #[arg(long, value_name = "ID", value_parser = input::word)]
    endpoint: Option<String>,
    /// Only changes to these statuses, parted by commas
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = input::one_of(Status::ALL, Status::name))]
    status: Vec<Status>,
    /// Start with this many of the latest deliveries
    #[arg(short = 'n', long, value_name = "N", default_value_t = 10)]
    last: u8,
    #[command(flatten)]
    scope: InProject,
}

struct Seen {
    status: Option<Status>,
    attempts: u32,
    created_at: Timestamp,
    next_attempt_at: Option<Timestamp>,
    at: Instant,
}

impl Seen {
    fn is_owed(&self) -> bool {
        matches!(self.status, Some(Status::Pending | Status::Retrying | Status::Held))
    }
}

struct Tail<'a> {
    args: &'a Args,
    project: ProjectClient,
    seen: HashMap<String, Seen>,
    /// A time that the server's clock had passed at that instant. This machine's own clock may be wrong.
    passed: (Timestamp, Instant),
    /// Where the next poll starts.
    since: Timestamp,
    is_behind: bool,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let mut tail = Tail {
        args: &args,
        project: args.scope.open().await?,
        seen: HashMap::new(),
        passed: (Timestamp::UNIX_EPOCH + LATE, Instant::now()),
        since: Timestamp::UNIX_EPOCH,
        is_behind: false,
    };
    tail.start().await?;
    let interrupted = interrupt::requested()?;
    note!(dim("Following deliveries. Ctrl-C stops."));
    tokio::select! {
        result = tail.follow() => result,
        () = interrupted => Ok(()),
    }
}

impl Tail<'_> {
    fn list(&self, status: Option<Status>, since: Option<Timestamp>) -> Pages<Record> {
        let query =
            DeliveryQuery { endpoint_id: self.args.endpoint.clone(), status, since, ..Default::default() };
        self.project.list_deliveries(query).at_most(MOST_LISTED).read_as()
    }

    /// Learns what is there already, and prints the latest of it.
    async fn start(&mut self) -> anyhow::Result<()> {
        let last = usize::from(self.args.last);
        let mut pages = self.list(None, None).at_most(last.max(1));
        let latest = pages.rest().await?;
        for (age, delivery) in latest.iter().enumerate().rev() {
            self.remember(delivery)?;
            if age < last {
                self.print(
                    delivery,
                    dim(delivery.get::<Timestamp>("created_at")?.strftime("%H:%M:%S  ").to_string()),
                );
            }
        }
        self.since = self.passed.0 - LATE;
        let Some(oldest) = latest.last().filter(|_| pages.has_more()).map(|delivery| delivery.text("id"))
        else {
            return Ok(());
        };
        let owed = [Status::Retrying, Status::Held].map(|status| self.list(Some(status), None));
        for mut list in owed.into_iter().chain([self.list(None, Some(self.since))]) {
            // Ids sort by time. One that is newer came just now, and is left for the first poll to print.
            for delivery in list.rest().await? {
                if delivery.text("id") < oldest {
                    self.remember(&delivery)?;
                }
            }
        }
        Ok(())
    }

    async fn follow(&mut self) -> anyhow::Result<()> {
        let mut is_cut_off = false;
        while !output::is_closed() {
            tokio::time::sleep(POLL).await;
            match self.poll().await {
                Ok(()) if std::mem::take(&mut is_cut_off) => note!(dim("Connected again.")),
                Ok(()) => {}
                Err(error) if exit::code(&error) != Exit::Unavailable => return Err(error),
                Err(_) if is_cut_off => {}
                Err(error) => {
                    is_cut_off = true;
                    note!(warn(format!("{error:#}; still trying")));
                }
            }
        }
        Ok(())
    }

    async fn poll(&mut self) -> anyhow::Result<()> {
        let started = Instant::now();
        let now = self.passed.0 + self.passed.1.elapsed();
        let mut pages = self.list(None, Some(self.since));
        let recent = pages.rest().await?;
        let oldest_is_new =
            recent.last().is_some_and(|delivery| !self.seen.contains_key(&delivery.text("id")));
        if pages.has_more() && oldest_is_new && !std::mem::replace(&mut self.is_behind, true) {
            note!(warn("Deliveries come too fast to show them all. `hookspan delivery list` has every one."));
        }
        for delivery in recent.iter().rev() {
            self.notice(delivery)?;
        }
        self.since = self.since.max(now - LATE);
        self.check_owed(started).await?;

        let has_room = self.seen.len() <= MOST_FOLLOWED;
        // With a margin, since the server rounds `since` down.
        self.seen.retain(|_, seen| seen.created_at + POLL >= self.since || (seen.is_owed() && has_room));
        Ok(())
    }

    /// Reads, one by one, owed deliveries that the list no longer covers.
    async fn check_owed(&mut self, listed_at: Instant) -> anyhow::Result<()> {
        let now = Timestamp::now();
        let is_due = |seen: &Seen| seen.next_attempt_at.is_some_and(|time| time <= now);
        let owed = self.seen.iter().filter(|(_, seen)| seen.is_owed() && seen.at < listed_at);
        let mut owed: Vec<_> = owed
            .filter(|(_, seen)| is_due(seen) || seen.at.elapsed() > RECHECK)
            .map(|(id, seen)| (!is_due(seen), seen.at, id.clone()))
            .collect();
        owed.sort_unstable();
        for (_, _, id) in owed.into_iter().take(MOST_CHECKED) {
            match self.project.get_delivery(&id).read_as().await {
                Ok(delivery) => self.notice(&delivery)?,
                Err(error) if error.code() == Some(Code::NotFound) => drop(self.seen.remove(&id)),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    fn notice(&mut self, delivery: &Record) -> anyhow::Result<()> {
        if self.remember(delivery)? {
            self.print(delivery, clock());
        }
        Ok(())
    }

    /// Whether this reading is news.
    fn remember(&mut self, delivery: &Record) -> anyhow::Result<bool> {
        let seen = Seen {
            status: status_of(delivery),
            attempts: delivery.get("attempt_count")?,
            created_at: delivery.get("created_at")?,
            next_attempt_at: delivery.get("next_attempt_at")?,
            at: Instant::now(),
        };
        if seen.created_at > self.passed.0 + self.passed.1.elapsed() {
            self.passed = (seen.created_at, seen.at);
        }
        let id = delivery.get("id")?;
        let is_same =
            self.seen.get(&id).is_some_and(|was| was.status == seen.status && was.attempts == seen.attempts);
        self.seen.insert(id, seen);
        Ok(!is_same)
    }

    fn print(&self, delivery: &Record, time: Span) {
        let wanted = &self.args.status;
        if !wanted.is_empty() && !status_of(delivery).is_some_and(|status| wanted.contains(&status)) {
            return;
        }
        if self.args.scope.connection.json {
            output::json(delivery.json());
        } else {
            output::write_line(&[vec![time], summary(delivery)].concat());
        }
    }
}
