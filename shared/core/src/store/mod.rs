//! Typed records over the table port. Every change is a compare-and-swap on the item's revision.

pub mod keys;
mod leased;
mod locks;
mod scan;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use leased::Leased;
pub use locks::Locks;
pub use scan::{Scan, merge, range};

use crate::clock::{Mark, Timebase};
use crate::error::{Code, Error, Result};
use crate::json;
use crate::ports::{Change, Durability, Expect, Item, Key, Listing, Ports, Random, Table, Write, Written};
use crate::time::Time;

/// The newest version of the stored forms. Every earlier one is read too.
pub const ITEM_FORMAT: u8 = 2;

/// How often a change is tried against other writers.
pub const TRIES: u32 = 30;

/// For most types, an item's body says it all.
pub trait FromItem: Sized {
    fn from_item(item: &Item) -> Result<Self>;
}

impl<T: DeserializeOwned> FromItem for T {
    fn from_item(item: &Item) -> Result<Self> {
        if !(1..=ITEM_FORMAT).contains(&item.format) {
            return Err(unreadable(&item.key, &format!("it has format {}", item.format)));
        }
        // The parser's own words may quote what is stored.
        serde_json::from_str(&item.body).map_err(|error| {
            unreadable(&item.key, &format!("its body is wrong at column {}", error.column()))
        })
    }
}

pub trait Record: Serialize + FromItem + Clone + Send + Sync {
    fn key(&self) -> Key;

    fn listings(&self) -> Vec<Listing> {
        Vec::new()
    }

    fn expires(&self) -> Option<Time> {
        None
    }

    /// The oldest format that holds this record. During an upgrade, the functions of the last release
    /// then go on reading all that they can read rightly, and refuse only the rest.
    fn format(&self) -> u8 {
        1
    }
}

impl Record for Mark {
    fn key(&self) -> Key {
        keys::clock()
    }
}

#[derive(Clone, Debug)]
pub struct Stored<T> {
    pub value: T,
    pub revision: u64,
}

impl<T> Deref for Stored<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: FromItem> Stored<T> {
    pub fn read(item: &Item) -> Result<Self> {
        Ok(Self { value: T::from_item(item)?, revision: item.revision })
    }
}

impl<T> Stored<T> {
    pub fn unchanged(&self) -> Expect {
        Expect::Revision(self.revision)
    }
}

pub fn unreadable(key: &Key, why: &str) -> Error {
    Error::new(Code::Internal, format!("the item {:?} {:?} cannot be read: {why}", key.partition, key.sort))
}

pub fn contended(key: &Key) -> Error {
    Error::unavailable(format!("too many writers at once on {:?}", key.partition))
}

pub fn as_read<T>(known: Option<&Stored<T>>) -> Expect {
    known.map_or(Expect::Absent, Stored::unchanged)
}

/// For an item that is in no index.
pub fn unlisted(item: Item, expect: Expect) -> Write {
    Write { change: Change::Put(item, Vec::new()), expect }
}

pub fn deletion(key: Key, expect: Expect) -> Write {
    Write { change: Change::Delete(key), expect }
}

pub enum Put<T> {
    Done(Stored<T>),
    /// Holds what is there instead.
    Lost(Option<Stored<T>>),
}

impl<T> Put<T> {
    pub fn done(self) -> Option<Stored<T>> {
        match self {
            Self::Done(stored) => Some(stored),
            Self::Lost(_) => None,
        }
    }
}

#[derive(Clone)]
pub struct Store {
    pub table: Arc<dyn Table>,
    random: Arc<dyn Random>,
    locks: Arc<Locks<Key>>,
    clock: Timebase,
    durability: Durability,
}

impl Store {
    pub fn new(ports: &Ports, clock: Timebase) -> Self {
        let (table, random) = (ports.table.clone(), ports.random.clone());
        Self { table, random, locks: Arc::default(), clock, durability: Durability::Ordered }
    }

    pub fn with(&self, durability: Durability) -> Self {
        Self { durability, ..self.clone() }
    }

    pub fn random(&self) -> u64 {
        let mut bytes = [0; 8];
        self.random.fill(&mut bytes);
        u64::from_le_bytes(bytes)
    }

    pub fn item(&self, key: Key, body: String, blob: Option<Bytes>, expires: Option<Time>) -> Item {
        Item { key, format: 1, revision: self.random(), body, blob, expires }
    }

    /// The write that would store a record, and the revision that it would then have.
    pub fn stage<T: Record>(&self, value: &T, expect: Expect) -> (Write, u64) {
        let item = self.item(value.key(), json::to_string(value), None, value.expires());
        let item = Item { format: value.format(), ..item };
        let revision = item.revision;
        (Write { change: Change::Put(item, value.listings()), expect }, revision)
    }

    pub async fn get<T: FromItem>(&self, key: &Key) -> Result<Option<Stored<T>>> {
        self.table.get(key).await?.as_ref().map(Stored::read).transpose()
    }

    pub async fn write(&self, write: Write) -> Result<Written> {
        self.mark_the_time().await?;
        Ok(self.table.write(write, self.durability).await?)
    }

    /// Says whether every expectation held.
    pub async fn transact(&self, writes: Vec<Write>) -> Result<bool> {
        self.mark_the_time().await?;
        Ok(self.table.transact(writes).await?)
    }

    /// Lets the next start know a time that is later than any in what was stored.
    async fn mark_the_time(&self) -> Result<()> {
        let Timebase::Steady(clock) = &self.clock else { return Ok(()) };
        if clock.due_mark().is_none() {
            return Ok(());
        }
        Box::pin(async {
            let _turn = self.lock(&keys::clock()).await;
            if let Some(mark) = clock.due_mark() {
                self.table.write(self.stage(&mark, Expect::Anything).0, Durability::Ordered).await?;
                clock.note_stored(&mark);
            }
            Ok(())
        })
        .await
    }

    /// Writes an item that is in no index. Says whether the expectation held.
    pub async fn put_item(&self, item: Item, expect: Expect) -> Result<bool> {
        Ok(matches!(self.write(unlisted(item, expect)).await?, Written::Done))
    }

    pub async fn put<T: Record>(&self, value: T, expect: Expect) -> Result<Put<T>> {
        let (write, revision) = self.stage(&value, expect);
        Ok(match self.write(write).await? {
            Written::Done => Put::Done(Stored { value, revision }),
            Written::Conflict(item) => Put::Lost(item.as_ref().map(Stored::read).transpose()?),
        })
    }

    pub async fn delete(&self, key: Key, expect: Expect) -> Result<()> {
        self.write(deletion(key, expect)).await.map(drop)
    }

    /// Lines up this process's writers of one item, who would otherwise only spoil each other's tries.
    pub async fn lock(&self, key: &Key) -> locks::Held<'_, Key> {
        self.locks.lock(key.clone()).await
    }

    /// Reads, edits and writes until no other writer is in the way. `edit` gives `None` to change nothing.
    /// Returns what is stored in the end.
    pub async fn update<T: Record>(
        &self,
        key: &Key,
        edit: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Option<Stored<T>>> {
        let _turn = self.lock(key).await;
        self.update_from(key, self.get(key).await?, edit).await
    }

    /// Like `update`, but starts from what the caller believes to be there.
    pub async fn update_from<T: Record>(
        &self,
        key: &Key,
        known: Option<Stored<T>>,
        edit: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Option<Stored<T>>> {
        self.update_within(TRIES, key, known, edit).await
    }

    /// Like `update_from`, but gives up after so many writes.
    pub async fn update_within<T: Record>(
        &self,
        most: u32,
        key: &Key,
        mut known: Option<Stored<T>>,
        mut edit: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Option<Stored<T>>> {
        for tries in 0..most {
            let Some(next) = edit(known.as_deref()) else { return Ok(known) };
            match self.put(next, as_read(known.as_ref())).await? {
                Put::Done(stored) => return Ok(Some(stored)),
                Put::Lost(current) => known = current,
            }
            // What a conflict returns is stale after a pause, so most tries follow at once.
            if tries % 3 == 2 {
                self.back_off(tries / 3).await;
            }
        }
        Err(contended(key))
    }

    pub async fn back_off(&self, tries: u32) {
        let most = 10 << tries.min(5);
        tokio::time::sleep(Duration::from_millis(1 + self.random() % most)).await;
    }
}
