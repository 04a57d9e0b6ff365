//! Why a use case was refused or failed.

use serde::Serialize;
use utoipa::ToSchema;

use crate::id::EventId;
use crate::ports::PortError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    MalformedJson,
    Unauthorized,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    RequestTimeout,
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
    Unavailable,
}

impl Code {
    pub fn status(self) -> http::StatusCode {
        use http::StatusCode as Status;
        match self {
            Self::MalformedJson => Status::BAD_REQUEST,
            Self::Unauthorized => Status::UNAUTHORIZED,
            Self::Forbidden => Status::FORBIDDEN,
            Self::NotFound => Status::NOT_FOUND,
            Self::MethodNotAllowed => Status::METHOD_NOT_ALLOWED,
            Self::RequestTimeout => Status::REQUEST_TIMEOUT,
            Self::AlreadyExists
            | Self::Conflict
            | Self::EndpointDisabled
            | Self::EndpointLimit
            | Self::IdempotencyConflict
            | Self::TooManySecrets => Status::CONFLICT,
            Self::TooLarge => Status::PAYLOAD_TOO_LARGE,
            Self::InvalidRequest
            | Self::UnknownEventType
            | Self::EventTypeUnavailable
            | Self::UrlNotAllowed => Status::UNPROCESSABLE_ENTITY,
            Self::Internal => Status::INTERNAL_SERVER_ERROR,
            Self::Unavailable => Status::SERVICE_UNAVAILABLE,
        }
    }
}

/// `Display` is for the log; `problem` is for the client.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub code: Code,
    message: String,
    event_id: Option<EventId>,
    throttled: bool,
}

impl Error {
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), event_id: None, throttled: false }
    }

    pub fn invalid(field: &str, mend: impl std::fmt::Display) -> Self {
        Self::new(Code::InvalidRequest, format!("{field}: {mend}"))
    }

    pub(crate) fn not_found(kind: &str, id: &str) -> Self {
        Self::new(Code::NotFound, format!("there is no {kind} {}; check the id", quoted(id)))
    }

    pub(crate) fn unavailable(cause: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, cause)
    }

    pub(crate) fn about(self, event: EventId) -> Self {
        Self { event_id: Some(event), ..self }
    }

    pub(crate) fn is_throttled(&self) -> bool {
        self.throttled
    }

    /// Whether the fault is Hookspan's or its back end's, and not the caller's.
    pub fn is_ours(&self) -> bool {
        self.code.status().is_server_error()
    }

    pub fn problem(&self) -> Problem {
        let status = self.code.status();
        let detail = match self.code {
            Code::Unavailable => "Hookspan could not finish this just now; send the request again",
            Code::Internal => "Hookspan could not read what it has stored; its log says more",
            _ => &self.message,
        };
        Problem {
            r#type: "about:blank",
            title: status.canonical_reason().unwrap_or_default(),
            status: status.as_u16(),
            code: self.code,
            detail: detail.to_owned(),
            event_id: self.event_id,
        }
    }
}

impl From<PortError> for Error {
    fn from(error: PortError) -> Self {
        Self { throttled: matches!(error, PortError::Throttled(_)), ..Self::unavailable(error.to_string()) }
    }
}

/// An RFC 9457 problem document.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Problem {
    pub r#type: &'static str,
    pub title: &'static str,
    pub status: u16,
    pub code: Code,
    /// Names the field and the mend.
    pub detail: String,
    /// With `idempotency_conflict`: the event that first used the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub event_id: Option<EventId>,
}

/// A caller's text, made short and inert for a message.
pub(crate) fn quoted(text: &str) -> String {
    let shown = &text[..text.floor_char_boundary(140)];
    format!("{shown:?}{}", if shown.len() < text.len() { "…" } else { "" })
}
