//! An event's way in: it goes into the table, and then a message for each of its deliveries onto the queue.

mod draft;
mod idempotency;

use std::sync::Arc;
use std::time::Duration;

use futures::future::{join, try_join};
use hookspan_api::{Accepted, AcceptedDelivery};
use hookspan_model::delivery::FIRST_TOKEN;
use hookspan_model::event::{Event, Facts, Target};
use hookspan_model::id::DeliveryId;
use hookspan_model::project::Snapshot;
use hookspan_model::retention::Retention;
use hookspan_model::{Error, ErrorKind, Result};
use serde_json::value::RawValue;

pub use self::draft::Draft;
use self::idempotency::{Earlier, Reserved};
use crate::ports::{
    Content, DeliveryMessage, Durability, Expect, Message, Outgoing, Queue, WorkQueue, Written,
};
use crate::process::{Counter, Process};
use crate::repos::deliveries::Deliveries;
use crate::repos::event_ids::EventIds;
use crate::repos::event_types::EventTypes;
use crate::repos::events::Events;
use crate::repos::log::Log;
use crate::repos::projects::Projects;
use crate::repos::repair_cursors::RepairCursors;
use crate::store::{Record, Store, TRIES, Tries, plain_write};

pub struct Publisher {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub process: Process,
    pub projects: Arc<Projects>,
    pub event_types: Arc<EventTypes>,
    pub ids: Arc<EventIds>,
    pub events: Events,
    pub log: Log,
    pub cursors: Arc<RepairCursors>,
    pub deliveries: Arc<Deliveries>,
    pub retention: Retention,
    /// An event's write starts within this of its id's time, or not at all.
    pub write_deadline: Duration,
}

/// An event that is stored, with the messages that are still to be sent for it.
pub struct Admitted {
    pub accepted: Accepted,
    pub messages: Vec<Outgoing>,
}

#[expect(clippy::large_enum_variant, reason = "nearly every event is stored")]
enum Storing {
    Done(Event),
    /// Another request has the idempotency key.
    KeyTaken,
}

impl Publisher {
    /// Stores the event if its type is available, and sends its messages.
    pub async fn publish(&self, project: &Snapshot, draft: Draft) -> Result<Accepted> {
        let Admitted { accepted, messages } = self.admit(project, draft).await?;
        self.send(messages).await;
        Ok(accepted)
    }

    /// The first half of `publish`, for a caller who sends the messages of many events together.
    pub async fn admit(&self, project: &Snapshot, draft: Draft) -> Result<Admitted> {
        match self.event_types.available(project, &draft.event_type).await {
            Ok(_) => self.accept(project, draft).await,
            Err(error) if error.is_ours() => Err(error),
            // A repeat gets its first reply even if the type has gone since.
            Err(refusal) => match Box::pin(self.earlier_use(&draft, project.incarnation)).await {
                Ok(Earlier::Same(event)) => Ok(self.reply_for(&event)),
                Err(error) if error.is_ours() => Err(error),
                _ => Err(refusal),
            },
        }
    }

    /// The events are accepted even if this fails: the repair scan finds deliveries that have no row.
    pub async fn send(&self, messages: Vec<Outgoing>) {
        if !messages.is_empty() {
            self.process.tolerate("queue first attempts", self.queue.send(messages).await);
        }
    }

    async fn accept(&self, project: &Snapshot, draft: Draft) -> Result<Admitted> {
        let (mut expect, mut tries) = (Expect::Absent, Tries::new(&self.process, TRIES));
        loop {
            if let Storing::Done(event) = self.store_event(project, &draft, expect).await? {
                self.process.metrics.add(Counter::EventsAccepted, 1);
                let reply = self.reply_for(&event);
                return Ok(Admitted {
                    messages: self.first_messages(project, event, draft.payload).await?,
                    ..reply
                });
            }
            match Box::pin(self.earlier_use(&draft, project.incarnation)).await? {
                Earlier::Same(event) => return Ok(self.reply_for(&event)),
                Earlier::Free(free) => expect = free,
            }
            Box::pin(tries.lost(&project.key())).await?;
        }
    }

    /// `expect` is what the reservation of the idempotency key expects.
    async fn store_event(&self, project: &Snapshot, draft: &Draft, expect: Expect) -> Result<Storing> {
        let facts = draft.facts(project);
        let open = self.ids.open(project);
        let kept_until =
            self.retention.first_expiry(facts.deliver_at.unwrap_or_default().max(open.id.time()));
        let event = Event { project: project.incarnation, id: open.id, kept_until, facts };

        // One transaction for the reservation and the event spares a wait, if it costs nothing.
        let mut reservation = self.new_reservation(draft, &event);
        let with_event = reservation.take_if(|_| self.store.capabilities.free_transactions);
        // The cursor comes first, so that a crash after the event's write cannot hide it from the repair scan.
        let prepare = try_join(
            self.cursors.cover(project, event.id),
            self.events.store_attachments(&event, &draft.payload),
        );
        let (reserved, prepared) = join(self.reserve(reservation, expect), prepare).await;
        let in_time = self.process.now() <= event.id.time() + self.write_deadline;
        if !(matches!(reserved, Ok(Reserved::Nothing | Reserved::Ours(..))) && prepared.is_ok() && in_time) {
            let too_slow = || Error::unavailable("the table was too slow to take the event");
            return Box::pin(self.give_up(&event, reserved, prepared.err().unwrap_or_else(too_slow))).await;
        }

        let write = plain_write(self.events.item(&event, &draft.payload), Expect::Anything);
        let written = match with_event {
            Some(reservation) => self.store.transact(vec![plain_write(reservation, expect), write]).await,
            None => self.store.write(write, Durability::Synced).await,
        };
        match written {
            Ok(Written::Done) => Ok(Storing::Done(event)),
            Ok(Written::Conflict(_)) => {
                Box::pin(self.delete_attachments(&event)).await;
                Ok(Storing::KeyTaken)
            }
            Err(error) => {
                if error.kind == ErrorKind::Throttled {
                    let spread = Box::pin(self.projects.spread(project, event.id.shard())).await;
                    self.process.tolerate("spread a busy project", spread);
                }
                Err(error)
            }
        }
    }

    /// Undoes what was prepared for an event that is sure not to be written, so the next try need not wait.
    async fn give_up(&self, event: &Event, reserved: Result<Reserved>, cause: Error) -> Result<Storing> {
        self.delete_attachments(event).await;
        match reserved? {
            Reserved::Taken => return Ok(Storing::KeyTaken),
            Reserved::Ours(key, revision) => {
                self.process.tolerate(
                    "free an idempotency key",
                    self.store.tidy(key, Expect::Revision(revision)).await,
                );
            }
            Reserved::Nothing => {}
        }
        Err(cause)
    }

    async fn delete_attachments(&self, event: &Event) {
        self.process.tolerate("delete an unused payload", self.events.delete_attachments(event).await);
    }

    async fn first_messages(
        &self,
        project: &Snapshot,
        event: Event,
        payload: Box<RawValue>,
    ) -> Result<Vec<Outgoing>> {
        // The repair scan may have passed an event that was written so late, so its deliveries need rows.
        let is_late = self.ids.may_be_passed(event.id);
        if is_late || event.facts.deliver_at.is_some() {
            let deliveries = event.facts.targets.iter().map(|target| event.unrecorded(project, target));
            match Box::pin(self.deliveries.enrol(deliveries.collect())).await {
                Err(error) if is_late => return Err(error),
                enrolled => self.process.tolerate("schedule deliveries", enrolled),
            };
            return Ok(Vec::new());
        }
        let Event { id, kept_until, facts: Facts { event_type, targets, test, .. }, .. } = event;
        let content = Some(Content { event_type, payload, kept_until, test })
            .filter(Content::fits_a_message)
            .map(Arc::new);
        // The targets are in the order of the endpoints that they were chosen from.
        let mut endpoints = project.endpoints.iter();
        let endpoints =
            targets.iter().filter_map(|target| endpoints.find(|own| own.route.endpoint == target.endpoint));
        let messages = endpoints.map(|endpoint| {
            let (queue, content) = match endpoint.condition.is_slow() {
                true => (WorkQueue::Retries, None),
                false => (WorkQueue::Deliveries, content.clone()),
            };
            let (route, revision) = (endpoint.route.clone(), Some(project.revision));
            let message = Message::Delivery(DeliveryMessage {
                route,
                event: id,
                token: FIRST_TOKEN,
                revision,
                content,
            });
            Outgoing { queue, delay: Duration::ZERO, message }
        });
        Ok(messages.collect())
    }

    /// The reply, with no messages to send.
    fn reply_for(&self, event: &Event) -> Admitted {
        let delivery = |target: &Target| AcceptedDelivery {
            id: DeliveryId { event: event.id, endpoint: target.endpoint },
            endpoint_id: target.endpoint_id(),
        };
        let accepted = Accepted {
            id: event.id,
            event_type: event.facts.event_type.clone(),
            created_at: self.process.show(event.id.time()),
            deliveries: event.facts.targets.iter().map(delivery).collect(),
        };
        Admitted { accepted, messages: Vec::new() }
    }
}
