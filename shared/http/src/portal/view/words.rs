//! The engine's words, as badges and explanations.

use axum::http::StatusCode;
use hookspan_api::{
    BodyForm, DeadReason, EndpointState, EndpointView, Health, Include, JobStatus, OnClientError, SkipReason,
    Status,
};
use hookspan_model::{Error, Mend, Scheme, limits};
use maud::{Markup, html};

/// The API words some mends for its clients, which a reader of the portal could not follow.
pub fn refusal(error: &Error) -> String {
    let mut error = error.for_caller();
    let mend = match error.mend.take() {
        None => return error.to_string(),
        Some(Mend::AddEventType) => "check its spelling and letter case, or choose from the list".into(),
        Some(Mend::ChooseRateLimit) => {
            let (least, most) = limits::RATE_LIMIT.into_inner();
            format!("use {least} to {most} requests a second, or leave it empty")
        }
        Some(Mend::EnableEndpoint) => "enable it first".into(),
        Some(Mend::EndOlderSecrets) => "wait for a window to end, or use no overlap".into(),
        Some(Mend::RaiseEndpointLimit) => "delete one, or ask for a higher limit".into(),
        Some(Mend::ReplaceSecret) => "rotate it with no overlap first".into(),
    };
    format!("{error}; {mend}")
}

pub fn badge(tone: &str, label: &str) -> Markup {
    html! { span class={ "badge " (tone) } { (label) } }
}

pub fn status_label(status: Status) -> &'static str {
    match status {
        Status::Pending => "Pending",
        Status::Retrying => "Retrying",
        Status::Held => "Held",
        Status::Succeeded => "Succeeded",
        Status::Dead => "Dead",
        Status::Cancelled => "Cancelled",
    }
}

pub fn status_tone(status: Status) -> &'static str {
    match status {
        Status::Succeeded => "good",
        Status::Retrying | Status::Held => "warn",
        Status::Dead => "bad",
        Status::Pending | Status::Cancelled => "",
    }
}

pub fn status(status: Status) -> Markup {
    badge(status_tone(status), status_label(status))
}

/// Health says little while nothing is sent, so another state takes its place.
pub fn condition(endpoint: &EndpointView) -> Markup {
    match (endpoint.state, endpoint.health) {
        (EndpointState::Disabled, _) => badge("bad", "Disabled"),
        (EndpointState::Paused, _) => badge("", "Paused"),
        (EndpointState::Active, Health::Healthy) => badge("good", "Healthy"),
        (EndpointState::Active, Health::Slow) => badge("warn", "Slow"),
        (EndpointState::Active, Health::Failing) => badge("bad", "Failing"),
    }
}

pub fn job_status(status: JobStatus) -> Markup {
    match status {
        JobStatus::Running => badge("warn", "Running"),
        JobStatus::Done => badge("good", "Done"),
        JobStatus::Cancelled => badge("", "Stopped"),
    }
}

/// Such as `503 Service Unavailable`.
pub fn answer(code: u16) -> String {
    let reason = StatusCode::from_u16(code).ok().and_then(|status| status.canonical_reason());
    reason.map_or_else(|| code.to_string(), |reason| format!("{code} {reason}"))
}

pub fn dead_reason(reason: DeadReason) -> &'static str {
    match reason {
        DeadReason::Exhausted => "Every retry failed",
        DeadReason::Gone => "The receiver answered 410 Gone",
        DeadReason::ClientError => "A 4xx answer, which this endpoint does not retry",
        DeadReason::CircuitOpen => "The endpoint kept failing until the retries ran out",
        DeadReason::EndpointDisabled => "The endpoint was disabled",
        DeadReason::Expired => "Its event was deleted before it could be sent",
    }
}

pub fn skip_reason(reason: SkipReason) -> &'static str {
    match reason {
        SkipReason::NotSubscribed => "It was not subscribed to this type",
        SkipReason::FilteredOut => "Its filter did not match the payload",
        SkipReason::Disabled => "It was disabled",
        SkipReason::CreatedLater => "It was added after this event",
    }
}

pub fn scheme(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::Standard => "Standard Webhooks (HMAC)",
        Scheme::TimestampBody => "Timestamp and body (as Stripe signs)",
        Scheme::TimestampIdBody => "Timestamp, id and body",
        Scheme::StandardEd25519 => "Standard Webhooks (Ed25519 key pair)",
    }
}

pub fn body(form: BodyForm) -> &'static str {
    match form {
        BodyForm::Envelope => "An envelope around the payload",
        BodyForm::Raw => "The payload alone",
    }
}

pub fn on_client_error(policy: OnClientError) -> &'static str {
    match policy {
        OnClientError::Retry => "Retry",
        OnClientError::DeadLetter => "Give up, unless it is 408 or 429",
    }
}

pub fn include(include: Include) -> &'static str {
    match include {
        Include::Dead => "Dead letters",
        Include::Missed => "Missed events",
        Include::All => "Everything, successes too",
    }
}
