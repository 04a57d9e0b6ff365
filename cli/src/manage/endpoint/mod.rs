//! `hookspan endpoint`

mod options;
mod replay;

use std::time::Duration;

use super::{Consent, Listing, Paging, changes, delivery, show, show_with, tell};
use crate::api::{Client, Fields, InProject, Record, Route};
use crate::input;
use crate::output::{self, cell, dim, note, say};
use options::{CLEARABLE, Options};

const EXAMPLES: &str = "\
Examples:
  hookspan endpoint create -p acme https://acme.example/hooks --id billing --event-types 'payment.*'
  hookspan endpoint test -p acme billing payment.settled
  hookspan endpoint rotate -p acme billing --overlap 2d
  hookspan endpoint replay -p acme billing --since 1d --dry-run
  hookspan endpoint list --health failing        (of every project)";

const COLUMNS: &[output::Column] = &[
    ("PROJECT", "project"),
    ("ID", "id"),
    ("STATE", "state"),
    ("HEALTH", "health"),
    ("TYPES", "event_types"),
    ("URL", "url"),
];
const ENDPOINTS: Listing = Listing {
    columns: COLUMNS,
    if_empty: "No endpoints. Add one with `hookspan endpoint create URL`.",
    is_log: false,
};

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
    /// Add an endpoint, and show its signing secret
    Create {
        /// Where deliveries go
        #[arg(value_parser = input::word)]
        url: String,
        /// An id of your choice
        #[arg(long, value_parser = input::word)]
        id: Option<String>,
        /// A signing secret that the receiver already has, in place of a new one
        #[arg(long)]
        secret: Option<String>,
        #[command(flatten)]
        options: Options,
    },
    /// List a project's endpoints or, if none is named, those of every project
    List {
        /// Only those in this health, of every project
        #[arg(long, ignore_case = true, conflicts_with = "project")]
        #[arg(value_parser = input::one_of(&["healthy", "slow", "failing"]))]
        health: Option<String>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show an endpoint
    Get { id: String },
    /// Change an endpoint. --event-types, --header and --filter each replace all that was there
    Update {
        id: String,
        /// Where deliveries go
        #[arg(long, value_parser = input::word)]
        url: Option<String>,
        #[command(flatten)]
        options: Options,
        /// Go back to the default for this
        #[arg(long, value_name = "FIELD", ignore_case = true, value_parser = input::one_of(CLEARABLE))]
        clear: Vec<String>,
    },
    /// Delete an endpoint, and cancel what it is still owed
    Delete {
        id: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Print the signing secret
    Secret { id: String },
    /// Make a new signing secret. The old one signs too until the overlap ends
    Rotate {
        id: String,
        /// How long the old secret still signs, up to 7d; 0 ends all older secrets now [default: 1d]
        #[arg(long, value_name = "DURATION", value_parser = input::duration)]
        overlap: Option<Duration>,
        /// The new secret, in place of a generated one
        #[arg(long)]
        secret: Option<String>,
    },
    /// Send an event type's example to this endpoint alone, and show how it went
    Test {
        id: String,
        #[arg(value_name = "TYPE", value_parser = input::word)]
        event_type: String,
        /// Return once it is accepted
        #[arg(long)]
        no_wait: bool,
    },
    /// Hold deliveries until the endpoint is resumed
    Pause { id: String },
    /// Make the endpoint active, try it now, and on success send all that waits
    Resume { id: String },
    /// Send a range of dead letters, missed events or all deliveries again
    Replay(replay::Replay),
    /// Follow or cancel replays
    #[command(subcommand, alias = "jobs")]
    Job(replay::Job),
}

pub async fn run(Args { action, scope }: Args) -> anyhow::Result<()> {
    let (client, json) = (scope.connection.client()?, scope.connection.json);
    if let Action::List { health, paging } = &action {
        if health.is_some() {
            let listing = Listing { if_empty: "No endpoints match.", ..ENDPOINTS };
            return paging
                .print(&client, Route::v1("endpoints").with("health", health.as_ref()), &listing, json)
                .await;
        }
        if scope.implied(&client).await?.is_none() {
            return paging.print(&client, Route::v1("endpoints"), &ENDPOINTS, json).await;
        }
    }
    act(action, &client, &Route::project(&scope.id(&client).await?), json).await
}

async fn act(action: Action, client: &Client, project: &Route, json: bool) -> anyhow::Result<()> {
    let endpoints = project.join("endpoints");
    match action {
        Action::Create { url, id, secret, options } => {
            let fields = options.fields()?.set("url", url).maybe("id", id).maybe("secret", secret);
            show(&client.post(&endpoints, &fields).await?, json)
        }
        Action::List { paging, .. } => {
            paging.print(client, endpoints, &Listing { columns: &COLUMNS[1..], ..ENDPOINTS }, json).await
        }
        Action::Get { id } => show(&client.get(&endpoints.join(&id)).await?, json),
        Action::Update { id, url, options, clear } => {
            let fields = changes(options.fields()?.maybe("url", url), &clear)?;
            show(&client.patch(&endpoints.join(&id), &fields).await?, json)
        }
        Action::Delete { id, consent } => {
            consent.ask(&format!("Delete the endpoint {id}, and cancel what it is still owed?"))?;
            tell(&client.delete(&endpoints.join(&id)).await?, json, format!("Deleted the endpoint {id}."))
        }
        Action::Secret { id } => show_secrets(&client.get(&endpoints.join(&id).join("secret")).await?, json),
        Action::Rotate { id, overlap, secret } => {
            let seconds = overlap.map(|overlap| overlap.as_secs());
            let fields = Fields::new().maybe("overlap_seconds", seconds).maybe("secret", secret);
            show_secrets(
                &client.post(&endpoints.join(&id).join("secret").join("rotate"), &fields).await?,
                json,
            )
        }
        Action::Test { id, event_type, no_wait } => {
            let fields = Fields::new().set("type", event_type);
            let event = client.post(&endpoints.join(&id).join("test"), &fields).await?;
            delivery::announce(client, project, &event, !no_wait, json).await
        }
        Action::Pause { id } => {
            let endpoint = client.patch(&endpoints.join(&id), &Fields::new().set("state", "paused")).await?;
            tell(&endpoint, json, format!("Paused {id}. Its deliveries are held until you resume it."))
        }
        Action::Resume { id } => resume(client, &endpoints.join(&id), json).await,
        Action::Replay(replay) => replay.run(client, project, json).await,
        Action::Job(job) => job.run(client, project, json).await,
    }
}

/// The secret is alone on standard output, so that `$(hookspan endpoint secret ID)` works.
fn show_secrets(secrets: &Record, json: bool) -> anyhow::Result<()> {
    show_with(secrets, json, || {
        say!(secrets.get::<String>("secret")?);
        for older in secrets.get::<Vec<Record>>("older")? {
            note!(dim("An older secret signs too, until "), cell(&older, "expires_at"));
        }
        Ok(())
    })
}

async fn resume(client: &Client, route: &Route, json: bool) -> anyhow::Result<()> {
    let state = client.get(route).await?.text("state");
    if state != "active" {
        client.patch(route, &Fields::new().set("state", "active")).await?;
    }
    let endpoint = client.post(&route.join("resume"), &Fields::new()).await?;
    let id = endpoint.text("id");
    tell(&endpoint, json, format!("Resumed {id}. What waits for it is being sent."))?;
    if state == "disabled" && !json {
        note!(dim(format!(
            "It was disabled. `hookspan endpoint replay {id}` sends its dead letters, \
             and with `--include missed` the events since."
        )));
    }
    Ok(())
}
