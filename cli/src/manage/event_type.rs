//! `hookspan event-type`

use hookspan_api::{Code, EventTypeFields};

use super::{Listing, Paging, show, tell};
use crate::connection::Connection;
use crate::input;

const EXAMPLES: &str = "\
Examples:
  hookspan event-type set payment.settled --description 'The money has arrived' --example @settled.json
  hookspan event-type set payment.refunded --unavailable 'Refunds come in March'
  hookspan event-type set payment.refunded --clear unavailable";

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
        #[arg(long, value_name = "FIELD", ignore_case = true)]
        clear: Vec<Clearable>,
    },
    /// List the catalogue
    List(Paging),
    /// Show a type with its example
    Get { name: String },
    /// Take a type out of the catalogue
    Delete { name: String },
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Clearable {
    Description,
    Example,
    Unavailable,
}

pub async fn run(Args { action, connection }: Args) -> anyhow::Result<()> {
    let (client, json) = (connection.client()?, connection.json);
    match action {
        Action::Set { name, description, example, unavailable, clear } => {
            let example = example.map(|example| input::json("example", &example)).transpose()?;
            let mut fields = EventTypeFields { description, example, unavailable };
            // A PUT replaces the whole type, so what is to stay must be sent again.
            match client.get_event_type(&name).await {
                Ok(current) => {
                    let keeps = |field| !clear.contains(&field);
                    fields.description =
                        fields.description.or(current.description.filter(|_| keeps(Clearable::Description)));
                    fields.example = fields.example.or(current.example.filter(|_| keeps(Clearable::Example)));
                    fields.unavailable =
                        fields.unavailable.or(current.unavailable.filter(|_| keeps(Clearable::Unavailable)));
                }
                Err(error) if error.code() == Some(Code::NotFound) => {}
                Err(error) => return Err(error.into()),
            }
            show(&client.put_event_type(&name, &fields).read_as().await?, json)
        }
        Action::List(paging) => {
            paging.print(client.list_event_types(Default::default()), &EVENT_TYPES, json).await
        }
        Action::Get { name } => show(&client.get_event_type(&name).read_as().await?, json),
        Action::Delete { name } => tell(
            &client.delete_event_type(&name).read_as().await?,
            json,
            format!("Deleted the event type {name}."),
        ),
    }
}
