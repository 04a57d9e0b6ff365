//! What travels on the queues.

use std::fmt;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::ItemKey;
use hookspan_model::id::{DeliveryId, EventId, Incarnation, Route};
use hookspan_model::time::Time;
use hookspan_model::words::DeadReason;

/// The version of the queued forms.
pub const MESSAGE_FORMAT: u8 = 1;

/// Larger payloads are read from the table. SQS bills each 64 KB as a request.
pub(crate) const CARRIED_PAYLOAD: usize = 60 * 1024;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    Delivery(DeliveryMessage),
    Wake(Wake),
}

/// Asks dispatch to look at one delivery. Its row, if it has one, says what to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DeliveryMessage {
    pub route: Arc<Route>,
    pub event: EventId,
    /// Tells this message from others for the same delivery. The row names the one that waits for it.
    #[serde(rename = "carrier")]
    pub token: u32,
    /// The revision of the project that the publisher saw, which spares dispatch a read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub revision: Option<u64>,
    /// This only spares dispatch a read, so a queue that is short of memory may drop it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub content: Option<Arc<Content>>,
}

impl DeliveryMessage {
    pub fn delivery(&self) -> DeliveryId {
        DeliveryId { event: self.event, endpoint: self.route.endpoint }
    }
}

/// An event's type and its payload as published.
#[derive(Serialize, Deserialize)]
pub struct Content {
    #[serde(rename = "type")]
    pub event_type: String,
    pub payload: Box<RawValue>,
    /// When the table may delete the event.
    pub kept_until: Time,
    #[serde(default, skip_serializing_if = "hookspan_model::json::is_default")]
    pub test: bool,
}

impl Content {
    /// JSON allows U+FFFE and U+FFFF, and SQS does not.
    pub fn fits_a_message(&self) -> bool {
        let payload = self.payload.get();
        payload.len() <= CARRIED_PAYLOAD
            && (payload.is_ascii() || !payload.contains(['\u{fffe}', '\u{ffff}']))
    }
}

impl fmt::Debug for Content {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ({} bytes)", self.event_type, self.payload.get().len())
    }
}

/// Asks for a task to be run now, and not at the next sweep.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Wake {
    pub project: Incarnation,
    pub item: ItemKey,
    /// The wake is void once the item has changed, so that wakes cannot multiply.
    pub revision: u64,
    /// How many wakes led to this one. It bounds the loop from function to queue to function.
    pub hops: u32,
}

#[derive(Debug, thiserror::Error)]
pub enum MalformedMessage {
    #[error("the message has format {0}, and this release reads format {MESSAGE_FORMAT}")]
    Format(u8),
    /// Holds only the place: the parser's own words may quote a payload.
    #[error("not a Hookspan message (line {0}, column {1})")]
    Syntax(usize, usize),
}

#[derive(Serialize, Deserialize)]
struct Versioned<M> {
    format: u8,
    message: M,
}

impl Message {
    /// The tenant, for fair queuing.
    pub fn project(&self) -> Incarnation {
        match self {
            Self::Delivery(message) => message.route.project,
            Self::Wake(wake) => wake.project,
        }
    }

    pub fn encode(&self) -> String {
        hookspan_model::json::to_string(&Versioned { format: MESSAGE_FORMAT, message: self })
    }

    pub fn decode(text: &str) -> Result<Self, MalformedMessage> {
        let syntax = |error: serde_json::Error| MalformedMessage::Syntax(error.line(), error.column());
        let versioned: Versioned<&RawValue> = serde_json::from_str(text).map_err(syntax)?;
        if versioned.format != MESSAGE_FORMAT {
            return Err(MalformedMessage::Format(versioned.format));
        }
        serde_json::from_str(versioned.message.get()).map_err(syntax)
    }
}

/// What the dead-letter queue holds for an exhausted delivery. It has no payload, URL or response.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DeadLetter {
    pub format: u8,
    pub project: String,
    pub delivery_id: DeliveryId,
    pub event_id: EventId,
    pub endpoint_id: String,
    #[serde(rename = "type")]
    pub event_type: String,
    pub attempts: u32,
    pub reason: DeadReason,
    pub last_status_code: Option<u16>,
    pub last_error: Option<String>,
    pub dead_at: Timestamp,
}

impl DeadLetter {
    pub fn encode(&self) -> String {
        hookspan_model::json::to_string(self)
    }
}
