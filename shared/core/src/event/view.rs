//! An event as callers see it.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::Entry;
use crate::access::{Access, Reads};
use crate::delivery::{Delivery, Status};
use crate::endpoint::{Endpoint, SkipReason};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::id::{DeliveryId, EventId};
use crate::project::Snapshot;

#[derive(Serialize, ToSchema)]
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

#[derive(Serialize, ToSchema)]
pub struct EventDelivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    pub endpoint_id: String,
    pub status: Status,
}

#[derive(Serialize, ToSchema)]
pub struct Skipped {
    pub endpoint_id: String,
    pub reason: SkipReason,
}

impl Entry {
    /// Only the rarer reasons are stored, so that they cost other events nothing.
    fn skipped(&self, endpoint: &Endpoint) -> Option<Skipped> {
        let (facts, own) = (&self.event.facts, endpoint.route.endpoint);
        if facts.test || self.row(own).is_some() || facts.targets.iter().any(|target| target.endpoint == own)
        {
            return None;
        }
        let reason = match facts.skipped.iter().find(|(skipped, _)| *skipped == own) {
            Some((_, reason)) => *reason,
            None if endpoint.created_at >= self.event.id.time() => SkipReason::CreatedLater,
            None => SkipReason::NotSubscribed,
        };
        Some(Skipped { endpoint_id: endpoint.id().to_owned(), reason })
    }
}

impl Engine {
    pub async fn get_event(&self, access: &Access<impl Reads>, id: &str) -> Result<EventView> {
        let entry = self.retained_entry(access.project.incarnation, id.parse().ok()).await?;
        let entry = entry.ok_or_else(|| Error::not_found("event", id))?;
        let skipped =
            access.project.endpoints.iter().filter_map(|endpoint| entry.skipped(endpoint)).collect();
        Ok(EventView { skipped: Some(skipped), ..self.event_view(&access.project, entry).await? })
    }

    pub(super) async fn event_view(&self, project: &Snapshot, entry: Entry) -> Result<EventView> {
        let delivery = |row: Delivery| EventDelivery {
            id: row.id(),
            endpoint_id: row.route.endpoint_id.clone(),
            status: row.status(),
        };
        let mut deliveries: Vec<_> = self.deliveries_of(project, &entry).into_iter().map(delivery).collect();
        deliveries.sort_by(|one, other| one.endpoint_id.cmp(&other.endpoint_id));
        let payload = self.payload_of(&entry.event).await?;
        let (id, facts) = (entry.event.id, entry.event.facts);
        Ok(EventView {
            id,
            event_type: facts.event_type,
            created_at: self.clock.show(id.time()),
            erased: payload.is_none(),
            payload,
            tags: facts.tags,
            idempotency_key: facts.idempotency_key.filter(|_| !facts.erased),
            deliver_at: facts.deliver_at.map(Into::into),
            test: facts.test,
            deliveries,
            skipped: None,
        })
    }
}
