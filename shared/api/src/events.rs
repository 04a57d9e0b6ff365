//! Publishing events, and finding them again.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::page::paged;
use crate::{DeliveryId, EventId, Problem, SkipReason, Status};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    #[serde(rename = "type")]
    pub event_type: String,
    /// Any JSON value. Its bytes are delivered as they are.
    #[schema(value_type = Value)]
    pub payload: Box<RawValue>,
    /// To find the event by, such as a payment's id.
    #[schema(max_items = 5)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    /// At most 30 days ahead. A time that has passed means now.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliver_at: Option<Timestamp>,
}

impl NewEvent {
    /// An event with no tags, to be delivered now.
    pub fn new(event_type: impl Into<String>, payload: Box<RawValue>) -> Self {
        Self { event_type: event_type.into(), payload, tags: None, deliver_at: None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestEvent {
    #[serde(rename = "type")]
    pub event_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Accepted {
    #[schema(value_type = String)]
    pub id: EventId,
    #[serde(rename = "type")]
    pub event_type: String,
    pub created_at: Timestamp,
    pub deliveries: Vec<AcceptedDelivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct AcceptedDelivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    pub endpoint_id: String,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch<'a> {
    /// Each is parsed alone, so that one bad event does not refuse the rest.
    #[serde(borrow)]
    #[schema(value_type = Vec<BatchEvent>, max_items = 100)]
    pub events: Vec<&'a RawValue>,
}

/// Also the body of a message on the intake queue.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchEvent {
    pub project: String,
    #[serde(rename = "type")]
    pub event_type: String,
    #[schema(value_type = Value)]
    pub payload: Box<RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tags: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deliver_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchResults {
    /// In the order of the events.
    pub results: Vec<BatchResult>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct BatchResult {
    /// 202: durable. 429 or 5xx: send it again.
    pub status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Accepted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

impl From<hookspan_model::Result<Accepted>> for BatchResult {
    fn from(result: hookspan_model::Result<Accepted>) -> Self {
        let error = result.as_ref().err().map(Problem::from);
        Self { status: error.as_ref().map_or(202, |problem| problem.status), event: result.ok(), error }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Event)]
pub struct EventView {
    #[schema(value_type = String)]
    pub id: EventId,
    #[serde(rename = "type")]
    pub event_type: String,
    pub created_at: Timestamp,
    /// The published bytes. Null once erased.
    #[schema(value_type = Value)]
    pub payload: Option<Box<RawValue>>,
    pub tags: Vec<String>,
    /// Null once erased.
    pub idempotency_key: Option<String>,
    pub deliver_at: Option<Timestamp>,
    /// It was sent to one endpoint on request.
    pub test: bool,
    pub erased: bool,
    pub deliveries: Vec<EventDelivery>,
    /// The project's endpoints that got no delivery. Only when one event is read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<Vec<Skipped>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct EventDelivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    pub endpoint_id: String,
    pub status: Status,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub struct Skipped {
    pub endpoint_id: String,
    pub reason: SkipReason,
}

paged! {
    pub struct EventQuery {
        #[serde(rename = "type")]
        pub event_type: Option<String>,
        pub tag: Option<String>,
        pub idempotency_key: Option<String>,
        /// Created at or after this.
        pub since: Option<Timestamp>,
        /// Created before this.
        pub until: Option<Timestamp>,
    }
}

paged! {
    pub struct FeedQuery {
        /// Where to start when there is no cursor yet.
        pub since: Option<Timestamp>,
    }
}
