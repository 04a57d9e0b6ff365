//! What a type must say to be kept in the table.

use std::ops::Deref;

use hookspan_model::time::Time;
use hookspan_model::{Error, Result};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::ports::{Durability, Expect, IndexKey, Item, ItemKey};

/// The newest version of the stored forms. Every earlier one is read too.
const NEWEST_FORMAT: u8 = 2;

/// Most types are read from an item's body alone.
pub trait FromItem: Sized {
    fn from_item(item: &Item) -> Result<Self>;
}

impl<T: DeserializeOwned> FromItem for T {
    fn from_item(item: &Item) -> Result<Self> {
        if !(1..=NEWEST_FORMAT).contains(&item.format) {
            return Err(unreadable(&item.key, &format!("it has format {}", item.format)));
        }
        // The parser's own words may quote what is stored.
        let wrong = |error: serde_json::Error| format!("its body is wrong at column {}", error.column());
        serde_json::from_str(&item.body).map_err(|error| unreadable(&item.key, &wrong(error)))
    }
}

pub fn unreadable(key: &ItemKey, why: &str) -> Error {
    Error::internal(format!("the item {:?} {:?} cannot be read: {why}", key.partition, key.sort))
}

pub trait Record: Serialize + FromItem + Clone + Send + Sync {
    fn key(&self) -> ItemKey;

    /// When the sweep must look at it.
    fn due(&self) -> Option<Time> {
        None
    }

    /// Its places in the project and endpoint indexes.
    fn index_keys(&self) -> Vec<IndexKey> {
        Vec::new()
    }

    fn expires(&self) -> Expires {
        Expires::Never
    }

    /// A record survives a power cut unless it says that the engine can make it again.
    fn durability(&self) -> Durability {
        Durability::Synced
    }

    /// The oldest format that holds this record. During an upgrade, the functions of the last release
    /// then go on reading all that they can read rightly, and refuse only the rest.
    fn format(&self) -> u8 {
        1
    }
}

/// When the table may delete a record.
pub enum Expires {
    Never,
    At(Time),
    /// At a time that a caller was told, which is by the wall clock.
    AtWallTime(Time),
}

/// A record with the revision that it was read or written at.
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

/// Expects the item to be as it was read, or still absent.
pub fn as_read<T>(known: Option<&Stored<T>>) -> Expect {
    known.map_or(Expect::Absent, Stored::unchanged)
}
