//! `hookspan endpoint`

mod options;
mod replay;

use std::time::Duration;

use hookspan_api::{
    EndpointFields, EndpointQuery, EndpointState, Health, NewEndpoint, ProjectClient, Rotation, TestEvent,
};

use super::{Consent, Listing, Paging, delivery, show, show_with, tell};
use crate::connection::InProject;
use crate::input;
use crate::json::Record;
use crate::output::{self, cell, dim, note, say};
use options::{Clearable, Options};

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
        #[arg(value_parser = input::one_of(Health::ALL, Health::name))]
        health: Option<Health>,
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
        #[arg(long, value_name = "FIELD", ignore_case = true)]
        clear: Vec<Clearable>,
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
        let all = client.list_all_endpoints(EndpointQuery { health: *health, ..Default::default() });
        if health.is_some() {
            return paging.print(all, &Listing { if_empty: "No endpoints match.", ..ENDPOINTS }, json).await;
        }
        if scope.implied(&client).await?.is_none() {
            return paging.print(all, &ENDPOINTS, json).await;
        }
    }
    act(action, &client.project(&scope.id(&client).await?), json).await
}

async fn act(action: Action, project: &ProjectClient, json: bool) -> anyhow::Result<()> {
    match action {
        Action::Create { url, id, secret, options } => {
            let new = NewEndpoint { url, id, secret, ..options.new_endpoint()? };
            show(&project.create_endpoint(&new).read_as().await?, json)
        }
        Action::List { paging, .. } => {
            let listing = Listing { columns: &COLUMNS[1..], ..ENDPOINTS };
            paging.print(project.list_endpoints(Default::default()), &listing, json).await
        }
        Action::Get { id } => show(&project.get_endpoint(&id).read_as().await?, json),
        Action::Update { id, url, options, clear } => {
            show(&project.update_endpoint(&id, &options.changes(url, clear)?).read_as().await?, json)
        }
        Action::Delete { id, consent } => {
            consent.ask(&format!("Delete the endpoint {id}, and cancel what it is still owed?"))?;
            tell(&project.delete_endpoint(&id).read_as().await?, json, format!("Deleted the endpoint {id}."))
        }
        Action::Secret { id } => show_secrets(&project.get_secret(&id).read_as().await?, json),
        Action::Rotate { id, overlap, secret } => {
            let rotation = Rotation { overlap_seconds: overlap.map(input::seconds), secret };
            show_secrets(&project.rotate_secret(&id, &rotation).read_as().await?, json)
        }
        Action::Test { id, event_type, no_wait } => {
            let event = project.send_test(&id, &TestEvent { event_type }).read_as().await?;
            delivery::announce(project, &event, !no_wait, json).await
        }
        Action::Pause { id } => {
            let endpoint = project.update_endpoint(&id, &in_state(EndpointState::Paused)).read_as().await?;
            tell(&endpoint, json, format!("Paused {id}. Its deliveries are held until you resume it."))
        }
        Action::Resume { id } => resume(project, &id, json).await,
        Action::Replay(replay) => replay.run(project, json).await,
        Action::Job(job) => job.run(project, json).await,
    }
}

fn in_state(state: EndpointState) -> EndpointFields {
    EndpointFields { state: Some(state), ..Default::default() }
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

async fn resume(project: &ProjectClient, id: &str, json: bool) -> anyhow::Result<()> {
    let state = project.get_endpoint(id).await?.state;
    if state != EndpointState::Active {
        project.update_endpoint(id, &in_state(EndpointState::Active)).await?;
    }
    let endpoint: Record = project.resume_endpoint(id).read_as().await?;
    let id = endpoint.text("id");
    tell(&endpoint, json, format!("Resumed {id}. What waits for it is being sent."))?;
    if state == EndpointState::Disabled && !json {
        note!(dim(format!(
            "It was disabled. `hookspan endpoint replay {id}` sends its dead letters, \
             and with `--include missed` the events since."
        )));
    }
    Ok(())
}
