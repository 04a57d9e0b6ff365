//! An item as DynamoDB attributes. Names are billed as part of every write, so they are short.

use std::collections::HashMap;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue;
use bytes::Bytes;
use hookspan_core::ports::{Index, IndexKey, Item, ItemKey, PortError, PortResult};
use hookspan_model::time::Time;
use miniz_oxide::deflate::compress_to_vec;
use miniz_oxide::inflate::decompress_to_vec_with_limit;

pub type Attributes = HashMap<String, AttributeValue>;

pub const PARTITION: &str = "p";
pub const SORT: &str = "s";
pub const REVISION: &str = "r";
const FORMAT: &str = "f";
const BODY: &str = "b";
const BLOB: &str = "d";
/// In place of `BODY` and `BLOB`: the two as one DEFLATE stream.
const PACKED: &str = "z";
/// Where the blob starts in the unpacked bytes. Absent if there is no blob.
const BLOB_START: &str = "n";
/// The table's TTL attribute, in Unix seconds.
const EXPIRES: &str = "x";

/// What a range reads: all but `BLOB`.
pub const WITHOUT_BLOB: &str = "p,s,f,r,b,z,n,x";

const WRITE_UNIT: usize = 1024;
/// Above anything that is packed, since an item is at most 400 KB to begin with.
const MOST_UNPACKED: usize = 1 << 20;
const COMPRESSION_LEVEL: u8 = 4;

/// The names of an index and of its key attributes, as the template has them.
pub struct IndexNames {
    pub index: &'static str,
    pub partition: &'static str,
    pub sort: &'static str,
}

pub fn index_names(index: Index) -> IndexNames {
    let (index, partition, sort) = match index {
        Index::Due => ("due", "dp", "ds"),
        Index::Project => ("project", "pp", "ps"),
        Index::Endpoint => ("endpoint", "ep", "es"),
    };
    IndexNames { index, partition, sort }
}

pub fn key(key: &ItemKey) -> Attributes {
    [text(PARTITION, &key.partition), text(SORT, &key.sort)].into()
}

/// As a number it would take up to 11 bytes.
pub fn revision(revision: u64) -> AttributeValue {
    AttributeValue::B(Blob::new(revision.to_be_bytes()))
}

pub fn encode(item: &Item, index_keys: &[IndexKey]) -> Attributes {
    let mut attributes = key(&item.key);
    attributes.extend([number(FORMAT, item.format), (REVISION.into(), revision(item.revision))]);
    attributes.extend(item.expires.map(|expires| number(EXPIRES, expires.0.div_ceil(1000))));
    for IndexKey { index, key } in index_keys {
        let names = index_names(*index);
        attributes.extend([text(names.partition, &key.partition), text(names.sort, &key.sort)]);
    }

    let rest = size(&attributes);
    let units = |content: &Attributes| (rest + size(content)).div_ceil(WRITE_UNIT);
    let plain = plain(item);
    // An item stays readable in the console unless packing it saves a write unit.
    let packed = (units(&plain) > 1).then(|| packed(item)).filter(|packed| units(packed) < units(&plain));
    attributes.extend(packed.unwrap_or(plain));
    attributes
}

fn plain(item: &Item) -> Attributes {
    let blob = item.blob.as_ref().map(|blob| binary(BLOB, blob.to_vec()));
    [text(BODY, &item.body)].into_iter().chain(blob).collect()
}

fn packed(item: &Item) -> Attributes {
    let both = [item.body.as_bytes(), item.blob.as_deref().unwrap_or_default()].concat();
    let start = item.blob.as_ref().map(|_| number(BLOB_START, item.body.len()));
    [binary(PACKED, compress_to_vec(&both, COMPRESSION_LEVEL))].into_iter().chain(start).collect()
}

/// The size that DynamoDB bills.
fn size(attributes: &Attributes) -> usize {
    let value_size = |value: &AttributeValue| match value {
        AttributeValue::S(text) => text.len(),
        AttributeValue::B(bytes) => bytes.as_ref().len(),
        AttributeValue::N(digits) => digits.len().div_ceil(2) + 1,
        _ => 1,
    };
    attributes.iter().map(|(name, value)| name.len() + value_size(value)).sum()
}

pub fn decode(attributes: Attributes) -> PortResult<Item> {
    Stored(attributes).item().ok_or_else(foreign)
}

pub fn foreign() -> PortError {
    PortError::Unavailable("the table holds an item that Hookspan did not write".into())
}

/// Each method takes one part out, and gives `None` if it is missing or malformed.
pub struct Stored(pub Attributes);

impl Stored {
    fn item(mut self) -> Option<Item> {
        let (body, blob) = match self.binary(PACKED) {
            Some(packed) => self.unpack(&packed)?,
            None => (self.text(BODY)?, self.binary(BLOB)),
        };
        Some(Item {
            key: self.key()?,
            format: self.number(FORMAT)?,
            revision: u64::from_be_bytes(self.binary(REVISION)?.try_into().ok()?),
            body,
            blob: blob.map(Bytes::from),
            expires: self.number(EXPIRES).map(|seconds: u64| Time(seconds.saturating_mul(1000))),
        })
    }

    fn unpack(&mut self, packed: &[u8]) -> Option<(String, Option<Vec<u8>>)> {
        let mut body = decompress_to_vec_with_limit(packed, MOST_UNPACKED).ok()?;
        let blob = match self.number(BLOB_START) {
            Some(start) if start > body.len() => return None,
            start => start.map(|start| body.split_off(start)),
        };
        body.shrink_to_fit();
        Some((String::from_utf8(body).ok()?, blob))
    }

    pub fn key(&mut self) -> Option<ItemKey> {
        Some(ItemKey { partition: self.text(PARTITION)?, sort: self.text(SORT)? })
    }

    pub fn text(&mut self, name: &str) -> Option<String> {
        let AttributeValue::S(text) = self.0.remove(name)? else { return None };
        Some(text)
    }

    fn binary(&mut self, name: &str) -> Option<Vec<u8>> {
        let AttributeValue::B(bytes) = self.0.remove(name)? else { return None };
        Some(bytes.into_inner())
    }

    fn number<N: std::str::FromStr>(&mut self, name: &str) -> Option<N> {
        self.0.remove(name)?.as_n().ok()?.parse().ok()
    }
}

fn text(name: &str, value: &str) -> (String, AttributeValue) {
    (name.into(), AttributeValue::S(value.into()))
}

fn binary(name: &str, value: Vec<u8>) -> (String, AttributeValue) {
    (name.into(), AttributeValue::B(Blob::new(value)))
}

fn number(name: &str, value: impl ToString) -> (String, AttributeValue) {
    (name.into(), AttributeValue::N(value.to_string()))
}

#[cfg(test)]
mod tests;
