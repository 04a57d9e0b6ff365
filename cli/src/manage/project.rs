//! `hookspan project`

use hookspan_api::{NewProject, ProjectFields};

use super::{Consent, Listing, Paging, clear_field, require_change, show, tell};
use crate::connection::Connection;
use crate::input;

const EXAMPLES: &str = "\
Examples:
  hookspan project create acme --name 'Acme Ltd'
  hookspan project update acme --max-endpoints 200
  hookspan project list --json | jq -r '.[].id'";

const PROJECTS: Listing = Listing {
    columns: &[("ID", "id"), ("NAME", "name"), ("MAX ENDPOINTS", "max_endpoints"), ("CREATED", "created_at")],
    if_empty: "No projects. Make one with `hookspan project create ID`.",
    is_log: false,
};

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: Connection,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a project
    Create {
        /// An id of your choice, such as your own id for this customer
        #[arg(value_parser = input::word)]
        id: String,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the projects
    List(Paging),
    /// Show a project
    Get { id: String },
    /// Change a project
    Update {
        id: String,
        #[command(flatten)]
        settings: Settings,
        /// Go back to the default for this
        #[arg(long, value_name = "FIELD", ignore_case = true)]
        clear: Vec<Clearable>,
    },
    /// Delete a project with its endpoints, events and keys
    Delete {
        id: String,
        #[command(flatten)]
        consent: Consent,
    },
}

#[derive(clap::Args)]
struct Settings {
    /// A name for people
    #[arg(long)]
    name: Option<String>,
    /// How many endpoints it may hold, in place of the deployment's limit
    #[arg(long, value_name = "N")]
    max_endpoints: Option<u32>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Clearable {
    Name,
    MaxEndpoints,
}

pub async fn run(Args { action, connection }: Args) -> anyhow::Result<()> {
    let (client, json) = (connection.client()?, connection.json);
    match action {
        Action::Create { id, settings: Settings { name, max_endpoints } } => {
            let new = NewProject { id: Some(id), name, max_endpoints };
            show(&client.create_project(&new).read_as().await?, json)
        }
        Action::List(paging) => paging.print(client.list_projects(Default::default()), &PROJECTS, json).await,
        Action::Get { id } => show(&client.project(&id).get().read_as().await?, json),
        Action::Update { id, settings: Settings { name, max_endpoints }, clear } => {
            let mut fields = ProjectFields { name: name.map(Some), max_endpoints: max_endpoints.map(Some) };
            for flag in clear {
                match flag {
                    Clearable::Name => clear_field(&mut fields.name, flag)?,
                    Clearable::MaxEndpoints => clear_field(&mut fields.max_endpoints, flag)?,
                }
            }
            require_change(&fields)?;
            show(&client.project(&id).update(&fields).read_as().await?, json)
        }
        Action::Delete { id, consent } => {
            consent.ask(&format!("Delete the project {id}, with its endpoints, events and keys?"))?;
            tell(&client.project(&id).delete().read_as().await?, json, format!("Deleted the project {id}."))
        }
    }
}
