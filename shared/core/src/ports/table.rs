//! The table: items in sorted partitions, conditional writes, and three sparse indexes.

use async_trait::async_trait;
use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::PortResult;
use hookspan_model::time::Time;

/// Neither part is empty. Sort keys compare as bytes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ItemKey {
    pub partition: String,
    pub sort: String,
}

impl ItemKey {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// With its keys, at most 400 KB.
#[derive(Clone, PartialEq, Eq)]
pub struct Item {
    pub key: ItemKey,
    /// The version of the stored form.
    pub format: u8,
    /// Random for each write, so that a write that is retried can recognise itself.
    pub revision: u64,
    /// JSON.
    pub body: String,
    /// A payload, or part of one.
    pub blob: Option<Bytes>,
    /// The back end deletes the item at some time after this, to the second. Until then it is still read.
    pub expires: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Index {
    /// What the sweep must look at, by time.
    Due,
    /// A project's deliveries that have not succeeded; also the lists of projects and endpoints.
    Project,
    /// An endpoint's deliveries that have not succeeded; also endpoints by health.
    Endpoint,
}

/// An item's place in one index. No two items share a place.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexKey {
    pub index: Index,
    pub key: ItemKey,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Expect {
    Anything,
    Absent,
    Revision(u64),
}

#[derive(Clone)]
pub enum Operation {
    /// Replaces the whole item, and its places in the indexes.
    Put(Item, Vec<IndexKey>),
    Delete(ItemKey),
}

#[derive(Clone)]
pub struct Write {
    pub operation: Operation,
    pub expect: Expect,
}

impl Write {
    pub fn key(&self) -> &ItemKey {
        match &self.operation {
            Operation::Put(item, _) => &item.key,
            Operation::Delete(key) => key,
        }
    }
}

/// DynamoDB makes every write `Synced`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// Survives a power cut, and so does every write that was done before it.
    Synced,
    /// Survives the process. A power cut may take it, together with all later writes.
    Ordered,
}

pub enum Written {
    Done,
    /// The expectation failed. Holds what is there instead.
    Conflict(Option<Item>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
}

/// The sort keys from `low` to `high`, both included, in one partition. Neither bound is empty;
/// if `low` is past `high` the range holds nothing.
#[derive(Clone, Debug)]
pub struct Range {
    pub partition: String,
    pub low: String,
    pub high: String,
    pub order: Order,
    /// At least 1.
    pub limit: usize,
}

/// The start of a range. It may be shorter than the limit (a page ends at about 1 MB), but it is never
/// empty while `more` is set. `more` may be set although nothing follows.
pub struct Slice<T> {
    pub items: Vec<T>,
    pub more: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexEntry {
    /// The sort key in the index.
    pub sort: String,
    /// The item's key.
    pub key: ItemKey,
}

#[async_trait]
pub trait Table: Send + Sync {
    /// Sees every write that is done.
    async fn get(&self, key: &ItemKey) -> PortResult<Option<Item>>;

    /// Sees every write that is done. Items come without their blobs.
    async fn range(&self, range: &Range) -> PortResult<Slice<Item>>;

    /// May lag behind the items.
    async fn index_range(&self, index: Index, range: &Range) -> PortResult<Slice<IndexEntry>>;

    /// A put that finds its own revision already there is `Done`.
    async fn write(&self, write: Write, durability: Durability) -> PortResult<Written>;

    /// All or nothing, and synced; at most 10 writes, to different items. `false` means that an
    /// expectation failed or another writer was in the way.
    async fn transact(&self, writes: Vec<Write>) -> PortResult<bool>;
}
