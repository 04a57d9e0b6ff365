//! How a call fails.

use std::time::Duration;

use serde::Deserialize;

use crate::{Code, EventId};

/// How a call fails.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Hookspan answered with a problem document.
    #[error("{refusal}")]
    Refused { status: u16, refusal: Refusal, retry_after: Option<Duration> },
    /// The reply cannot be read, as when a proxy, a gateway or another service sent it.
    #[error("{address} answered {status}, and not as Hookspan does")]
    Foreign { address: String, status: u16, retry_after: Option<Duration> },
    /// No whole answer came. The request may still have done its work.
    #[error("cannot reach {address}: {}", root_cause(cause))]
    Unreachable { address: String, cause: reqwest::Error },
    /// The reply can be read, but cannot be true.
    #[error("{0}")]
    Inconsistent(&'static str),
    /// An address, id or idempotency key cannot be put in a request. Nothing was sent.
    #[error("{0}")]
    Input(String),
    #[error("the API key holds a line break or a control character")]
    MalformedKey,
    #[error("cannot set up an HTTP client")]
    Setup(#[source] reqwest::Error),
}

impl Error {
    /// The code of a refusal.
    pub fn code(&self) -> Option<Code> {
        if let Self::Refused { refusal, .. } = self { Some(refusal.code()) } else { None }
    }

    /// Whether the same request may do better later.
    pub fn is_transient(&self) -> bool {
        match self {
            Self::Refused { status, .. } | Self::Foreign { status, .. } => {
                matches!(status, 408 | 429 | 500..)
            }
            _ => matches!(self, Self::Unreachable { .. }),
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        match self {
            Self::Refused { retry_after, .. } | Self::Foreign { retry_after, .. } => *retry_after,
            _ => None,
        }
    }
}

/// The innermost cause names what happened, where the outer ones say only "error sending request".
fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().filter(|_| !error.is_timeout()).map_or_else(|| "timed out".into(), ToString::to_string)
}

/// The parts of a [`Problem`](crate::Problem) that a client acts on.
#[derive(Clone, Debug, Deserialize, thiserror::Error)]
#[error("{detail} ({code})")]
pub struct Refusal {
    /// Kept as text, so that a code which a later server adds can still be shown.
    code: String,
    /// Names the field, and how to mend it.
    pub detail: String,
    /// With [`Code::IdempotencyConflict`]: the event that first used the key.
    pub event_id: Option<EventId>,
}

impl Refusal {
    pub fn new(code: Code, detail: impl Into<String>) -> Self {
        Self { code: <&str>::from(code).into(), detail: detail.into(), event_id: None }
    }

    pub fn code(&self) -> Code {
        self.code.parse().unwrap_or(Code::Unknown)
    }

    /// The code as the server wrote it, even if this release does not know it.
    pub fn code_name(&self) -> &str {
        &self.code
    }
}
