//! Idempotency keys. A key is reserved before its event is written, so one of any number of racing
//! publishers writes it, and the others wait to give its reply.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Draft, Event};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::{EventId, Incarnation};
use crate::json;
use crate::ports::{Expect, Item, Key};
use crate::store::{Stored, keys};

#[derive(Serialize, Deserialize)]
pub(super) struct Reservation {
    #[serde(rename = "e")]
    pub event: EventId,
    /// Of the type and the payload. It outlasts an erased payload.
    #[serde(rename = "d")]
    digest: String,
}

pub(super) enum Reserved {
    /// With the reservation's revision, if the event has a key.
    Ours(Option<u64>),
    Taken,
}

pub(super) enum Earlier {
    /// This request repeats the one that published that event.
    Same(Box<Event>),
    /// The key is unused, or its event is gone or never came. A new reservation must expect this.
    Free(Expect),
}

impl Draft {
    fn digest(&self) -> String {
        keys::digest(&[&self.event_type, self.payload.get()])
    }

    fn reservation_key(&self, project: Incarnation) -> Option<Key> {
        self.idempotency_key.as_deref().map(|key| keys::reservation(project, key))
    }
}

impl Engine {
    /// `None` if the event has no key.
    pub(super) fn new_reservation(&self, draft: &Draft, event: &Event) -> Option<Item> {
        let key = draft.reservation_key(event.project)?;
        let body = json::to_string(&Reservation { event: event.id, digest: draft.digest() });
        Some(self.store.item(key, body, None, Some(event.kept_until)))
    }

    pub(super) async fn reserve(&self, reservation: Option<Item>, expect: Expect) -> Result<Reserved> {
        let Some(item) = reservation else { return Ok(Reserved::Ours(None)) };
        let revision = item.revision;
        Ok(match self.store.put_item(item, expect).await? {
            true => Reserved::Ours(Some(revision)),
            false => Reserved::Taken,
        })
    }

    /// For an event that is sure not to be written, so that the next try need not wait for it.
    pub(super) async fn unreserve(&self, draft: &Draft, project: Incarnation, revision: Option<u64>) {
        if let Some((key, revision)) = draft.reservation_key(project).zip(revision) {
            self.tolerate(
                "free an idempotency key",
                self.store.delete(key, Expect::Revision(revision)).await,
            );
        }
    }

    pub(super) async fn reservation(
        &self,
        project: Incarnation,
        key: &str,
    ) -> Result<Option<Stored<Reservation>>> {
        self.store.get(&keys::reservation(project, key)).await
    }

    /// What became of the last use of the draft's key. Waits if its event is still being written.
    pub(super) async fn earlier_use(&self, draft: &Draft, project: Incarnation) -> Result<Earlier> {
        let Some(key) = &draft.idempotency_key else { return Ok(Earlier::Free(Expect::Absent)) };
        let (mut wait, began) = (Duration::from_millis(2), self.now());
        while self.now().since(began) < Duration::from_secs(12) {
            let Some(reservation) = self.reservation(project, key).await? else {
                return Ok(Earlier::Free(Expect::Absent));
            };
            // Taken before the read: only then does a missing event mean that it never comes.
            let settled = reservation.event < self.horizon();
            match self.entry(project, reservation.event).await? {
                Some(entry) if !self.is_retained(&entry) => {
                    return Ok(Earlier::Free(reservation.unchanged()));
                }
                Some(entry) if reservation.digest == draft.digest() => {
                    return Ok(Earlier::Same(Box::new(entry.event)));
                }
                Some(_) => {
                    let detail = "the idempotency key was used with another type or other payload bytes; use a new key";
                    return Err(Error::new(Code::IdempotencyConflict, detail).about(reservation.event));
                }
                None if settled => return Ok(Earlier::Free(reservation.unchanged())),
                None => tokio::time::sleep(wait).await,
            }
            wait = (wait * 2).min(Duration::from_millis(500));
        }
        Err(Error::unavailable("an earlier request with the same idempotency key has not ended"))
    }
}
