//! `hookspan delivery`, and following a new event's deliveries.

use std::time::Duration;

use hookspan_api::{DeliveryQuery, ProjectClient, Status};
use tokio::time::Instant;

use super::{Listing, Paging, Period, show_with, tell};
use crate::connection::InProject;
use crate::exit::Exit;
use crate::input;
use crate::json::Record;
use crate::output::{self, Column, Span, bold, cell, count, dim, note, say};

const EXAMPLES: &str = "\
Examples:
  hookspan delivery list -p acme --status dead --since 1d
  hookspan delivery get -p acme DELIVERY
  hookspan delivery replay -p acme DELIVERY

To replay a range of dead letters, see `hookspan endpoint replay`.";

/// An attempt's longest timeout, and time to be queued and recorded.
pub const FIRST_OUTCOME: Duration = Duration::from_secs(60);

const DELIVERIES: Listing = Listing {
    columns: &[
        ("ID", "id"),
        ("TYPE", "event_type"),
        ("ENDPOINT", "endpoint_id"),
        ("STATUS", "status"),
        ("TRIES", "attempt_count"),
        ("CODE", "last_status_code"),
        ("CREATED", "created_at"),
    ],
    if_empty: "No deliveries match.",
    is_log: true,
};
const ATTEMPTS: &[Column] = &[
    ("ATTEMPTED", "at"),
    ("CODE", "status_code"),
    ("MS", "duration_ms"),
    ("URL", "url"),
    ("ERROR", "error"),
];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    scope: InProject,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List deliveries, newest first
    List {
        /// Only those with this status
        #[arg(long, ignore_case = true, value_parser = input::one_of(Status::ALL, Status::name))]
        status: Option<Status>,
        /// Only those to this endpoint
        #[arg(long, value_name = "ID", value_parser = input::word)]
        endpoint: Option<String>,
        /// Only those of this event
        #[arg(long, value_name = "ID", value_parser = input::word)]
        event: Option<String>,
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show a delivery with its attempts and the receiver's responses
    Get { id: String },
    /// Send a delivery again. A finished one starts its schedule anew; one still owed is tried now
    Replay { id: String },
}

pub async fn run(Args { action, scope }: Args) -> anyhow::Result<()> {
    let (project, json) = (scope.open().await?, scope.connection.json);
    match action {
        Action::List { status, endpoint, event: event_id, period: Period { since, until }, paging } => {
            let query =
                DeliveryQuery { status, endpoint_id: endpoint, event_id, since, until, ..Default::default() };
            paging.print(project.list_deliveries(query), &DELIVERIES, json).await
        }
        Action::Get { id } => {
            let delivery = project.get_delivery(&id).read_as().await?;
            show_with(&delivery, json, || describe(&delivery))
        }
        Action::Replay { id } => {
            let delivery = project.replay_delivery(&id).read_as().await?;
            tell(&delivery, json, format!("Replaying {id} to {}.", delivery.text("endpoint_id")))
        }
    }
}

fn describe(delivery: &Record) -> anyhow::Result<()> {
    output::details(delivery, &["attempts"]);
    let attempts: Vec<Record> = delivery.get("attempts")?;
    if !attempts.is_empty() {
        say!();
        output::records(ATTEMPTS, &attempts);
    }
    for (number, attempt) in (1..).zip(&attempts).filter(|(_, attempt)| attempt.has("response")) {
        say!();
        say!(bold(format!("RESPONSE TO ATTEMPT {number}")));
        output::block(&attempt.text("response"));
    }
    Ok(())
}

/// `None` for a status that a later server added.
pub fn status_of(delivery: &Record) -> Option<Status> {
    delivery.get("status").ok()
}

/// What the receiver last did, in a few words. Empty before the first attempt.
pub fn last_answer(delivery: &Record) -> String {
    let parts = ["last_status_code", "last_error"].map(|field| delivery.text(field));
    parts.join(" ").trim().to_owned()
}

/// A delivery on one line.
pub fn summary(delivery: &Record) -> Vec<Span> {
    let mut line = vec![
        cell(delivery, "status").padded(11),
        format!("{} → {}  ", delivery.text("event_type"), delivery.text("endpoint_id")).into(),
        dim(delivery.text("id")),
    ];
    if let Ok(attempt @ 1..) = delivery.get::<u32>("attempt_count") {
        line.push(Span::from(format!("  attempt {attempt}: {}", last_answer(delivery))).shortened(120));
    }
    for (label, field) in [("  next ", "next_attempt_at"), ("  reason ", "reason")] {
        if delivery.has(field) {
            line.extend([dim(label), cell(delivery, field)]);
        }
    }
    line
}

/// Reads a delivery until `is_reached` holds for its status, or the time is up. Gives the last reading.
pub async fn watch(
    project: &ProjectClient,
    id: &str,
    deadline: Instant,
    is_reached: impl Fn(Status) -> bool,
) -> anyhow::Result<Record> {
    let mut pause = Duration::from_millis(10);
    loop {
        let reading = project.get_delivery(id).read_as().await?;
        if status_of(&reading).is_none_or(&is_reached) || Instant::now() >= deadline {
            return Ok(reading);
        }
        tokio::time::sleep(pause).await;
        pause = pause.mul_f32(1.5).min(Duration::from_millis(500));
    }
}

/// The ids of the deliveries in a publish's reply.
pub fn ids_of(event: &Record) -> anyhow::Result<Vec<String>> {
    event.get::<Vec<Record>>("deliveries")?.iter().map(|delivery| delivery.get("id")).collect()
}

/// Tells of an event that was just accepted and, with `wait`, how each of its first attempts went.
pub async fn announce(project: &ProjectClient, event: &Record, wait: bool, json: bool) -> anyhow::Result<()> {
    let ids = ids_of(event)?;
    let (id, total) = (event.text("id"), count(ids.len() as u64, "delivery"));
    tell(event, json, format!("Accepted {id} ({}), with {total}.", event.text("type")))?;
    if ids.is_empty() && !json {
        note!(dim(format!("No endpoint takes it. `hookspan event get {id}` says why.")));
    }
    if !wait {
        return Ok(());
    }
    let (deadline, mut failed) = (Instant::now() + FIRST_OUTCOME, 0);
    for id in &ids {
        let delivery = watch(project, id, deadline, |status| status != Status::Pending).await?;
        failed += usize::from(status_of(&delivery) != Some(Status::Succeeded));
        if json { output::json(delivery.json()) } else { output::write_line(&summary(&delivery)) }
    }
    if failed > 0 {
        let failure =
            Exit::Failed.because(format!("{failed} of {total} did not succeed at the first attempt"));
        return Err(failure.hint("`hookspan delivery get DELIVERY` shows the receiver's response").into());
    }
    Ok(())
}
