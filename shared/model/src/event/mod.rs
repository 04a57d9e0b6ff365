//! An event: one thing that happened in one project.

mod payload;

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

pub use payload::check_payload;

use crate::delivery::Delivery;
use crate::id::{EventId, Incarnation, MalformedId, as_text, default_endpoint_id};
use crate::json::is_default;
use crate::project::Project;
use crate::time::Time;
use crate::words::SkipReason;

#[derive(Clone)]
pub struct Event {
    pub project: Incarnation,
    pub id: EventId,
    /// When the table may delete it.
    pub kept_until: Time,
    pub facts: Facts,
}

/// An event's stored body. The names are short so that, with a payload of 1 KiB, it is one write unit.
#[derive(Clone, Serialize, Deserialize)]
pub struct Facts {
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
pub struct Target {
    pub endpoint: Incarnation,
    pub chosen_id: Option<String>,
}

impl Target {
    pub fn new(endpoint: Incarnation, id: &str) -> Self {
        let made = id.strip_prefix("ep_").is_some_and(|_| id == default_endpoint_id(endpoint));
        Self { endpoint, chosen_id: (!made).then(|| id.to_owned()) }
    }

    pub fn endpoint_id(&self) -> String {
        self.chosen_id.clone().unwrap_or_else(|| default_endpoint_id(self.endpoint))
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
    /// When its deliveries are first due.
    pub fn start(&self) -> Time {
        self.facts.deliver_at.unwrap_or_default().max(self.id.time())
    }

    /// Its delivery to `target`, as that stands while it has no row.
    pub fn unrecorded(&self, project: &Project, target: &Target) -> Delivery {
        let (route, facts) = (project.route(target.endpoint_id(), target.endpoint), &self.facts);
        let first = Delivery::unrecorded(route, self.id, facts.event_type.clone(), self.kept_until);
        Delivery { deliver_at: facts.deliver_at, not_before: facts.deliver_at, erased: facts.erased, ..first }
    }

    pub fn lists(&self, endpoint: Incarnation) -> bool {
        self.facts.targets.iter().any(|target| target.endpoint == endpoint)
    }
}

/// An event with the rows of its deliveries, as they follow each other in the project's log.
pub struct Entry {
    pub event: Event,
    /// Sorted by endpoint.
    pub rows: Vec<Delivery>,
}

impl Entry {
    pub fn row(&self, endpoint: Incarnation) -> Option<&Delivery> {
        let place = self.rows.binary_search_by_key(&endpoint, |row| row.route.endpoint);
        place.ok().map(|place| &self.rows[place])
    }

    /// The endpoints whose deliveries have no row yet.
    pub fn unrecorded(&self) -> impl Iterator<Item = &Target> {
        self.event.facts.targets.iter().filter(|target| self.row(target.endpoint).is_none())
    }

    /// How many items of the table it is made of.
    pub fn items(&self) -> usize {
        1 + self.rows.len()
    }
}
