//! Typed records over the table. Every change is a compare-and-swap on the item's revision.

mod cache;
pub mod item_keys;
mod locks;
mod record;
mod scan;
mod tries;

use std::sync::Arc;

use bytes::Bytes;
use futures::StreamExt;
use hookspan_model::time::Time;
use hookspan_model::{Result, json};

pub use cache::{Cache, Freshness, Leased, cache, entry_of};
use locks::{Guard, Locks};
pub use record::{Expires, FromItem, Record, Stored, as_read, unreadable};
pub use scan::{Scan, merge, range};
pub use tries::{TRIES, Tries};

use crate::ports::{Capabilities, Durability, Expect, Item, ItemKey, Operation, Table, Write, Written};
use crate::process::Process;
use crate::process::clock::{Mark, Timebase};

pub enum Put<T> {
    Done(Stored<T>),
    /// The expectation failed. Holds what is there instead.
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

/// The write of an item that is in no index.
pub fn plain_write(item: Item, expect: Expect) -> Write {
    Write { operation: Operation::Put(item, Vec::new()), expect }
}

pub fn deletion(key: ItemKey, expect: Expect) -> Write {
    Write { operation: Operation::Delete(key), expect }
}

#[derive(Clone)]
pub struct Store {
    pub table: Arc<dyn Table>,
    pub capabilities: Capabilities,
    process: Process,
    locks: Arc<Locks<ItemKey>>,
}

impl Store {
    pub fn new(table: Arc<dyn Table>, capabilities: Capabilities, process: Process) -> Self {
        Self { table, capabilities, process, locks: Arc::default() }
    }

    pub async fn get<T: FromItem>(&self, key: &ItemKey) -> Result<Option<Stored<T>>> {
        self.table.get(key).await?.as_ref().map(Stored::read).transpose()
    }

    pub async fn put<T: Record>(&self, value: T, expect: Expect) -> Result<Put<T>> {
        let (write, revision) = self.stage(&value, expect);
        Ok(match self.write(write, value.durability()).await? {
            Written::Done => Put::Done(Stored { value, revision }),
            Written::Conflict(item) => Put::Lost(item.as_ref().map(Stored::read).transpose()?),
        })
    }

    pub async fn delete(&self, record: &impl Record, expect: Expect) -> Result<()> {
        self.write(deletion(record.key(), expect), record.durability()).await.map(drop)
    }

    /// Deletes an item for the sake of tidying up, which can be done again after a power cut.
    pub async fn tidy(&self, key: ItemKey, expect: Expect) -> Result<()> {
        self.write(deletion(key, expect), Durability::Ordered).await.map(drop)
    }

    /// Reads, edits and writes until no other writer is in the way, and returns what is stored in the end.
    /// `edit` returns the new record, or nothing to leave it as it is.
    pub async fn update<T: Record>(
        &self,
        key: &ItemKey,
        edit: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Option<Stored<T>>> {
        let _guard = self.lock(key).await;
        self.update_from(self.get(key).await?, TRIES, edit).await
    }

    /// Like `update`, but starts from what the caller believes to be there, and makes at most so many writes.
    pub async fn update_from<T: Record>(
        &self,
        mut known: Option<Stored<T>>,
        most: u32,
        mut edit: impl FnMut(Option<&T>) -> Option<T>,
    ) -> Result<Option<Stored<T>>> {
        let mut tries = Tries::new(&self.process, most);
        while let Some(next) = edit(known.as_deref()) {
            let key = next.key();
            match self.put(next, as_read(known.as_ref())).await? {
                Put::Done(stored) => return Ok(Some(stored)),
                Put::Lost(current) => known = current,
            }
            tries.lost(&key).await?;
        }
        Ok(known)
    }

    /// Lines up this process's writers of one item, who would otherwise only spoil each other's tries.
    pub async fn lock(&self, key: &ItemKey) -> Guard<'_, ItemKey> {
        self.locks.lock(key.clone()).await
    }

    /// A new item with a new revision, for what is not a `Record`.
    pub fn item(&self, key: ItemKey, body: String, blob: Option<Bytes>, expires: Option<Time>) -> Item {
        Item { key, format: 1, revision: self.process.random(), body, blob, expires }
    }

    /// The write that would store a record, and the revision that it would then have.
    pub fn stage(&self, record: &impl Record, expect: Expect) -> (Write, u64) {
        let expires = match record.expires() {
            Expires::Never => None,
            Expires::At(time) => Some(time),
            Expires::AtWallTime(time) => Some(self.process.now() + time.since(self.process.wall_time())),
        };
        let item = self.item(record.key(), json::to_string(record), None, expires);
        let (revision, mut index_keys) = (item.revision, record.index_keys());
        index_keys.extend(record.due().map(|due| item_keys::due(&item.key, due)));
        let operation = Operation::Put(Item { format: record.format(), ..item }, index_keys);
        (Write { operation, expect }, revision)
    }

    pub async fn write(&self, write: Write, durability: Durability) -> Result<Written> {
        self.mark_the_time().await?;
        Ok(self.table.write(write, durability).await?)
    }

    /// Makes all the writes, synced, or none of them.
    pub async fn transact(&self, writes: Vec<Write>) -> Result<Written> {
        self.mark_the_time().await?;
        Ok(if self.table.transact(writes).await? { Written::Done } else { Written::Conflict(None) })
    }

    /// Lets the next start know a time that is later than any in what was stored.
    async fn mark_the_time(&self) -> Result<()> {
        let Timebase::Steady(clock) = &self.process.clock else { return Ok(()) };
        if clock.due_mark().is_none() {
            return Ok(());
        }
        Box::pin(async {
            let _guard = self.lock(&item_keys::clock()).await;
            if let Some(mark) = clock.due_mark() {
                self.table.write(self.stage(&mark, Expect::Anything).0, Durability::Ordered).await?;
                clock.note_stored(&mark);
            }
            Ok(())
        })
        .await
    }

    /// Runs the calls as many at a time as suits the table, and gives their results in order.
    pub fn each<F: Future, I: IntoIterator<Item = F>>(
        &self,
        calls: I,
    ) -> impl Future<Output = Vec<F::Output>> + use<F, I> {
        let calls: Vec<F> = calls.into_iter().collect();
        futures::stream::iter(calls).buffered(self.capabilities.parallel_calls).collect()
    }

    /// Like `each`. All the calls are made even if one fails.
    pub fn try_each<T, F: Future<Output = Result<T>>, I: IntoIterator<Item = F>>(
        &self,
        calls: I,
    ) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I> {
        let results = self.each(calls);
        async { results.await.into_iter().collect() }
    }
}

impl Record for Mark {
    fn key(&self) -> ItemKey {
        item_keys::clock()
    }
}
