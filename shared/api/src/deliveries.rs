//! Deliveries, and replaying them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::page::paged;
use crate::{DeadReason, DeliveryId, EventId, Include, Status};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Delivery)]
pub struct DeliveryView {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    #[schema(value_type = String)]
    pub event_id: EventId,
    pub event_type: String,
    pub endpoint_id: String,
    pub status: Status,
    pub next_attempt_at: Option<Timestamp>,
    pub created_at: Timestamp,
    pub attempt_count: u32,
    pub last_status_code: Option<u16>,
    pub last_error: Option<String>,
    /// Why it is dead.
    pub reason: Option<DeadReason>,
    /// Oldest first. Only when one delivery is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attempts: Option<Vec<AttemptView>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Attempt)]
pub struct AttemptView {
    pub at: Timestamp,
    /// With `[hidden]` in place of its query.
    pub url: String,
    /// Null if there was no answer.
    pub status_code: Option<u16>,
    pub duration_ms: u64,
    /// Why there was no answer.
    pub error: Option<String>,
    /// The start of a failed attempt's response, with `[hidden]` in place of the credentials that it quotes.
    pub response: Option<String>,
}

paged! {
    pub struct DeliveryQuery {
        pub status: Option<Status>,
        pub endpoint_id: Option<String>,
        pub event_id: Option<String>,
        #[serde(rename = "type")]
        pub event_type: Option<String>,
        /// Of events created at or after this.
        pub since: Option<Timestamp>,
        /// Of events created before this.
        pub until: Option<Timestamp>,
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReplay {
    /// Events created at or after this. Absent means all that are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// Events created before this. Absent means up to now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Timestamp>,
    /// Only counts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dry_run: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include: Option<Include>,
}
