//! Why something was refused or failed.

use std::fmt;

use crate::id::EventId;
use crate::limits;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum ErrorKind {
    MalformedJson,
    Unauthorized,
    Forbidden,
    NotFound,
    /// The caller's input came too slowly.
    TooSlow,
    AlreadyExists,
    Conflict,
    EndpointDisabled,
    EndpointLimit,
    IdempotencyConflict,
    TooManySecrets,
    TooLarge,
    InvalidRequest,
    UnknownEventType,
    EventTypeUnavailable,
    UrlNotAllowed,
    /// Something stored cannot be read by this release. Trying again will not help.
    Internal,
    /// The back end failed. A write that ends this way may still have happened.
    Unavailable,
    /// The back end refused a call for its rate.
    Throttled,
}

/// A way out that each interface words for its own users. `Display` gives the API's wording.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mend {
    AddEventType,
    ChooseRateLimit,
    EnableEndpoint,
    EndOlderSecrets,
    RaiseEndpointLimit,
    ReplaceSecret,
}

impl fmt::Display for Mend {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::AddEventType => {
                "check its spelling and letter case, or add it with PUT /v1/event-types/{name}"
            }
            Self::ChooseRateLimit => {
                let (least, most) = limits::RATE_LIMIT.into_inner();
                return write!(formatter, "use {least} to {most} requests a second, or null for no limit");
            }
            Self::EnableEndpoint => "set its state to active first",
            Self::EndOlderSecrets => "wait for a window to end, or use overlap_seconds 0",
            Self::RaiseEndpointLimit => "delete one, or raise its max_endpoints",
            Self::ReplaceSecret => "rotate it with overlap_seconds 0 first",
        })
    }
}

/// Shown as `field: cause; mend`. It never quotes a secret or a payload.
#[derive(Clone, Debug)]
pub struct Error {
    pub kind: ErrorKind,
    /// The input that is at fault, by its name in the API.
    pub field: Option<String>,
    pub cause: String,
    pub mend: Option<Mend>,
    /// With `IdempotencyConflict`: the event that first used the key.
    pub event: Option<EventId>,
}

impl Error {
    pub fn new(kind: ErrorKind, cause: impl Into<String>) -> Self {
        Self { kind, field: None, cause: cause.into(), mend: None, event: None }
    }

    pub fn invalid(field: &str, cause: impl fmt::Display) -> Self {
        Self::new(ErrorKind::InvalidRequest, cause.to_string()).at(field)
    }

    pub fn not_found(what: &str, id: &str) -> Self {
        Self::new(ErrorKind::NotFound, format!("there is no {what} {}; check the id", quoted(id)))
    }

    pub fn internal(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, cause)
    }

    pub fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, cause)
    }

    pub fn at(self, field: &str) -> Self {
        Self { field: Some(field.to_owned()), ..self }
    }

    pub fn with(self, mend: Mend) -> Self {
        Self { mend: Some(mend), ..self }
    }

    /// Whether the same call may succeed a moment later.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Throttled)
    }

    /// Whether the fault is Hookspan's or its back end's, and not the caller's.
    pub fn is_ours(&self) -> bool {
        self.is_transient() || self.kind == ErrorKind::Internal
    }

    /// What a caller may be told. The cause of a fault of our own is for the log alone.
    pub fn for_caller(&self) -> Self {
        let cause = match self.kind {
            ErrorKind::Internal => "Hookspan could not read what it has stored; its log says more",
            _ if self.is_transient() => "Hookspan could not finish this just now; send the request again",
            _ => return self.clone(),
        };
        Self::new(self.kind, cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.field.iter().try_for_each(|field| write!(formatter, "{field}: "))?;
        formatter.write_str(&self.cause)?;
        self.mend.iter().try_for_each(|mend| write!(formatter, "; {mend}"))
    }
}

impl std::error::Error for Error {}

/// A caller's text, made short and inert for an error.
pub fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(140)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
