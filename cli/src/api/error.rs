//! How a call to the API fails, and what to do then.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::exit::Exit;

/// The parts of a problem document that a client acts on.
#[derive(Clone, Debug, Deserialize, Serialize, thiserror::Error)]
#[error("{detail} ({code})")]
pub struct Problem {
    pub code: String,
    pub detail: String,
}

#[derive(Debug, thiserror::Error)]
pub enum ApiError {
    #[error("{problem}")]
    Refused { status: u16, problem: Problem, retry_after: Option<Duration> },
    /// Something else answered: a proxy, a gateway, or another service.
    #[error("{address} answered {status}, and not as Hookspan does")]
    Foreign { address: String, status: u16, retry_after: Option<Duration> },
    #[error("cannot reach {address}: {cause}")]
    Unreachable { address: String, cause: String },
}

/// Whether the same request may do better later.
pub fn is_transient(status: u16) -> bool {
    matches!(status, 408 | 429 | 500..)
}

/// The innermost cause, which names what happened where the outer ones say only "error sending request".
pub fn root_cause(error: reqwest::Error) -> String {
    if error.is_timeout() {
        "timed out".to_owned()
    } else {
        anyhow::Error::new(error).root_cause().to_string()
    }
}

impl ApiError {
    pub fn status(&self) -> Option<u16> {
        match self {
            Self::Refused { status, .. } | Self::Foreign { status, .. } => Some(*status),
            Self::Unreachable { .. } => None,
        }
    }

    /// The problem, if that is what `error` is and its code is `code`.
    pub fn with_code<'a>(error: &'a anyhow::Error, code: &str) -> Option<&'a Problem> {
        match error.downcast_ref() {
            Some(Self::Refused { problem, .. }) if problem.code == code => Some(problem),
            _ => None,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } | Self::Foreign { retry_after, .. } => *retry_after,
            Self::Unreachable { .. } => None,
        }
    }

    pub fn exit(&self) -> Exit {
        match self {
            _ if self.status().is_none_or(is_transient) => Exit::Unavailable,
            Self::Refused { status: 401 | 403, .. } => Exit::Denied,
            Self::Refused { status: 404, .. } => Exit::NotFound,
            Self::Refused { status: 409, .. } => Exit::Conflict,
            _ => Exit::Usage,
        }
    }

    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            Self::Unreachable { .. } => {
                "start a server with `hookspan serve`, or set HOOKSPAN_URL to a deployment's address"
            }
            _ if self.exit() == Exit::Unavailable => "try again; if it lasts, run `hookspan doctor`",
            Self::Foreign { .. } => {
                "set HOOKSPAN_URL to the address of `hookspan serve`, or to the stack's ApiUrl"
            }
            Self::Refused { problem, .. } => match problem.code.as_str() {
                "unauthorized" => "check that HOOKSPAN_API_KEY is a key of the deployment at HOOKSPAN_URL",
                "forbidden" => "`hookspan key whoami` shows this key's scope",
                "unknown_event_type" => {
                    "`hookspan event-type list` shows the catalogue, and `hookspan event-type set NAME` adds to it"
                }
                "endpoint_limit" => "raise it with `hookspan project update PROJECT --max-endpoints N`",
                "endpoint_disabled" => "turn it on with `hookspan endpoint resume ENDPOINT`",
                "too_many_secrets" => {
                    "end the older ones with `hookspan endpoint rotate ENDPOINT --overlap 0`"
                }
                "url_not_allowed" => {
                    "for a receiver on this machine, start the server with `hookspan serve --dev`"
                }
                _ => return None,
            },
        })
    }
}
