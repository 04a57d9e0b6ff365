//! Publishing: the event goes into the table, then its deliveries onto the queue.

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, try_join};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::idempotency::{Earlier, Reserved};
use super::{Event, Facts, Target, check_payload};
use crate::access::{Access, Manage, Publish};
use crate::clock::Timebase;
use crate::endpoint::{PayloadFields, SkipReason};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::{DeliveryId, EventId};
use crate::message::{Content, Message, Task};
use crate::metrics::Counter;
use crate::ports::{Expect, Outgoing, WorkQueue};
use crate::project::Snapshot;
use crate::store::{TRIES, contended, unlisted};
use crate::time::Time;
use crate::timing::CLOCK_SKEW;
use crate::{json, limits, text};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewEvent {
    #[serde(rename = "type")]
    pub event_type: String,
    /// Any JSON value. Its bytes are delivered as they are.
    #[schema(value_type = Value)]
    pub payload: Box<RawValue>,
    /// To find the event by, such as a payment's id.
    #[schema(max_items = 5)]
    pub tags: Option<Vec<String>>,
    /// At most 30 days ahead. A time that has passed means now.
    pub deliver_at: Option<Timestamp>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TestEvent {
    #[serde(rename = "type")]
    pub event_type: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct Accepted {
    #[schema(value_type = String)]
    pub id: EventId,
    #[serde(rename = "type")]
    pub event_type: String,
    pub created_at: Timestamp,
    pub deliveries: Vec<AcceptedDelivery>,
}

#[derive(Clone, Debug, PartialEq, Serialize, ToSchema)]
pub struct AcceptedDelivery {
    #[schema(value_type = String)]
    pub id: DeliveryId,
    pub endpoint_id: String,
}

impl Accepted {
    fn of(event: &Event, clock: &Timebase) -> Self {
        let delivery = |target: &Target| AcceptedDelivery {
            id: event.delivery_to(target.endpoint),
            endpoint_id: target.endpoint_id(),
        };
        Self {
            id: event.id,
            event_type: event.facts.event_type.clone(),
            created_at: clock.show(event.id.time()),
            deliveries: event.facts.targets.iter().map(delivery).collect(),
        }
    }
}

/// An event that has passed the checks on its own fields.
pub(crate) struct Draft {
    pub(super) event_type: String,
    pub(super) payload: Box<RawValue>,
    pub(super) idempotency_key: Option<String>,
    tags: Vec<String>,
    deliver_at: Option<Time>,
    /// The one endpoint of a test event.
    only: Option<Target>,
}

impl Draft {
    pub fn new(new: NewEvent, idempotency_key: Option<&str>, wall: Time) -> Result<Self> {
        check_payload("payload", &new.payload, limits::PAYLOAD_BYTES)?;
        let key =
            idempotency_key.map(|key| text::label("idempotency_key", key, limits::IDEMPOTENCY_KEY_BYTES));
        let mut tags = Vec::new();
        for tag in new.tags.iter().flatten() {
            let tag = text::label("tags", tag, limits::TAG_BYTES)?.to_owned();
            if !tags.contains(&tag) {
                tags.push(tag);
            }
            if tags.len() > limits::TAGS {
                return Err(Error::invalid("tags", format!("give at most {}", limits::TAGS)));
            }
        }
        let deliver_at = new.deliver_at.map(Time::from).filter(|at| *at > wall);
        if deliver_at > Some(wall + limits::DELIVER_AHEAD) {
            return Err(Error::invalid("deliver_at", "use a time at most 30 days ahead"));
        }
        Ok(Self {
            event_type: text::name("type", &new.event_type)?.to_owned(),
            payload: new.payload,
            idempotency_key: key.transpose()?.map(str::to_owned),
            tags,
            deliver_at,
            only: None,
        })
    }

    /// An event that Hookspan makes itself.
    pub fn plain(event_type: &str, payload: Box<RawValue>, idempotency_key: Option<String>) -> Self {
        Self {
            event_type: event_type.to_owned(),
            payload,
            idempotency_key,
            tags: Vec::new(),
            deliver_at: None,
            only: None,
        }
    }

    fn facts(&self, project: &Snapshot) -> Facts {
        let (mut targets, mut skipped) = (Vec::from_iter(self.only.clone()), Vec::new());
        let mut fields = PayloadFields::new(&self.payload);
        for endpoint in project.endpoints.iter().filter(|_| self.only.is_none()) {
            match endpoint.skips(&self.event_type, &mut fields) {
                None => targets.push(Target::new(endpoint.route.endpoint, endpoint.id())),
                Some(SkipReason::NotSubscribed) => {}
                Some(reason) => skipped.push((endpoint.route.endpoint, reason)),
            }
        }
        Facts {
            event_type: self.event_type.clone(),
            payload_bytes: self.payload.get().len(),
            targets,
            idempotency_key: self.idempotency_key.clone(),
            key_digest: None,
            tags: self.tags.clone(),
            deliver_at: self.deliver_at,
            skipped,
            test: self.only.is_some(),
            erased: false,
        }
    }
}

impl Engine {
    pub async fn publish(
        &self,
        access: &Access<Publish>,
        new: NewEvent,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted> {
        let (accepted, messages) =
            self.admit(access, Draft::new(new, idempotency_key, self.clock.to_wall(self.now()))?).await?;
        self.queue_first_attempts(messages).await;
        Ok(accepted)
    }

    /// Reads what a publish is about to need, all at once, so that it need not wait for each in turn.
    pub async fn anticipate(&self, project_id: &str, event_type: &str) {
        let _ = join(self.project(project_id), self.event_type(event_type.trim())).await;
    }

    /// Sends the type's example to this endpoint alone, whatever it subscribes to.
    pub async fn send_test(&self, access: &Access<Manage>, id: &str, test: TestEvent) -> Result<Accepted> {
        let endpoint = access.project.existing_endpoint(id)?;
        endpoint.check_enabled()?;
        let event_type = self.available_type(&access.project, text::name("type", &test.event_type)?).await?;
        let payload = event_type.example.clone().unwrap_or_else(|| json::to_raw(&serde_json::Map::new()));
        let only = Some(Target::new(endpoint.route.endpoint, id));
        self.publish_draft(&access.project, Draft { only, ..Draft::plain(&event_type.name, payload, None) })
            .await
    }

    pub(crate) async fn publish_draft(&self, project: &Snapshot, draft: Draft) -> Result<Accepted> {
        let (accepted, messages) = self.accept(project, draft).await?;
        self.queue_first_attempts(messages).await;
        Ok(accepted)
    }

    /// The events are accepted even if this fails: the audit finds deliveries that have no row.
    pub(super) async fn queue_first_attempts(&self, messages: Vec<Outgoing>) {
        if !messages.is_empty() {
            self.tolerate("queue first attempts", self.ports.queue.send(messages).await);
        }
    }

    pub(super) async fn admit(
        &self,
        access: &Access<Publish>,
        draft: Draft,
    ) -> Result<(Accepted, Vec<Outgoing>)> {
        let project = &access.project;
        if project.is_operator() {
            return Err(Error::new(
                Code::Forbidden,
                "project: only Hookspan publishes to this one; use another",
            ));
        }
        match self.available_type(project, &draft.event_type).await {
            Ok(_) => self.accept(project, draft).await,
            Err(error) if error.is_ours() => Err(error),
            // A repeat gets its first reply even if the type has gone since.
            Err(refusal) => match Box::pin(self.earlier_use(&draft, project.incarnation)).await {
                Ok(Earlier::Same(event)) => Ok((Accepted::of(&event, &self.clock), Vec::new())),
                Err(error) if error.is_ours() => Err(error),
                _ => Err(refusal),
            },
        }
    }

    /// Stores the event, and returns the messages that are still to be sent for it.
    async fn accept(&self, project: &Snapshot, draft: Draft) -> Result<(Accepted, Vec<Outgoing>)> {
        let mut expect = Expect::Absent;
        for _ in 0..TRIES {
            if let Some(event) = self.store_event(project, &draft, expect).await? {
                self.metrics.add(Counter::EventsAccepted, 1);
                return Ok((
                    Accepted::of(&event, &self.clock),
                    self.first_attempts(project, event, draft.payload).await?,
                ));
            }
            match Box::pin(self.earlier_use(&draft, project.incarnation)).await? {
                Earlier::Same(event) => return Ok((Accepted::of(&event, &self.clock), Vec::new())),
                Earlier::Free(free) => expect = free,
            }
        }
        Err(contended(&crate::store::Record::key(&project.stored.value)))
    }

    /// `None` if another request has the idempotency key.
    async fn store_event(&self, project: &Snapshot, draft: &Draft, expect: Expect) -> Result<Option<Event>> {
        let facts = draft.facts(project);
        let writing = self.begin_event(project);
        let kept_until = self.first_expiry(draft.deliver_at.unwrap_or_default().max(writing.id.time()));
        let event = Event { project: project.incarnation, id: writing.id, kept_until, facts };

        // On SQLite a transaction spares the wait for a commit. On DynamoDB it would cost double.
        let mut reservation = self.new_reservation(draft, &event);
        let with_event = reservation.take_if(|_| self.timing.one_process);

        // The watch comes first, so that a crash after the event's write cannot hide it from the sweep.
        let prepare =
            try_join(self.ensure_watch(project, event.id), self.store_attachments(&event, &draft.payload));
        let (reserved, prepared) = join(self.reserve(reservation, expect), prepare).await;
        let in_time = self.now() <= event.id.time() + self.timing.write_deadline;
        if !(matches!(reserved, Ok(Reserved::Ours(_))) && prepared.is_ok() && in_time) {
            return Box::pin(async {
                self.give_up(&event).await;
                let Reserved::Ours(revision) = reserved? else { return Ok(None) };
                self.unreserve(draft, event.project, revision).await;
                Err(prepared
                    .err()
                    .unwrap_or_else(|| Error::unavailable("the table was too slow to take the event")))
            })
            .await;
        }

        let blob = Event::inline(&draft.payload);
        let item = self.store.item(event.key(), json::to_string(&event.facts), blob, Some(kept_until));
        let stored = match with_event {
            Some(reservation) => {
                let both = vec![unlisted(reservation, expect), unlisted(item, Expect::Anything)];
                self.store.transact(both).await
            }
            None => self.synced.put_item(item, Expect::Anything).await,
        };
        match &stored {
            Ok(false) => Box::pin(self.give_up(&event)).await,
            Err(error) if error.is_throttled() => {
                self.tolerate(
                    "spread a busy project",
                    Box::pin(self.spread(project, event.id.shard())).await,
                );
            }
            _ => {}
        }
        Ok(stored?.then_some(event))
    }

    /// For an event that is sure not to be written.
    async fn give_up(&self, event: &Event) {
        self.tolerate("delete an unused payload", self.delete_attachments(event).await);
    }

    async fn first_attempts(
        &self,
        project: &Snapshot,
        event: Event,
        payload: Box<RawValue>,
    ) -> Result<Vec<Outgoing>> {
        // The audit may have passed an event that was written so late, so its deliveries need rows.
        let late =
            !self.timing.one_process && self.now() + CLOCK_SKEW > event.id.time() + self.timing.settled_after;
        if late || event.facts.deliver_at.is_some() {
            let rows = event.facts.targets.iter().map(|target| self.blank_delivery(project, &event, target));
            match Box::pin(self.enrol(rows.collect())).await {
                Err(error) if late => return Err(error),
                enrolled => self.tolerate("schedule deliveries", enrolled),
            };
            return Ok(Vec::new());
        }
        let Event { id, kept_until, facts: Facts { event_type, targets, test, .. }, .. } = event;
        let content = Content { event_type, payload, kept_until, test };
        let content = Some(content).filter(Content::fits_a_message).map(Arc::new);
        // The targets are in the order of the endpoints that they were chosen from.
        let mut endpoints = project.endpoints.iter();
        let endpoints =
            targets.iter().filter_map(|target| endpoints.find(|own| own.route.endpoint == target.endpoint));
        let messages = endpoints.map(|endpoint| {
            let (queue, content) = match endpoint.condition.is_slow() {
                true => (WorkQueue::Retries, None),
                false => (WorkQueue::Deliveries, content.clone()),
            };
            let revision = Some(project.stored.revision);
            let task = Task { route: endpoint.route.clone(), event: id, carrier: 0, revision, content };
            Outgoing { queue, delay: Duration::ZERO, message: Message::Delivery(task) }
        });
        Ok(messages.collect())
    }
}
