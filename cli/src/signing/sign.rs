//! `hookspan sign`

use std::path::PathBuf;

use hookspan_signature::{ID_HEADER, Signer, TIMESTAMP_HEADER, sign};

use super::Secrets;
use crate::exit::Exit;
use crate::input;
use crate::json::Fields;
use crate::output::{self, dim, note, say};

const EXAMPLES: &str = "\
Examples:
  hookspan sign --secret whsec_… body.json > headers.txt
  curl -H @headers.txt --json @body.json http://localhost:3000/hooks
  printf '{}' | hookspan sign --scheme timestamp-body --timestamp 1798848000";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The body, which is signed byte for byte; - is standard input
    #[arg(default_value = "-")]
    body: PathBuf,
    #[command(flatten)]
    secrets: Secrets,
    /// The delivery id [default: a random one]
    #[arg(long, value_parser = delivery_id)]
    id: Option<String>,
    /// Unix seconds, or a time like 2027-01-02T00:00:00Z [default: now]
    #[arg(long, value_name = "TIME", value_parser = input::unix_seconds)]
    timestamp: Option<u64>,
    /// Print the headers as a JSON object
    #[arg(long)]
    json: bool,
}

fn delivery_id(text: &str) -> Result<String, &'static str> {
    let id = input::trim(text);
    let is_plain = id.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'.');
    (is_plain && (1..=255).contains(&id.len()))
        .then(|| id.to_owned())
        .ok_or("use 1 to 255 printable ASCII characters, with no dot or space")
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let signers: Vec<_> = (args.secrets.required()?.iter())
        .map(|secret| Signer::new(args.secrets.scheme(), secret))
        .collect::<Result<_, _>>()
        .map_err(|error| Exit::Usage.because(error.to_string()))?;
    let body = input::read_bytes(&args.body)?;
    let id = args.id.unwrap_or_else(|| crate::random_name("dlv"));
    let timestamp = args.timestamp.unwrap_or_else(super::explain::now);
    let signature = sign(&signers, &id, timestamp, &body);

    let headers =
        [(ID_HEADER, id), (TIMESTAMP_HEADER, timestamp.to_string()), (args.secrets.header(), signature)];
    if args.json {
        output::json(
            &headers.iter().fold(Fields::new(), |fields, (name, value)| fields.set(name, value)).json(),
        );
    } else {
        headers.iter().for_each(|(name, value)| say!(name, ": ", value));
    }
    if body.contains(&b'\n') {
        note!(dim(
            "The body's line ends are signed too: send it with curl's --data-binary or --json, not -d."
        ));
    }
    Ok(())
}
