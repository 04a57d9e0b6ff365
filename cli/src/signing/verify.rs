//! `hookspan verify`

use std::path::PathBuf;
use std::time::Duration;

use hookspan_signature::{ID_HEADER, TIMESTAMP_HEADER};
use reqwest::header::HeaderMap;

use super::{Secrets, explain, headers};
use crate::exit::{Exit, Failure};
use crate::input;
use crate::json::Fields;
use crate::output::{self, good, say};

const EXAMPLES: &str = "\
Examples:
  hookspan verify --secret whsec_… --headers headers.txt body.json
  hookspan verify --id dlv_… --timestamp 1798848000 --signature 'v1,…' --ignore-time body.json
  hookspan verify --scheme timestamp-body -H 'X-Signature: t=1798848000,v1=…' < body.json

Exits 0 if the signature is good, and 1, with the cause where it can be told, if not.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// The body, byte for byte as it arrived; - is standard input
    #[arg(default_value = "-")]
    body: PathBuf,
    #[command(flatten)]
    secrets: Secrets,
    /// The request's headers: `Name: value` lines, or a JSON object
    #[arg(long = "headers", value_name = "FILE")]
    headers_file: Option<PathBuf>,
    /// One header; repeat for more
    #[arg(short = 'H', long, value_name = "NAME: VALUE")]
    header: Vec<String>,
    /// The value of webhook-id
    #[arg(long)]
    id: Option<String>,
    /// The value of webhook-timestamp
    #[arg(long, value_name = "SECONDS")]
    timestamp: Option<String>,
    /// The value of the signature's header
    #[arg(long, value_name = "VALUE")]
    signature: Option<String>,
    /// Check as if it were this time: Unix seconds, or like 2027-01-02T00:00:00Z
    #[arg(long, value_name = "TIME", value_parser = input::unix_seconds)]
    at: Option<u64>,
    /// Accept any timestamp, to check a request that was recorded earlier
    #[arg(long, conflicts_with = "at")]
    ignore_time: bool,
    /// Print the verdict as JSON
    #[arg(long)]
    json: bool,
}

impl Args {
    fn headers(&self) -> Result<HeaderMap, Failure> {
        let text = self.headers_file.as_deref().map(input::read_text).transpose()?;
        let mut all = headers::parse(text.as_deref().unwrap_or_default())?;
        let named = [
            (ID_HEADER, &self.id),
            (TIMESTAMP_HEADER, &self.timestamp),
            (self.secrets.header(), &self.signature),
        ];
        let named =
            named.into_iter().filter_map(|(name, value)| Some(format!("{name}: {}", value.as_ref()?)));
        for line in self.header.iter().cloned().chain(named) {
            let (name, value) = input::header(&line)?;
            all.insert(name, value);
        }
        if all.is_empty() {
            let failure = Exit::Usage.because(match text {
                Some(_) => "the file of headers has no `Name: value` line, and is not a JSON object",
                None => "no headers are given",
            });
            return Err(failure.hint("add --headers FILE, or --id, --timestamp and --signature"));
        }
        Ok(all)
    }
}

pub fn run(args: Args) -> anyhow::Result<()> {
    let mut check = args.secrets.check()?;
    if args.ignore_time {
        check = check.with_tolerance(Duration::MAX);
    }
    let (headers, body) = (args.headers()?, input::read_bytes(&args.body)?);
    let verdict = check.verify(&headers, &body, args.at.unwrap_or_else(explain::now));
    if args.json {
        output::json(&explain::verdict_fields(Fields::new(), &verdict).json());
    }
    let position = verdict.map_err(|rejection| {
        let failure = Exit::Failed.because(rejection.detail);
        if rejection.causes.contains(&explain::STALE) {
            return failure.hint("to check a recorded request, add --ignore-time");
        }
        failure
    })?;
    if !args.json {
        let scheme = args.secrets.scheme();
        let secret =
            if check.has_several() { format!("secret {}", position + 1) } else { "this secret".into() };
        say!(
            good("Verified."),
            format!(" These bytes were signed with {secret}, under the {scheme} scheme.")
        );
    }
    Ok(())
}
