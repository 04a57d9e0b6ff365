//! Endpoints: what they are set to, and how they are faring.

mod activity;
mod backlog;
mod circuit;
mod credentials;
mod drain;
mod fields;
mod filter;
mod headers;
mod health;
mod lane;
mod manage;
mod observed;
mod pace;
mod shard_drain;
mod view;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use url::{Position, Url};

pub(crate) use activity::HourCounts;
pub use activity::{Activity, ActivityHour};
pub(crate) use backlog::Backlog;
pub(crate) use circuit::{Failure, LONGEST_PROBE_WAIT};
pub(crate) use credentials::{Credentials, MASK, masked_url};
pub(crate) use drain::Drain;
pub use fields::{EndpointFields, NewEndpoint};
pub use filter::Filter;
pub(crate) use filter::PayloadFields;
pub use headers::Headers;
pub use health::Health;
pub(crate) use health::{Condition, SLOW};
pub(crate) use manage::default_id;
pub(crate) use observed::Observed;
pub(crate) use pace::{Patience, Slot};
pub(crate) use shard_drain::ShardDrain;
pub use view::{EndpointQuery, EndpointView};

use crate::Scheme;
use crate::event_type::pattern;
use crate::json::{is_default, words};
use crate::message::Route;
use crate::ports::{Index, Key, Listing};
use crate::secret::{SealedCredentials, StoredSecrets};
use crate::store::{Record, keys};
use crate::time::Time;

/// The most requests that are open at once to one endpoint, and to one project's endpoints.
pub const ENDPOINT_REQUESTS: usize = 256;
pub const PROJECT_REQUESTS: usize = 512;

words! {
    pub enum EndpointState {
        Active = "active",
        Paused = "paused",
        Disabled = "disabled",
    }
}

words! {
    pub enum BodyForm {
        Envelope = "envelope",
        Raw = "raw",
    }
}

words! {
    pub enum OnClientError {
        Retry = "retry",
        DeadLetter = "dead_letter",
    }
}

words! {
    /// Why an endpoint got no delivery of an event.
    pub enum SkipReason {
        NotSubscribed = "not_subscribed",
        FilteredOut = "filtered_out",
        Disabled = "disabled",
        CreatedLater = "created_later",
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Endpoint {
    pub route: Arc<Route>,
    /// With `credentials`, its query and the values of `headers` are masks.
    pub url: Url,
    /// `None` if it has none, or if an earlier release stored them as plain text in `url` and `headers`.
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
    pub fn id(&self) -> &str {
        &self.route.endpoint_id
    }

    /// Whether its URL, query included, is what it was in `earlier`.
    pub fn has_url_of(&self, earlier: &Self) -> bool {
        self.url[..Position::AfterPath] == earlier.url[..Position::AfterPath]
            && self.query_changes == earlier.query_changes
    }

    pub fn subscribes_to(&self, event_type: &str) -> bool {
        let patterns = self.event_types.as_deref();
        patterns.is_none_or(|patterns| patterns.iter().any(|pattern| pattern::matches(pattern, event_type)))
    }

    /// `None` if the endpoint gets the event.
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
}

impl Record for Endpoint {
    fn key(&self) -> Key {
        keys::endpoint(&self.route)
    }

    /// A release that knows nothing of sealed credentials would send the masks in their place.
    fn format(&self) -> u8 {
        if self.credentials.is_some() { 2 } else { 1 }
    }

    fn listings(&self) -> Vec<Listing> {
        // A deleted project's endpoints linger for a while under its id.
        let place = format!("{} {} {}", self.route.project_id, self.id(), self.route.project);
        let mut listings =
            vec![Listing { index: Index::Project, key: Key::new(keys::ALL_ENDPOINTS, &place) }];
        if let health @ (Health::Slow | Health::Failing) = self.condition.health() {
            let key = Key::new(keys::endpoints_by_health(health.name()), place);
            listings.push(Listing { index: Index::Endpoint, key });
        }
        listings
    }
}
