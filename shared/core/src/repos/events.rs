//! One event's items: the event itself, and beside the log its payload's parts, its tags and the reservation
//! of its idempotency key.

use bytes::Bytes;
use hookspan_model::event::{Entry, Event, Facts};
use hookspan_model::id::{EventId, Incarnation};
use hookspan_model::time::Time;
use hookspan_model::{Result, json};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::ports::{Durability, Expect, Item, ItemKey, Written};
use crate::process::Process;
use crate::store::{FromItem, Store, Stored, TRIES, Tries, item_keys, plain_write, unreadable};

/// A larger payload has items of its own, so that the log stays cheap to read and to write.
const INLINE_BYTES: usize = 4096;

/// Under the table's 400 KB for an item.
const PART_BYTES: usize = 350 * 1024;

/// Says which event has an idempotency key.
#[derive(Serialize, Deserialize)]
pub struct Reservation {
    #[serde(rename = "e")]
    pub event: EventId,
    /// Of the type and the payload, so that a repeat is recognised even after the payload is erased.
    #[serde(rename = "d")]
    pub digest: String,
}

pub fn read_event(project: Incarnation, item: &Item) -> Result<Event> {
    let id = EventId::from_bare(&item.key.sort).map_err(|_| unreadable(&item.key, "it is not an event"))?;
    Ok(Event { project, id, kept_until: item.expires.unwrap_or(Time::END), facts: Facts::from_item(item)? })
}

fn key_of(event: &Event) -> ItemKey {
    item_keys::event(event.project, event.id)
}

fn part_keys(event: &Event) -> impl Iterator<Item = ItemKey> {
    let bytes = event.facts.payload_bytes;
    let parts = if bytes > INLINE_BYTES { bytes.div_ceil(PART_BYTES) } else { 0 };
    (0..parts).map(|part| item_keys::payload_part(event.project, event.id, part))
}

fn tag_keys(event: &Event) -> impl Iterator<Item = ItemKey> {
    let partition = |tag: &String| item_keys::tag(event.project, event.id.shard(), tag);
    event.facts.tags.iter().map(move |tag| ItemKey::new(partition(tag), event.id.bare().to_string()))
}

fn key_digest(facts: &Facts) -> Option<String> {
    facts.idempotency_key.as_deref().map(|key| item_keys::digest(&[key])).or_else(|| facts.key_digest.clone())
}

fn reservation_key(event: &Event) -> Option<ItemKey> {
    key_digest(&event.facts).map(|digest| item_keys::reservation_of_digest(event.project, &digest))
}

/// Every item outside the log that belongs to the event.
pub fn keys_beside_log(event: &Event) -> Vec<ItemKey> {
    part_keys(event).chain(tag_keys(event)).chain(reservation_key(event)).collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Present,
    Gone,
}

#[derive(Clone)]
pub struct Events {
    pub store: Store,
    pub process: Process,
}

impl Events {
    /// The event, and its payload if that is small.
    pub async fn get(&self, project: Incarnation, id: EventId) -> Result<Option<(Event, Option<Bytes>)>> {
        let item = self.store.table.get(&item_keys::event(project, id)).await?;
        item.map(|item| Ok((read_event(project, &item)?, item.blob))).transpose()
    }

    pub async fn reservation(&self, project: Incarnation, key: &str) -> Result<Option<Stored<Reservation>>> {
        self.store.get(&item_keys::reservation(project, key)).await
    }

    /// The item that an event is stored as.
    pub fn item(&self, event: &Event, payload: &RawValue) -> Item {
        let payload = payload.get().as_bytes();
        let inline = (payload.len() <= INLINE_BYTES).then(|| Bytes::copy_from_slice(payload));
        self.store.item(key_of(event), json::to_string(&event.facts), inline, Some(event.kept_until))
    }

    /// Stores the payload's parts and the tags. They go before the event, so an event that exists is whole.
    pub async fn store_attachments(&self, event: &Event, payload: &RawValue) -> Result<()> {
        let parts = part_keys(event).zip(payload.get().as_bytes().chunks(PART_BYTES));
        let parts = parts.map(|(key, part)| (key, Some(Bytes::copy_from_slice(part))));
        let item = |(key, blob)| self.store.item(key, "{}".into(), blob, Some(event.kept_until));
        let items: Vec<_> = parts.chain(tag_keys(event).map(|key| (key, None))).map(item).collect();
        if !items.is_empty() {
            let write = |item| self.store.write(plain_write(item, Expect::Anything), Durability::Ordered);
            Box::pin(self.store.try_each(items.into_iter().map(write))).await?;
        }
        Ok(())
    }

    pub async fn delete_attachments(&self, event: &Event) -> Result<()> {
        let keys = part_keys(event).chain(tag_keys(event));
        self.store.try_each(keys.map(|key| self.store.tidy(key, Expect::Anything))).await.map(drop)
    }

    /// Takes what `get` returned. `None` if the payload is erased or has expired.
    pub async fn payload(&self, event: &Event, inline: Option<Bytes>) -> Result<Option<Box<RawValue>>> {
        if event.facts.erased {
            return Ok(None);
        }
        let read =
            |key: ItemKey| async move { Ok(self.store.table.get(&key).await?.and_then(|part| part.blob)) };
        let parts = self.store.try_each(part_keys(event).map(read)).await?;
        let Some(parts) = parts.into_iter().collect::<Option<Vec<_>>>() else { return Ok(None) };
        // Most payloads are in one piece, which is then not copied.
        let mut pieces = inline.into_iter().chain(parts);
        let mut bytes = Vec::from(pieces.next().unwrap_or_default());
        bytes.reserve_exact(event.facts.payload_bytes.saturating_sub(bytes.len()));
        pieces.for_each(|piece| bytes.extend_from_slice(&piece));
        let text = String::from_utf8(bytes).ok().filter(|text| text.len() == event.facts.payload_bytes);
        let payload = text.and_then(|text| RawValue::from_string(text).ok());
        payload.map(Some).ok_or_else(|| unreadable(&key_of(event), "its payload is damaged"))
    }

    /// Like `payload`, for an event that was read from the log, which leaves payloads out.
    pub async fn payload_of(&self, event: &Event) -> Result<Option<Box<RawValue>>> {
        match self.get(event.project, event.id).await? {
            Some((event, inline)) => self.payload(&event, inline).await,
            None => Ok(None),
        }
    }

    /// Keeps the event, and all that belongs to it, at least until then.
    pub async fn keep(&self, project: Incarnation, id: EventId, until: Time) -> Result<Presence> {
        let Some((event, _)) = self.get(project, id).await? else { return Ok(Presence::Gone) };
        if event.kept_until < until {
            // The event goes last, since its expiry vouches for the others'.
            for key in keys_beside_log(&event).iter().chain([&key_of(&event)]) {
                let extend = |item: Item| {
                    Ok((item.expires < Some(until)).then_some(Item { expires: Some(until), ..item }))
                };
                self.rewrite(key, Durability::Ordered, extend).await?;
            }
        }
        Ok(Presence::Present)
    }

    /// Takes the payload, tags and idempotency key out of the event's item. A digest keeps the key used.
    pub async fn leave_tombstone(&self, known: &Event) -> Result<()> {
        let erase = |item: Item| {
            let facts = Facts::from_item(&item)?;
            let (idempotency_key, key_digest, tags) = (None, key_digest(&facts), Vec::new());
            let facts = Facts { erased: true, payload_bytes: 0, idempotency_key, key_digest, tags, ..facts };
            Ok(Some(Item { body: json::to_string(&facts), blob: None, ..item }))
        };
        self.rewrite(&key_of(known), Durability::Synced, erase).await
    }

    /// Deletes an event with its rows. The event goes last, since nothing else leads to the rest.
    pub async fn delete(&self, Entry { event, rows }: &Entry) -> Result<()> {
        self.delete_attachments(event).await?;
        // A later event may have the idempotency key by now.
        if let Some(key) = reservation_key(event)
            && let Some(own) = self.store.get::<Reservation>(&key).await?.filter(|own| own.event == event.id)
        {
            self.store.tidy(key, own.unchanged()).await?;
        }
        for key in rows.iter().map(|row| item_keys::delivery(event.project, row.id())).chain([key_of(event)])
        {
            self.store.tidy(key, Expect::Anything).await?;
        }
        Ok(())
    }

    /// Replaces an item, if it exists and `edit` returns another.
    async fn rewrite(
        &self,
        key: &ItemKey,
        durability: Durability,
        edit: impl Fn(Item) -> Result<Option<Item>>,
    ) -> Result<()> {
        let mut tries = Tries::new(&self.process, TRIES);
        while let Some(item) = self.store.table.get(key).await? {
            let expect = Expect::Revision(item.revision);
            let Some(next) = edit(Item { revision: self.process.random(), ..item })? else { break };
            match self.store.write(plain_write(next, expect), durability).await? {
                Written::Done => break,
                Written::Conflict(_) => tries.lost_and_pause(key).await?,
            }
        }
        Ok(())
    }
}
