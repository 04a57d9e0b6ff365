//! Errors as the API sends them.

use hookspan_model::{Error, ErrorKind};
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};
use utoipa::ToSchema;

use crate::EventId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr, ToSchema)]
#[serde(rename_all = "snake_case", into = "&str")]
#[strum(serialize_all = "snake_case")]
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
    /// How a client reads a code that a later server added. No server sends it.
    // `skip_serializing` only keeps it out of the schema, since `into` does the writing.
    #[serde(other, skip_serializing)]
    Unknown,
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
            Self::Internal | Self::Unknown => Status::INTERNAL_SERVER_ERROR,
            Self::Unavailable => Status::SERVICE_UNAVAILABLE,
        }
    }
}

impl From<ErrorKind> for Code {
    fn from(kind: ErrorKind) -> Self {
        match kind {
            ErrorKind::MalformedJson => Self::MalformedJson,
            ErrorKind::Unauthorized => Self::Unauthorized,
            ErrorKind::Forbidden => Self::Forbidden,
            ErrorKind::NotFound => Self::NotFound,
            ErrorKind::AlreadyExists => Self::AlreadyExists,
            ErrorKind::Conflict => Self::Conflict,
            ErrorKind::EndpointDisabled => Self::EndpointDisabled,
            ErrorKind::EndpointLimit => Self::EndpointLimit,
            ErrorKind::IdempotencyConflict => Self::IdempotencyConflict,
            ErrorKind::TooManySecrets => Self::TooManySecrets,
            ErrorKind::TooLarge => Self::TooLarge,
            ErrorKind::InvalidRequest => Self::InvalidRequest,
            ErrorKind::UnknownEventType => Self::UnknownEventType,
            ErrorKind::EventTypeUnavailable => Self::EventTypeUnavailable,
            ErrorKind::UrlNotAllowed => Self::UrlNotAllowed,
            ErrorKind::Internal => Self::Internal,
            ErrorKind::TooSlow => Self::RequestTimeout,
            ErrorKind::Unavailable | ErrorKind::Throttled => Self::Unavailable,
        }
    }
}

/// An RFC 9457 problem document.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    pub r#type: String,
    pub title: String,
    pub status: u16,
    pub code: Code,
    /// Names the field and the mend.
    pub detail: String,
    /// With `idempotency_conflict`: the event that first used the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(value_type = Option<String>)]
    pub event_id: Option<EventId>,
}

impl Problem {
    pub fn new(code: Code, detail: String) -> Self {
        let status = code.status();
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        Self { r#type: "about:blank".into(), title, status: status.as_u16(), code, detail, event_id: None }
    }
}

impl From<&Error> for Problem {
    fn from(error: &Error) -> Self {
        Self { event_id: error.event, ..Self::new(error.kind.into(), error.for_caller().to_string()) }
    }
}
