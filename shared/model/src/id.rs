//! The ids that Hookspan makes. Their text sorts as their values do.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use data_encoding::{Encoding, Specification};
use serde::{Deserialize, Serialize};

use crate::time::Time;

static BASE32: LazyLock<Encoding> = LazyLock::new(|| {
    let mut specification = Specification::new();
    specification.symbols.push_str("0123456789abcdefghjkmnpqrstvwxyz");
    specification.translate.from.push_str("ABCDEFGHJKMNPQRSTVWXYZ");
    specification.translate.to.push_str("abcdefghjkmnpqrstvwxyz");
    specification.encoding().expect("32 distinct symbols")
});

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not an id that Hookspan made")]
pub struct MalformedId;

pub fn encode(bytes: &[u8]) -> impl fmt::Display {
    BASE32.encode_display(bytes)
}

fn decode<const N: usize>(text: &str) -> Result<[u8; N], MalformedId> {
    let mut bytes = [0; N];
    if text.len() != BASE32.encode_len(N) {
        return Err(MalformedId);
    }
    BASE32.decode_mut(text.as_bytes(), &mut bytes).map_err(|_| MalformedId)?;
    Ok(bytes)
}

/// Gives a type with `Display` and `FromStr` that same text in JSON and in `Debug`.
macro_rules! as_text {
    ($type:ty) => {
        impl std::fmt::Debug for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, formatter)
            }
        }

        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_str(self)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
            }
        }
    };
}
pub(crate) use as_text;

/// A random number that tells a project or endpoint from an earlier one with the same id. Item keys hold
/// this and not the id, so one that is made again inherits nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Incarnation(pub u64);

impl fmt::Display for Incarnation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        encode(&self.0.to_be_bytes()).fmt(formatter)
    }
}

impl FromStr for Incarnation {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        decode(text).map(|bytes| Self(u64::from_be_bytes(bytes)))
    }
}
as_text!(Incarnation);

/// 48 bits of milliseconds, 16 of sequence, 56 random, and 8 for the shard that the event is stored in.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EventId([u8; 16]);

impl EventId {
    pub const MIN: Self = Self([0; 16]);
    pub const MAX: Self = Self([u8::MAX; 16]);

    /// `tick` is the milliseconds shifted left by 16, plus the sequence.
    pub fn new(tick: u64, random: u64, shard: u8) -> Self {
        Self((u128::from(tick) << 64 | u128::from(random << 8) | u128::from(shard)).to_be_bytes())
    }

    /// Sorts before every event of that millisecond.
    pub fn first_at(time: Time) -> Self {
        Self::new(time.0 << 16, 0, 0)
    }

    pub fn time(self) -> Time {
        Time((u128::from_be_bytes(self.0) >> 80) as u64)
    }

    pub fn shard(self) -> u8 {
        self.0[15]
    }

    /// The least id after this one.
    pub fn next(self) -> Self {
        Self(u128::from_be_bytes(self.0).saturating_add(1).to_be_bytes())
    }

    /// The id without its prefix, as sort keys hold it.
    pub fn bare(&self) -> impl fmt::Display {
        encode(&self.0)
    }

    pub fn from_bare(text: &str) -> Result<Self, MalformedId> {
        decode(text).map(Self)
    }
}

impl fmt::Display for EventId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "evt_{}", self.bare())
    }
}

impl FromStr for EventId {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        Self::from_bare(text.strip_prefix("evt_").ok_or(MalformedId)?)
    }
}
as_text!(EventId);

/// Derived from its event and endpoint, so a delivery has an id before it has a row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DeliveryId {
    pub event: EventId,
    pub endpoint: Incarnation,
}

impl DeliveryId {
    /// Sorts before every delivery of that event.
    pub fn first_of(event: EventId) -> Self {
        Self { event, endpoint: Incarnation(0) }
    }

    /// The id without its prefix. It sorts straight after its event's.
    pub fn bare(self) -> String {
        format!("{}{}", self.event.bare(), self.endpoint)
    }

    pub fn from_bare(text: &str) -> Result<Self, MalformedId> {
        let (event, endpoint) = text.split_at_checked(BASE32.encode_len(16)).ok_or(MalformedId)?;
        Ok(Self { event: EventId::from_bare(event)?, endpoint: endpoint.parse()? })
    }
}

impl fmt::Display for DeliveryId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "dlv_{}{}", self.event.bare(), self.endpoint)
    }
}

impl FromStr for DeliveryId {
    type Err = MalformedId;

    fn from_str(text: &str) -> Result<Self, MalformedId> {
        Self::from_bare(text.strip_prefix("dlv_").ok_or(MalformedId)?)
    }
}
as_text!(DeliveryId);

/// One endpoint of one project.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Route {
    pub project_id: String,
    pub project: Incarnation,
    pub endpoint_id: String,
    pub endpoint: Incarnation,
}

/// The id of an endpoint whose creator chose none.
pub fn default_endpoint_id(incarnation: Incarnation) -> String {
    format!("ep_{incarnation}")
}
