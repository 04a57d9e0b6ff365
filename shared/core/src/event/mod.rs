//! Events: publishing them, and reading them back.

mod batch;
mod erase;
mod idempotency;
mod ids;
mod log;
mod payload;
mod publish;
mod retention;
mod search;
mod span;
mod trim;
mod view;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use batch::{Batch, BatchEvent, BatchResult, BatchResults, IntakeMessage};
pub(crate) use ids::EventIds;
pub(crate) use log::{Entry, Window};
pub(crate) use payload::check_payload;
pub(crate) use publish::Draft;
pub use publish::{Accepted, AcceptedDelivery, NewEvent, TestEvent};
pub use search::{EventQuery, FeedQuery};
pub(crate) use span::{Passage, Span, Term};
pub(crate) use trim::Trim;
pub use view::{EventDelivery, EventView, Skipped};

use crate::endpoint::{SkipReason, default_id};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::{DeliveryId, EventId, Incarnation, MalformedId, as_text};
use crate::json::is_default;
use crate::ports::{Item, Key};
use crate::store::{Stored, keys, unreadable};
use crate::time::Time;

#[derive(Clone)]
pub(crate) struct Event {
    pub project: Incarnation,
    pub id: EventId,
    /// When the table may delete it.
    pub kept_until: Time,
    pub facts: Facts,
}

/// An event's stored body. The names are short so that, with a payload of 1 KiB, it is one write unit.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Facts {
    #[serde(rename = "t")]
    pub event_type: String,
    #[serde(rename = "n")]
    pub payload_bytes: usize,
    /// The endpoints that are owed it. This list stands in for a "pending" row for each.
    #[serde(rename = "to")]
    pub targets: Vec<Target>,
    #[serde(rename = "k", default, skip_serializing_if = "is_default")]
    pub idempotency_key: Option<String>,
    /// Takes the idempotency key's place once the event is erased.
    #[serde(default, skip_serializing_if = "is_default")]
    pub key_digest: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tags: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub deliver_at: Option<Time>,
    /// Endpoints that subscribe to it and still got no delivery.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: Vec<(Incarnation, SkipReason)>,
    /// It was sent to one endpoint on request.
    #[serde(default, skip_serializing_if = "is_default")]
    pub test: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub erased: bool,
}

/// Stored as the incarnation, followed by the id only where the caller chose one.
#[derive(Clone)]
pub(crate) struct Target {
    pub endpoint: Incarnation,
    pub chosen_id: Option<String>,
}

impl Target {
    pub fn new(endpoint: Incarnation, id: &str) -> Self {
        let made = id.strip_prefix("ep_").is_some_and(|_| id == default_id(endpoint));
        Self { endpoint, chosen_id: (!made).then(|| id.to_owned()) }
    }

    pub fn endpoint_id(&self) -> String {
        self.chosen_id.clone().unwrap_or_else(|| default_id(self.endpoint))
    }
}

impl fmt::Display for Target {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.endpoint.fmt(formatter)?;
        self.chosen_id.iter().try_for_each(|id| write!(formatter, ":{id}"))
    }
}

impl FromStr for Target {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        let (endpoint, id) = text.split_once(':').map_or((text, None), |(endpoint, id)| (endpoint, Some(id)));
        Ok(Self { endpoint: endpoint.parse()?, chosen_id: id.map(str::to_owned) })
    }
}
as_text!(Target);

impl Event {
    pub fn read(project: Incarnation, item: &Item) -> Result<Self> {
        let id =
            EventId::from_bare(&item.key.sort).map_err(|_| unreadable(&item.key, "it is not an event"))?;
        Ok(Self {
            project,
            id,
            kept_until: item.expires.unwrap_or(Time::END),
            facts: Stored::read(item)?.value,
        })
    }

    pub fn key(&self) -> Key {
        keys::event(self.project, self.id)
    }

    pub fn delivery_to(&self, endpoint: Incarnation) -> DeliveryId {
        DeliveryId { event: self.id, endpoint }
    }

    /// When its deliveries are first due.
    pub fn start(&self) -> Time {
        self.facts.deliver_at.unwrap_or_default().max(self.id.time())
    }

    fn tag_keys(&self) -> impl Iterator<Item = Key> {
        let partition = |tag: &String| keys::tag(self.project, self.id.shard(), tag);
        self.facts.tags.iter().map(move |tag| Key::new(partition(tag), self.id.bare().to_string()))
    }

    /// The items that hold its payload or lead to it from a tag.
    fn attachments(&self) -> Vec<Key> {
        self.part_keys().chain(self.tag_keys()).collect()
    }

    fn key_digest(&self) -> Option<String> {
        let digest = self.facts.idempotency_key.as_deref().map(|key| keys::digest(&[key]));
        digest.or_else(|| self.facts.key_digest.clone())
    }

    fn reservation_key(&self) -> Option<Key> {
        self.key_digest().map(|digest| keys::reservation_of_digest(self.project, &digest))
    }

    /// Every item outside the log that belongs to it.
    pub fn satellites(&self) -> Vec<Key> {
        self.attachments().into_iter().chain(self.reservation_key()).collect()
    }
}

impl Engine {
    /// The event, and its item, which holds a small payload.
    pub(crate) async fn event(&self, project: Incarnation, id: EventId) -> Result<Option<(Event, Item)>> {
        let item = self.store.table.get(&keys::event(project, id)).await?;
        item.map(|item| Ok((Event::read(project, &item)?, item))).transpose()
    }
}
