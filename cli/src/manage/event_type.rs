//! `hookspan event-type`

use super::{Listing, Paging, show, tell};
use crate::api::{ApiError, Connection, Fields, Route};
use crate::input;

const EXAMPLES: &str = "\
Examples:
  hookspan event-type set payment.settled --description 'The money has arrived' --example @settled.json
  hookspan event-type set payment.refunded --unavailable 'Refunds come in March'
  hookspan event-type set payment.refunded --clear unavailable";

const FIELDS: &[&str] = &["description", "example", "unavailable"];

const EVENT_TYPES: Listing = Listing {
    columns: &[("NAME", "name"), ("DESCRIPTION", "description"), ("UNAVAILABLE", "unavailable")],
    if_empty: "The catalogue is empty. Add to it with `hookspan event-type set NAME`.",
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
    /// Add a type to the catalogue, or change one. What is not given stays as it is
    #[command(visible_aliases = ["create", "update"])]
    Set {
        /// Such as payment.settled
        name: String,
        /// What it means, for those who subscribe
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// The payload that a test sends: JSON, @FILE, or - for standard input
        #[arg(long, value_name = "JSON")]
        example: Option<String>,
        /// Refuse publishing it and subscribing to it, with this reason
        #[arg(long, value_name = "REASON")]
        unavailable: Option<String>,
        /// Remove this
        #[arg(long, value_name = "FIELD", ignore_case = true, value_parser = input::one_of(FIELDS))]
        clear: Vec<String>,
    },
    /// List the catalogue
    List(Paging),
    /// Show a type with its example
    Get { name: String },
    /// Take a type out of the catalogue
    Delete { name: String },
}

pub async fn run(Args { action, connection }: Args) -> anyhow::Result<()> {
    let (client, json) = (connection.client()?, connection.json);
    let catalogue = Route::v1("event-types");
    match action {
        Action::Set { name, description, example, unavailable, clear } => {
            let example = example.map(|example| input::json("example", &example)).transpose()?;
            let mut fields = Fields::new()
                .maybe("description", description)
                .maybe("example", example)
                .maybe("unavailable", unavailable);
            // A PUT replaces the whole type, so what is to stay must be sent again.
            match client.get(&catalogue.join(&name)).await {
                Ok(current) => {
                    for &field in FIELDS {
                        if !fields.contains(field) && !clear.iter().any(|cleared| cleared == field) {
                            fields = fields.set(field, current.raw(field));
                        }
                    }
                }
                Err(error) if ApiError::with_code(&error, "not_found").is_some() => {}
                Err(error) => return Err(error),
            }
            show(&client.put(&catalogue.join(&name), &fields).await?, json)
        }
        Action::List(paging) => paging.print(&client, catalogue, &EVENT_TYPES, json).await,
        Action::Get { name } => show(&client.get(&catalogue.join(&name)).await?, json),
        Action::Delete { name } => tell(
            &client.delete(&catalogue.join(&name)).await?,
            json,
            format!("Deleted the event type {name}."),
        ),
    }
}
