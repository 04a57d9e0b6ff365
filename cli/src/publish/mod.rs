//! `hookspan publish`

mod batches;
mod bulk;
mod lines;
mod send;

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use hookspan_api::NewEvent;
use jiff::Timestamp;

use crate::connection::InProject;
use crate::exit::{self, Exit};
use crate::input;
use crate::manage::delivery;

const EXAMPLES: &str = r#"Each line of a file is one object. It needs a payload; the flags fill in what else it leaves out:
  {"project":"acme","type":"payment.settled","payload":{"amount":"12.50"},"idempotency_key":"pay-17"}

Examples:
  hookspan publish -p acme payment.settled '{"amount":"12.50"}'
  hookspan publish -p acme payment.settled @payment.json --idempotency-key pay-17 --wait
  hookspan publish --file events.jsonl --key-prefix import-2027-01
  jq -c '{payload: .}' payments.json | hookspan publish -p acme payment.settled --file -"#;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The event type
    #[arg(value_name = "TYPE", value_parser = input::word)]
    event_type: Option<String>,
    /// JSON, @FILE, or - for standard input. Its bytes are delivered as they are
    #[arg(allow_negative_numbers = true, conflicts_with_all = ["file", "key_prefix", "from_line", "concurrency"])]
    payload: Option<String>,
    /// A tag to find the event by; repeat for more
    #[arg(long = "tag", value_name = "TAG")]
    tags: Vec<String>,
    /// Deliver no sooner than this: 10m (from now), 2027-01-02, or 2027-01-02T15:04:05Z
    #[arg(long, value_name = "TIME", value_parser = input::future)]
    deliver_at: Option<Timestamp>,
    /// Publishing again with this key makes no second event [default: a random one, for retries]
    #[arg(short = 'k', long, value_name = "KEY", requires = "payload", help_heading = "One event")]
    idempotency_key: Option<String>,
    /// Show how each first attempt went, and exit 1 unless all succeeded
    #[arg(long, requires = "payload", conflicts_with = "deliver_at", help_heading = "One event")]
    wait: bool,
    #[command(flatten)]
    bulk: bulk::Options,
    #[command(flatten)]
    scope: InProject,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if let (Some(event_type), Some(payload)) = (&args.event_type, &args.payload) {
        return one(&args, event_type, payload).await;
    }
    let is_piped = args.event_type.is_none() && !io::stdin().is_terminal();
    let Some(path) = args.bulk.file.clone().or(is_piped.then(|| PathBuf::from("-"))) else {
        let failure = Exit::Usage.because("there is nothing to publish");
        return Err(failure.hint("give a TYPE and a PAYLOAD, or JSON Lines with --file FILE").into());
    };
    let defaults = lines::Defaults {
        project: args.scope.named(),
        event_type: args.event_type,
        tags: args.tags,
        deliver_at: args.deliver_at,
        key_prefix: args.bulk.key_prefix.clone().unwrap_or_else(random_key),
    };
    let connection = &args.scope.connection;
    bulk::publish(&connection.client()?, &path, defaults, &args.bulk, connection.json).await
}

/// New for each run, so that a retry publishes nothing twice and a second run publishes again.
fn random_key() -> String {
    format!("cli-{:032x}", rand::random::<u128>())
}

/// When no clear answer came, the event may be stored. The user needs its key to try again safely.
fn with_key_to_repeat(error: anyhow::Error, key: &str) -> anyhow::Error {
    if exit::code(&error) != Exit::Unavailable {
        return error;
    }
    let mut advice: Vec<_> = exit::hint(&error).into_iter().collect();
    advice.push(format!("add --idempotency-key {key} to repeat this without publishing twice"));
    Exit::Unavailable.because(format!("{error:#}")).hint(advice.join("; ")).into()
}

async fn one(args: &Args, event_type: &str, payload: &str) -> anyhow::Result<()> {
    let event = NewEvent {
        tags: input::if_any(args.tags.clone()),
        deliver_at: args.deliver_at,
        ..NewEvent::new(event_type, input::json("payload", payload)?)
    };
    let key = args.idempotency_key.clone().unwrap_or_else(random_key);
    let project = args.scope.open().await?;
    let event = match project.publish(&event, Some(&key)).read_as().await {
        Err(error) if args.idempotency_key.is_none() => return Err(with_key_to_repeat(error.into(), &key)),
        result => result?,
    };
    delivery::announce(&project, &event, args.wait, args.scope.connection.json).await
}
