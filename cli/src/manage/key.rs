//! `hookspan key`

use hookspan_api::{NewKey, Scope};

use super::{Consent, Listing, Paging, show, tell};
use crate::connection::Connection;
use crate::input;
use crate::output::{note, warn};

const EXAMPLES: &str = "\
Scopes:
  admin    Everything
  publish  Publishing, and nothing else
  read     Reading everything but secrets
  project  One project's endpoints and logs; never publishing or limits

Examples:
  hookspan key create publish --description 'payment watch'
  hookspan key create project --project acme --json | jq -r .key
  hookspan key revoke KEY_ID";

const KEYS: Listing = Listing {
    columns: &[
        ("ID", "id"),
        ("SCOPE", "scope"),
        ("PROJECT", "project"),
        ("CREATED", "created_at"),
        ("DESCRIPTION", "description"),
    ],
    if_empty: "No keys. Make one with `hookspan key create SCOPE`.",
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
    /// Make an API key. It is shown this once
    Create {
        /// What the key may do
        #[arg(ignore_case = true, value_parser = input::one_of(Scope::ALL, Scope::name))]
        scope: Scope,
        /// The project of a project key
        #[arg(short, long, value_name = "ID", value_parser = input::word, required_if_eq("scope", "project"))]
        project: Option<String>,
        /// Who or what holds it
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
    },
    /// List the keys, without their secrets
    List(Paging),
    /// Revoke a key. It stops working within 5 s
    #[command(alias = "delete")]
    Revoke {
        /// The id that `key list` shows, not the key itself
        id: String,
        #[command(flatten)]
        consent: Consent,
    },
    /// Show the id and scope of the key in use
    Whoami,
    /// Add a key to the key ring, and seal every endpoint's secret anew under it. No signing secret changes
    RotateRing,
}

pub async fn run(Args { action, connection }: Args) -> anyhow::Result<()> {
    let (client, json) = (connection.client()?, connection.json);
    match action {
        Action::Create { scope, project, description } => {
            show(&client.create_key(&NewKey { scope, project, description }).read_as().await?, json)?;
            if !json {
                note!(warn("Store the key now: it is not shown again."));
            }
            Ok(())
        }
        Action::List(paging) => paging.print(client.list_keys(Default::default()), &KEYS, json).await,
        Action::Revoke { id, consent } => {
            consent.ask(&format!("Revoke the key {id}?"))?;
            tell(&client.revoke_key(&id).read_as().await?, json, format!("Revoked {id}."))
        }
        Action::Whoami => show(&client.whoami().read_as().await?, json),
        Action::RotateRing => {
            let reply = client.rotate_key_ring().read_as().await?;
            tell(
                &reply,
                json,
                "Rotating the key ring. `hookspan doctor` shows whether secrets are still moving.",
            )
        }
    }
}
