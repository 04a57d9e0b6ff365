//! `hookspan project`

use super::{Consent, Listing, Paging, changes, show, tell};
use crate::api::{Connection, Fields, Route};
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
        #[arg(value_parser = input::one_of(&["name", "max-endpoints"]))]
        clear: Vec<String>,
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

impl Settings {
    fn fields(self) -> Fields {
        Fields::new().maybe("name", self.name).maybe("max_endpoints", self.max_endpoints)
    }
}

pub async fn run(Args { action, connection }: Args) -> anyhow::Result<()> {
    let (client, json) = (connection.client()?, connection.json);
    match action {
        Action::Create { id, settings } => {
            show(&client.post(&Route::v1("projects"), &settings.fields().set("id", id)).await?, json)
        }
        Action::List(paging) => paging.print(&client, Route::v1("projects"), &PROJECTS, json).await,
        Action::Get { id } => show(&client.get(&Route::project(&id)).await?, json),
        Action::Update { id, settings, clear } => {
            show(&client.patch(&Route::project(&id), &changes(settings.fields(), &clear)?).await?, json)
        }
        Action::Delete { id, consent } => {
            consent.ask(&format!("Delete the project {id}, with its endpoints, events and keys?"))?;
            tell(&client.delete(&Route::project(&id)).await?, json, format!("Deleted the project {id}."))
        }
    }
}
