//! Signing and checking by hand.

mod explain;
mod headers;
mod respell;
pub mod sign;
pub mod verify;

use std::path::PathBuf;

use hookspan_signature::Scheme;
use reqwest::header::HeaderName;

use crate::exit::{Exit, Failure};
use crate::input;
pub use explain::{Check, Verdict, now, verdict_fields};

#[derive(clap::Args)]
pub struct Secrets {
    /// The endpoint's signing secret; repeat it in a rotation. Other users can see flags, but not the variable
    #[arg(short, long, env = "HOOKSPAN_SECRET", hide_env_values = true)]
    secret: Vec<String>,
    /// A file of secrets, one a line, in place of --secret
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// How the endpoint signs [default: standard]
    #[arg(long, ignore_case = true, value_parser = input::scheme())]
    pub scheme: Option<Scheme>,
    /// The signature's header, if the endpoint renames X-Signature
    #[arg(long, value_name = "NAME")]
    pub signature_header: Option<HeaderName>,
}

impl Secrets {
    /// Those that were given, which may be none.
    pub fn given(&self) -> Result<Vec<String>, Failure> {
        let secrets = match &self.secret_file {
            Some(path) => {
                input::read_text(path)?.split(['\r', '\n']).map(|line| input::trim(line).into()).collect()
            }
            // Spaces stay: under the timestamp schemes they are part of the key.
            None => Vec::from_iter(
                self.secret.iter().map(|secret| secret.trim_end_matches(['\r', '\n']).to_owned()),
            ),
        };
        Ok(secrets.into_iter().filter(|secret| !secret.is_empty()).collect())
    }

    fn required(&self) -> Result<Vec<String>, Failure> {
        Some(self.given()?).filter(|secrets| !secrets.is_empty()).ok_or_else(|| {
            Exit::Usage
                .because(if self.secret_file.is_some() {
                    "the secret file is empty"
                } else {
                    "no secret is given"
                })
                .hint("add --secret or set HOOKSPAN_SECRET; `hookspan endpoint secret ENDPOINT` prints it")
        })
    }

    fn scheme(&self) -> Scheme {
        self.scheme.unwrap_or_default()
    }

    fn header(&self) -> &str {
        self.signature_header.as_ref().map_or(self.scheme().header(), HeaderName::as_str)
    }

    pub fn check(&self) -> Result<Check, Failure> {
        Check::new(self.scheme(), self.required()?, Some(self.header()))
    }
}
