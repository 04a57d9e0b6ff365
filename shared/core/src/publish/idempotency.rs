//! Idempotency keys. A key is reserved before its event is written, so one of any number of racing
//! publishers writes the event, and the others wait to give its reply.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use hookspan_model::event::Event;
use hookspan_model::id::Incarnation;
use hookspan_model::{Error, ErrorKind, Result, json};

use super::{Draft, Publisher};
use crate::ports::{Durability, Expect, Item, ItemKey, Written};
use crate::repos::events::Reservation;
use crate::store::{item_keys, plain_write};

/// Longer than any publisher can take between its reservation and its event.
const LONGEST_WAIT: Duration = Duration::from_secs(12);

pub(super) enum Reserved {
    /// There was nothing to reserve.
    Nothing,
    /// With the reservation's revision.
    Ours(ItemKey, u64),
    Taken,
}

pub(super) enum Earlier {
    /// This request repeats the one that published that event.
    Same(Box<Event>),
    /// The key is unused, or its event is gone or never came. A new reservation must expect this.
    Free(Expect),
}

impl Publisher {
    /// `None` if the event has no key.
    pub(super) fn new_reservation(&self, draft: &Draft, event: &Event) -> Option<Item> {
        let key = item_keys::reservation(event.project, draft.idempotency_key.as_deref()?);
        let body = json::to_string(&Reservation { event: event.id, digest: draft.digest() });
        Some(self.store.item(key, body, None, Some(event.kept_until)))
    }

    pub(super) async fn reserve(&self, reservation: Option<Item>, expect: Expect) -> Result<Reserved> {
        let Some(item) = reservation else { return Ok(Reserved::Nothing) };
        let ours = Reserved::Ours(item.key.clone(), item.revision);
        Ok(match self.store.write(plain_write(item, expect), Durability::Ordered).await? {
            Written::Done => ours,
            Written::Conflict(_) => Reserved::Taken,
        })
    }

    /// What became of the last use of the draft's key. Waits if its event is still being written.
    pub(super) async fn earlier_use(&self, draft: &Draft, project: Incarnation) -> Result<Earlier> {
        let Some(key) = &draft.idempotency_key else { return Ok(Earlier::Free(Expect::Absent)) };
        let waits = ExponentialBuilder::new().with_min_delay(Duration::from_millis(2));
        let waits = waits.with_max_delay(Duration::from_millis(500)).with_total_delay(Some(LONGEST_WAIT));
        for wait in waits.without_max_times().build() {
            let Some(reservation) = self.events.reservation(project, key).await? else {
                return Ok(Earlier::Free(Expect::Absent));
            };
            // This is taken before the read: only then does a missing event mean that it never comes.
            let settled = reservation.event < self.ids.horizon();
            match self.log.entry(project, reservation.event).await? {
                Some(entry) if !self.retention.shows(&entry, self.process.now()) => {
                    return Ok(Earlier::Free(reservation.unchanged()));
                }
                Some(entry) if reservation.digest == draft.digest() => {
                    return Ok(Earlier::Same(Box::new(entry.event)));
                }
                Some(_) => {
                    let cause = "the idempotency key was used with another type or other payload bytes; use a new key";
                    return Err(Error {
                        event: Some(reservation.event),
                        ..Error::new(ErrorKind::IdempotencyConflict, cause)
                    });
                }
                None if settled => return Ok(Earlier::Free(reservation.unchanged())),
                None => tokio::time::sleep(wait).await,
            }
        }
        Err(Error::unavailable("an earlier request with the same idempotency key has not ended"))
    }
}
