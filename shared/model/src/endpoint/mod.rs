//! An endpoint: where a project's events go, and how they are signed.

mod credentials;
mod filter;
mod headers;
pub mod subscription;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

pub use credentials::{Credentials, MASK, masked_url, refuse_masks};
pub use filter::{Filter, PayloadFields};
pub use headers::{Headers, check_header_name};

use crate::health::Condition;
use crate::id::Route;
use crate::json::is_default;
use crate::secrets::{SealedCredentials, StoredSecrets};
use crate::time::Time;
use crate::words::{BodyForm, EndpointState, OnClientError, SkipReason};
use crate::{Error, ErrorKind, Mend, Result, Scheme};

#[derive(Clone, Serialize, Deserialize)]
pub struct Endpoint {
    pub route: Arc<Route>,
    /// With `credentials`, its query and the values of `headers` are masks.
    pub url: Url,
    /// `None` if it has none, or if release 0.1 stored them as plain text in `url` and `headers`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub credentials: Option<SealedCredentials>,
    /// Counts changes to the URL's query, which the mask does not show.
    #[serde(default, skip_serializing_if = "is_default")]
    pub query_changes: u32,
    pub description: Option<String>,
    pub event_types: Option<Vec<String>>,
    pub scheme: Scheme,
    pub secret: StoredSecrets,
    pub signature_header: Option<String>,
    pub body: BodyForm,
    pub headers: Headers,
    pub filter: Filter,
    pub rate_limit: Option<f64>,
    pub on_client_error: OnClientError,
    pub state: EndpointState,
    pub disabled_reason: Option<String>,
    pub condition: Condition,
    pub created_at: Time,
    /// A replay may have given it deliveries of events up to this time that do not list it.
    pub backfilled_until: Time,
}

impl Endpoint {
    /// An active endpoint for all events, with no secret yet.
    pub fn new(route: Arc<Route>, url: Url, scheme: Scheme, now: Time) -> Self {
        Self {
            route,
            url,
            credentials: None,
            query_changes: 0,
            description: None,
            event_types: None,
            scheme,
            secret: StoredSecrets::default(),
            signature_header: None,
            body: BodyForm::Envelope,
            headers: Headers::default(),
            filter: Filter::default(),
            rate_limit: None,
            on_client_error: OnClientError::Retry,
            state: EndpointState::Active,
            disabled_reason: None,
            condition: Condition::default(),
            created_at: now,
            backfilled_until: Time::default(),
        }
    }

    pub fn id(&self) -> &str {
        &self.route.endpoint_id
    }

    /// Whether its URL, query included, is what it was in `earlier`.
    pub fn has_url_of(&self, earlier: &Self) -> bool {
        self.url[..Position::AfterPath] == earlier.url[..Position::AfterPath]
            && self.query_changes == earlier.query_changes
    }

    pub fn subscribes_to(&self, event_type: &str) -> bool {
        let matches = |pattern: &String| subscription::matches(pattern, event_type);
        self.event_types.as_deref().is_none_or(|patterns| patterns.iter().any(matches))
    }

    /// Why the endpoint does not get the event, if it does not.
    pub fn skips(&self, event_type: &str, payload: &mut PayloadFields) -> Option<SkipReason> {
        if !self.subscribes_to(event_type) {
            Some(SkipReason::NotSubscribed)
        } else if !self.filter.passes(payload) {
            Some(SkipReason::FilteredOut)
        } else if self.state == EndpointState::Disabled {
            Some(SkipReason::Disabled)
        } else {
            None
        }
    }

    /// Whether each request to it needs a slot in time.
    pub fn is_paced(&self) -> bool {
        self.rate_limit.is_some() || self.condition.is_slow() || self.condition.ramping
    }

    pub fn check_enabled(&self) -> Result<()> {
        if self.state == EndpointState::Disabled {
            let cause = format!("the endpoint {} is disabled", self.id());
            return Err(Error::new(ErrorKind::EndpointDisabled, cause).with(Mend::EnableEndpoint));
        }
        Ok(())
    }
}
