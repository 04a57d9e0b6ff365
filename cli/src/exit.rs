//! Exit codes, and errors that carry one along with what to do next.

use std::process::ExitCode;

use hookspan_api::{Code, Error as ApiError};

use crate::output::{self, bad, dim, note};

pub const HELP: &str = "\
Exit codes:
  0    Done
  1    It ran, and the answer is no: a bad signature, refused lines, a failed check
  2    Bad usage or input
  3    The API key is missing, wrong, or not allowed to do this
  4    Not found
  5    It conflicts with what is there
  6    The service is out of reach or overloaded; try again
  130  Interrupted before the work was done";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Failed = 1,
    Usage = 2,
    Denied = 3,
    NotFound = 4,
    Conflict = 5,
    Unavailable = 6,
    Interrupted = 130,
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    exit: Exit,
    message: String,
    hint: Option<String>,
}

impl Exit {
    pub fn because(self, message: impl Into<String>) -> Failure {
        Failure { exit: self, message: message.into(), hint: None }
    }
}

impl Failure {
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// What to do about `error`, if that is known.
pub fn hint(error: &anyhow::Error) -> Option<String> {
    match error.downcast_ref::<Failure>() {
        Some(failure) => failure.hint.clone(),
        None => api_hint(error.downcast_ref()?).map(str::to_owned),
    }
}

pub fn code(error: &anyhow::Error) -> Exit {
    let own = error.downcast_ref::<Failure>().map(|failure| failure.exit);
    own.or_else(|| error.downcast_ref().map(api_exit)).unwrap_or(Exit::Failed)
}

fn api_exit(error: &ApiError) -> Exit {
    match error {
        _ if error.is_transient() => Exit::Unavailable,
        ApiError::Refused { status: 401 | 403, .. } => Exit::Denied,
        ApiError::Refused { status: 404, .. } => Exit::NotFound,
        ApiError::Refused { status: 409, .. } => Exit::Conflict,
        ApiError::Inconsistent(_) => Exit::Failed,
        _ => Exit::Usage,
    }
}

fn api_hint(error: &ApiError) -> Option<&'static str> {
    Some(match error {
        ApiError::Unreachable { .. } => {
            "start a server with `hookspan serve`, or set HOOKSPAN_URL to a deployment's address"
        }
        _ if error.is_transient() => "try again; if it lasts, run `hookspan doctor`",
        ApiError::Foreign { .. } => {
            "set HOOKSPAN_URL to the address of `hookspan serve`, or to the stack's ApiUrl"
        }
        _ => match error.code()? {
            Code::Unauthorized => "check that HOOKSPAN_API_KEY is a key of the deployment at HOOKSPAN_URL",
            Code::Forbidden => "`hookspan key whoami` shows this key's scope",
            Code::UnknownEventType => {
                "`hookspan event-type list` shows the catalogue, and `hookspan event-type set NAME` adds to it"
            }
            Code::EndpointLimit => "raise it with `hookspan project update PROJECT --max-endpoints N`",
            Code::EndpointDisabled => "turn it on with `hookspan endpoint resume ENDPOINT`",
            Code::TooManySecrets => "end the older ones with `hookspan endpoint rotate ENDPOINT --overlap 0`",
            Code::UrlNotAllowed => {
                "for a receiver on this machine, start the server with `hookspan serve --dev`"
            }
            _ => return None,
        },
    })
}

/// Tells how a command ended.
pub fn report(result: anyhow::Result<()>) -> ExitCode {
    let Err(error) = result.and_then(|()| output::check_written()) else { return ExitCode::SUCCESS };
    for (index, line) in format!("{error:#}").lines().enumerate() {
        note!(bad(if index == 0 { "error: " } else { "       " }), line);
    }
    if let Some(hint) = hint(&error) {
        note!(dim(" hint: "), hint);
    }
    ExitCode::from(code(&error) as u8)
}
