//! `hookspan event`

use hookspan_api::{EventQuery, FeedQuery};

use super::{Consent, Listing, Paging, Period, show_with, tell};
use crate::connection::InProject;
use crate::input;
use crate::json::Record;
use crate::output::{self, Column, bold, dim, note, say};

const EXAMPLES: &str = "\
Examples:
  hookspan event search -p acme --tag order-1042
  hookspan event search -p acme --type payment.settled --since 2h
  hookspan event get -p acme EVENT --payload > payload.json
  hookspan event erase -p acme EVENT";

const EVENTS: Listing = Listing {
    columns: &[
        ("ID", "id"),
        ("TYPE", "type"),
        ("CREATED", "created_at"),
        ("TAGS", "tags"),
        ("IDEMPOTENCY KEY", "idempotency_key"),
    ],
    if_empty: "No events match.",
    is_log: true,
};
const DELIVERIES: &[Column] = &[("DELIVERY", "id"), ("ENDPOINT", "endpoint_id"), ("STATUS", "status")];
const SKIPPED: &[Column] = &[("NOT SENT TO", "endpoint_id"), ("BECAUSE", "reason")];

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
    /// Find events, newest first
    #[command(visible_alias = "list")]
    Search {
        /// Only this event type
        #[arg(long = "type", value_name = "TYPE", value_parser = input::word)]
        event_type: Option<String>,
        /// Only those with this tag
        #[arg(long)]
        tag: Option<String>,
        /// Only the one published with this key
        #[arg(long, value_name = "KEY")]
        idempotency_key: Option<String>,
        #[command(flatten)]
        period: Period,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show an event, where it went, and why it did not go elsewhere
    Get {
        id: String,
        /// Print only the payload, byte for byte
        #[arg(long)]
        payload: bool,
    },
    /// Read one page of the feed, oldest first, as a receiver that polls does
    Feed {
        /// Go on from where the last call stopped
        #[arg(long, allow_hyphen_values = true)]
        cursor: Option<String>,
        /// At most this many
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<usize>,
    },
    /// Erase an event's payload and stored responses, and cancel what is still owed
    #[command(alias = "delete")]
    Erase {
        id: String,
        #[command(flatten)]
        consent: Consent,
    },
}

pub async fn run(Args { action, scope }: Args) -> anyhow::Result<()> {
    let (project, json) = (scope.open().await?, scope.connection.json);
    match action {
        Action::Search { event_type, tag, idempotency_key, period: Period { since, until }, paging } => {
            let query = EventQuery { event_type, tag, idempotency_key, since, until, ..Default::default() };
            paging.print(project.list_events(query), &EVENTS, json).await
        }
        Action::Get { id, payload: true } => {
            let event: Record = project.get_event(&id).read_as().await?;
            anyhow::ensure!(!event.get::<bool>("erased")?, "this event's payload has been erased");
            output::json_part(event.raw("payload").get());
            Ok(())
        }
        Action::Get { id, payload: false } => {
            let event: Record = project.get_event(&id).read_as().await?;
            show_with(&event, json, || describe(&event))
        }
        Action::Feed { cursor, limit } => {
            let page = project.get_feed(&FeedQuery { since: None, cursor, limit }).read_as().await?;
            show_with(&page, json, || {
                output::records(EVENTS.columns, &page.get::<Vec<Record>>("data")?);
                note!(dim("Go on with --cursor "), page.text("next_cursor"));
                Ok(())
            })
        }
        Action::Erase { id, consent } => {
            consent.ask(&format!("Erase the payload of {id}, and cancel its deliveries?"))?;
            tell(&project.erase_event(&id).read_as().await?, json, format!("Erased {id}."))
        }
    }
}

fn describe(event: &Record) -> anyhow::Result<()> {
    output::details(event, &["payload", "deliveries", "skipped", "erased"]);
    say!();
    say!(bold("PAYLOAD"));
    output::block(if event.get("erased")? { "(erased)" } else { event.raw("payload").get() });
    for (field, columns) in [("deliveries", DELIVERIES), ("skipped", SKIPPED)] {
        if event.has(field) {
            say!();
            output::records(columns, &event.get::<Vec<Record>>(field)?);
        }
    }
    Ok(())
}
