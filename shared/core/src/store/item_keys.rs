//! Where everything is in the table. docs/architecture.md has this as a chart.
//!
//! The words in the keys are stored, so they stay as they are when a type is renamed.

use std::fmt::Display;

use sha2::{Digest, Sha256};

use crate::ports::{Index, IndexKey, ItemKey};
use hookspan_model::id::{self, DeliveryId, EventId, Incarnation, Route};
use hookspan_model::time::Time;

/// Sorts before every other sort key; also the sort key of an item that is alone in its partition.
pub const FIRST: &str = " ";
/// Sorts after every other sort key.
pub const LAST: &str = "~";

pub const EVENT_TYPES: &str = "types";
pub const API_KEYS: &str = "keys";
pub const ALL_PROJECTS: &str = "projects";
pub const ALL_ENDPOINTS: &str = "endpoints";

fn alone(partition: String) -> ItemKey {
    ItemKey { partition, sort: FIRST.to_owned() }
}

/// Callers' text can hold anything, so a key holds its digest.
pub fn digest(parts: &[&str]) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    id::encode(&hasher.finalize()[..15]).to_string()
}

pub fn event_type(name: &str) -> ItemKey {
    ItemKey::new(EVENT_TYPES, name)
}

pub fn api_key(id: &str) -> ItemKey {
    ItemKey::new(API_KEYS, id)
}

pub fn portal_link(id: &str) -> ItemKey {
    alone(format!("link#{id}"))
}

pub fn session(id: &str) -> ItemKey {
    alone(format!("session#{id}"))
}

pub fn project(id: &str) -> ItemKey {
    alone(format!("project#{id}"))
}

pub fn endpoints(project: Incarnation) -> String {
    format!("endpoints#{project}")
}

pub fn endpoint(route: &Route) -> ItemKey {
    ItemKey::new(endpoints(route.project), &route.endpoint_id)
}

pub fn flow_state(route: &Route) -> ItemKey {
    alone(format!("pulse#{}#{}", route.project, route.endpoint))
}

pub fn rate_shard(project: Incarnation, endpoint: Incarnation, number: u64) -> ItemKey {
    alone(format!("lane#{project}#{endpoint}#{number}"))
}

/// The drain of all shards, or of one.
pub fn drain(route: &Route, shard: Option<u8>) -> ItemKey {
    alone(match shard {
        None => format!("drain#{}#{}", route.project, route.endpoint),
        Some(shard) => format!("shard-drain#{}#{}#{shard}", route.project, route.endpoint),
    })
}

/// One shard of a project's log: its events in time order, each followed by its deliveries' rows.
pub fn log(project: Incarnation, shard: u8) -> String {
    format!("log#{project}#{shard}")
}

pub fn event(project: Incarnation, id: EventId) -> ItemKey {
    ItemKey::new(log(project, id.shard()), id.bare().to_string())
}

pub fn delivery(project: Incarnation, id: DeliveryId) -> ItemKey {
    ItemKey::new(log(project, id.event.shard()), id.bare())
}

pub fn payload_part(project: Incarnation, event: EventId, part: usize) -> ItemKey {
    alone(format!("payload#{project}#{}#{part}", event.bare()))
}

pub fn reservation(project: Incarnation, idempotency_key: &str) -> ItemKey {
    reservation_of_digest(project, &digest(&[idempotency_key]))
}

pub fn reservation_of_digest(project: Incarnation, digest: &str) -> ItemKey {
    alone(format!("once#{project}#{digest}"))
}

pub fn tag(project: Incarnation, shard: u8, tag: &str) -> String {
    format!("tag#{project}#{shard}#{}", digest(&[tag]))
}

pub fn repair_cursor(project: Incarnation, shard: u8) -> ItemKey {
    alone(format!("watch#{project}#{shard}"))
}

pub fn log_summaries(project: Incarnation, shard: u8) -> String {
    format!("spans#{project}#{shard}")
}

pub fn hours(project: Incarnation, shard: u8) -> String {
    format!("hours#{project}#{shard}")
}

pub fn jobs(project: Incarnation) -> String {
    format!("jobs#{project}")
}

pub fn job(project: Incarnation, number: Incarnation) -> ItemKey {
    ItemKey::new(jobs(project), number.to_string())
}

pub fn erasure(project: Incarnation) -> ItemKey {
    alone(format!("erasure#{project}"))
}

pub fn notice(id: Incarnation) -> ItemKey {
    alone(format!("notice#{id}"))
}

pub fn dead_letter_summary(project: Incarnation) -> ItemKey {
    alone(format!("summary#{project}"))
}

pub fn discard(secret_name: &str) -> ItemKey {
    alone(format!("discard#{}", digest(&[secret_name])))
}

pub fn key_ring() -> ItemKey {
    alone("ring".to_owned())
}

pub fn secret_move() -> ItemKey {
    alone("move".to_owned())
}

pub fn credentials_migration() -> ItemKey {
    alone("scrub".to_owned())
}

pub fn last_stall() -> ItemKey {
    alone("stall".to_owned())
}

pub fn trim() -> ItemKey {
    alone("trim".to_owned())
}

pub fn clock() -> ItemKey {
    alone("clock".to_owned())
}

/// The word that an item's partition starts with.
pub fn kind(key: &ItemKey) -> &str {
    key.partition.split('#').next().unwrap_or_default()
}

/// The project of an item that has one.
pub fn project_in(key: &ItemKey) -> &str {
    key.partition.split('#').nth(1).unwrap_or_default()
}

/// The index partition of a project's or an endpoint's deliveries in one state.
pub fn deliveries_in(owner: Incarnation, state: impl Display, shard: u8) -> String {
    format!("{owner}#{state}#{shard}")
}

pub fn endpoints_by_health(health: &str) -> String {
    format!("health#{health}")
}

pub fn time(time: Time) -> String {
    format!("{:015}", time.0)
}

/// Deliveries and tasks have separate partitions of the due index, so that no number of the one delays the other.
#[derive(Clone, Copy)]
pub enum Due {
    Deliveries,
    Tasks,
}

impl Due {
    /// A partition of an index takes 1,000 writes a second, and a delivery that waits long makes four.
    /// These may grow from one release to the next, but never shrink.
    fn shards(self) -> u8 {
        match self {
            Self::Deliveries => 64,
            Self::Tasks => 16,
        }
    }

    fn partition(self, shard: u8) -> String {
        match self {
            Self::Deliveries => format!("deliveries#{shard}"),
            Self::Tasks => format!("chores#{shard}"),
        }
    }
}

pub fn due_partitions(what: Due) -> impl Iterator<Item = String> {
    (0..what.shards()).map(move |shard| what.partition(shard))
}

pub fn due(item: &ItemKey, at: Time) -> IndexKey {
    let name = digest(&[&item.partition, &item.sort]);
    let what = if kind(item) == "log" { Due::Deliveries } else { Due::Tasks };
    let shard = name.bytes().fold(0, u8::wrapping_add) % what.shards();
    let key = ItemKey::new(what.partition(shard), format!("{}#{name}", time(at)));
    IndexKey { index: Index::Due, key }
}

pub fn due_time(sort: &str) -> Time {
    Time(sort.split('#').next().and_then(|time| time.parse().ok()).unwrap_or_default())
}
