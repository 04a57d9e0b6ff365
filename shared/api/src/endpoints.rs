//! Endpoints, with their secrets and activity.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::page::paged;
use crate::{BodyForm, EndpointState, Filter, Headers, Health, OnClientError, Scheme, debug_only, present};

/// Declares the fields that creating and changing share.
macro_rules! with_shared_fields {
    ($(#[$meta:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($own)*
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            pub description: Option<Option<String>>,
            /// Names, or patterns such as `payment.*`. Null means all.
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            pub event_types: Option<Option<Vec<String>>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub scheme: Option<Scheme>,
            /// Renames `X-Signature`, under the two `timestamp` schemes.
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            pub signature_header: Option<Option<String>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub body: Option<BodyForm>,
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            pub headers: Option<Option<Headers>>,
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            pub filter: Option<Option<Filter>>,
            /// Requests a second.
            #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
            #[schema(minimum = 0.001, maximum = 100_000)]
            pub rate_limit: Option<Option<f64>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub on_client_error: Option<OnClientError>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub state: Option<EndpointState>,
            /// With `state: disabled`.
            #[serde(skip_serializing_if = "Option::is_none")]
            pub disabled_reason: Option<String>,
        }
    };
}

with_shared_fields! {
    pub struct NewEndpoint {
        pub url: String,
        #[schema(pattern = "^[A-Za-z0-9_.-]{1,128}$")]
        #[serde(skip_serializing_if = "Option::is_none")]
        pub id: Option<String>,
        /// To import one. It is used verbatim under the two `timestamp` schemes.
        #[serde(skip_serializing_if = "Option::is_none")]
        pub secret: Option<String>,
    }
}

with_shared_fields! {
    /// A field that is absent is kept; null clears it.
    pub struct EndpointFields {
        #[serde(skip_serializing_if = "Option::is_none")]
        pub url: Option<String>,
    }
}

impl From<NewEndpoint> for EndpointFields {
    fn from(new: NewEndpoint) -> Self {
        Self {
            url: Some(new.url),
            description: new.description,
            event_types: new.event_types,
            scheme: new.scheme,
            signature_header: new.signature_header,
            body: new.body,
            headers: new.headers,
            filter: new.filter,
            rate_limit: new.rate_limit,
            on_client_error: new.on_client_error,
            state: new.state,
            disabled_reason: new.disabled_reason,
        }
    }
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[schema(as = Endpoint)]
pub struct EndpointView {
    pub id: String,
    pub project: String,
    /// A `read` key sees `[hidden]` in place of its query.
    pub url: String,
    pub description: Option<String>,
    /// Null means all.
    pub event_types: Option<Vec<String>>,
    pub scheme: Scheme,
    pub signature_header: Option<String>,
    pub body: BodyForm,
    /// A `read` key sees the names only.
    pub headers: Headers,
    pub filter: Filter,
    #[serde(serialize_with = "whole_if_possible")]
    pub rate_limit: Option<f64>,
    pub on_client_error: OnClientError,
    pub state: EndpointState,
    pub disabled_reason: Option<String>,
    pub health: Health,
    pub failing_since: Option<Timestamp>,
    pub created_at: Timestamp,
    /// Only in the reply to its creation. Under `standard-ed25519` this is the public key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// A client that sent 10 may not be able to read 10.0.
fn whole_if_possible<S: serde::Serializer>(rate: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match rate {
        Some(rate) if rate.fract() == 0.0 => serializer.serialize_u64(*rate as u64),
        other => other.serialize(serializer),
    }
}

paged! {
    pub struct EndpointQuery {
        pub health: Option<Health>,
    }
}

/// Under `standard-ed25519` these are public keys.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Secrets {
    pub secret: String,
    /// Those that still sign, oldest first.
    pub older: Vec<OlderSecret>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct OlderSecret {
    pub secret: String,
    pub expires_at: Timestamp,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rotation {
    /// How long the present secret goes on signing. 0 ends all older secrets at once.
    #[schema(maximum = 604_800, default = 86_400)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub overlap_seconds: Option<u32>,
    /// To import one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Activity {
    /// The last 24 hours, oldest first.
    pub hours: Vec<ActivityHour>,
}

/// What became of the hour's events soon after they were published. Later retries are not counted.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct ActivityHour {
    pub hour: Timestamp,
    /// Deliveries that succeeded.
    pub succeeded: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// Deliveries that had no attempt yet, because they were held, scheduled or behind a backlog.
    pub waiting: u64,
}

// A URL's query and a header's value are credentials too.
debug_only! {
    NewEndpoint { id, event_types, scheme, state }
    EndpointFields { event_types, scheme, state }
    EndpointView { id, project, event_types, scheme, state, health }
    Secrets { older }
    OlderSecret { expires_at }
    Rotation { overlap_seconds }
}
