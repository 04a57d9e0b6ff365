//! A delivery as callers see it.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use super::{Attempt, Delivery, State, Status};
use crate::access::{Access, Caller, Manage, Reads};
use crate::clock::Timebase;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::id::{DeliveryId, EventId};
use crate::message::DeadReason;
use crate::project::Snapshot;

#[derive(Clone, Debug, Serialize, ToSchema)]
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

#[derive(Clone, Debug, Serialize, ToSchema)]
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

impl Attempt {
    fn view(self, clock: &Timebase) -> AttemptView {
        let Self { at, url, status, ms, error, response, masked: _ } = self;
        AttemptView { at: clock.show(at), url, status_code: status, duration_ms: ms, error, response }
    }
}

impl Delivery {
    pub(super) fn view(&self, clock: &Timebase) -> DeliveryView {
        let last = self.attempts.last();
        DeliveryView {
            id: self.id(),
            event_id: self.event,
            event_type: self.event_type.clone(),
            endpoint_id: self.route.endpoint_id.clone(),
            status: self.status(),
            next_attempt_at: self.next_attempt_at().map(|at| clock.show(at)),
            created_at: clock.show(self.event.time()),
            attempt_count: self.attempt_count,
            last_status_code: last.and_then(|last| last.status),
            last_error: last.and_then(|last| last.error.clone()),
            reason: if let State::Dead { reason, .. } = self.state { Some(reason) } else { None },
            attempts: None,
        }
    }

    pub(super) fn full_view(mut self, caller: &Caller, clock: &Timebase) -> DeliveryView {
        // An attempt that an earlier release stored may still hold credentials.
        for attempt in &mut self.attempts {
            attempt.mask_url();
            if !caller.may::<Manage>() {
                attempt.hide_unmasked_response();
            }
        }
        let view = self.view(clock);
        DeliveryView {
            attempts: Some(self.attempts.into_iter().map(|attempt| attempt.view(clock)).collect()),
            ..view
        }
    }
}

impl Engine {
    pub async fn get_delivery(&self, access: &Access<impl Reads>, id: &str) -> Result<DeliveryView> {
        Ok(self.existing_delivery(&access.project, id).await?.full_view(&access.permit.caller, &self.clock))
    }

    pub(super) async fn existing_delivery(&self, project: &Snapshot, id: &str) -> Result<Delivery> {
        let parsed = id.parse::<DeliveryId>().ok();
        let entry = self.retained_entry(project.incarnation, parsed.map(|id| id.event)).await?;
        let mut deliveries = entry.iter().flat_map(|entry| self.deliveries_of(project, entry));
        deliveries.find(|row| Some(row.id()) == parsed).ok_or_else(|| Error::not_found("delivery", id))
    }
}
