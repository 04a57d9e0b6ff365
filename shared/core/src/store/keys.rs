//! Where everything is in the table. docs/architecture.md has this as a chart.

use sha2::{Digest, Sha256};

use crate::id::{self, DeliveryId, EventId, Incarnation};
use crate::message::Route;
use crate::ports::{Index, Key, Listing};
use crate::time::Time;

/// Sorts before every other sort key; also the sort key of an item that is alone in its partition.
pub const FIRST: &str = " ";
/// Sorts after every other sort key.
pub const LAST: &str = "~";

pub const EVENT_TYPES: &str = "types";
pub const API_KEYS: &str = "keys";
pub const ALL_PROJECTS: &str = "projects";
pub const ALL_ENDPOINTS: &str = "endpoints";

fn alone(partition: String) -> Key {
    Key { partition, sort: FIRST.to_owned() }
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

pub fn event_type(name: &str) -> Key {
    Key::new(EVENT_TYPES, name)
}

pub fn api_key(id: &str) -> Key {
    Key::new(API_KEYS, id)
}

pub fn portal_link(id: &str) -> Key {
    alone(format!("link#{id}"))
}

pub fn session(id: &str) -> Key {
    alone(format!("session#{id}"))
}

pub fn project(id: &str) -> Key {
    alone(format!("project#{id}"))
}

pub fn endpoints(project: Incarnation) -> String {
    format!("endpoints#{project}")
}

pub fn endpoint(route: &Route) -> Key {
    Key::new(endpoints(route.project), &route.endpoint_id)
}

pub fn pulse(route: &Route) -> Key {
    alone(format!("pulse#{}#{}", route.project, route.endpoint))
}

pub fn lane(project: Incarnation, endpoint: Incarnation, number: u64) -> Key {
    alone(format!("lane#{project}#{endpoint}#{number}"))
}

pub fn drain(route: &Route) -> Key {
    alone(format!("drain#{}#{}", route.project, route.endpoint))
}

pub fn shard_drain(route: &Route, shard: u8) -> Key {
    alone(format!("shard-drain#{}#{}#{shard}", route.project, route.endpoint))
}

/// One shard of a project's log: its events in time order, each followed by its deliveries' rows.
pub fn log(project: Incarnation, shard: u8) -> String {
    format!("log#{project}#{shard}")
}

pub fn event(project: Incarnation, id: EventId) -> Key {
    Key::new(log(project, id.shard()), id.bare().to_string())
}

pub fn delivery(project: Incarnation, id: DeliveryId) -> Key {
    Key::new(log(project, id.event.shard()), id.bare())
}

pub fn payload_part(project: Incarnation, event: EventId, part: usize) -> Key {
    alone(format!("payload#{project}#{}#{part}", event.bare()))
}

pub fn reservation(project: Incarnation, idempotency_key: &str) -> Key {
    reservation_of_digest(project, &digest(&[idempotency_key]))
}

pub fn reservation_of_digest(project: Incarnation, digest: &str) -> Key {
    alone(format!("once#{project}#{digest}"))
}

pub fn tag(project: Incarnation, shard: u8, tag: &str) -> String {
    format!("tag#{project}#{shard}#{}", digest(&[tag]))
}

pub fn watch(project: Incarnation, shard: u8) -> Key {
    alone(format!("watch#{project}#{shard}"))
}

pub fn spans(project: Incarnation, shard: u8) -> String {
    format!("spans#{project}#{shard}")
}

pub fn hours(project: Incarnation, shard: u8) -> String {
    format!("hours#{project}#{shard}")
}

pub fn jobs(project: Incarnation) -> String {
    format!("jobs#{project}")
}

pub fn erasure(project: Incarnation) -> Key {
    alone(format!("erasure#{project}"))
}

pub fn notice(id: Incarnation) -> Key {
    alone(format!("notice#{id}"))
}

pub fn dead_letter_summary(project: Incarnation) -> Key {
    alone(format!("summary#{project}"))
}

pub fn discard(secret_name: &str) -> Key {
    alone(format!("discard#{}", digest(&[secret_name])))
}

pub fn key_ring() -> Key {
    alone("ring".to_owned())
}

pub fn secret_move() -> Key {
    alone("move".to_owned())
}

pub fn scrub() -> Key {
    alone("scrub".to_owned())
}

pub fn last_stall() -> Key {
    alone("stall".to_owned())
}

pub fn trim() -> Key {
    alone("trim".to_owned())
}

pub fn clock() -> Key {
    alone("clock".to_owned())
}

pub fn sync_mark() -> Key {
    alone("sync".to_owned())
}

/// The word that an item's partition starts with.
pub fn kind(key: &Key) -> &str {
    key.partition.split('#').next().unwrap_or_default()
}

/// The project of an item that has one.
pub fn tenant(key: &Key) -> &str {
    key.partition.split('#').nth(1).unwrap_or_default()
}

/// The index partition of a project's or an endpoint's deliveries in one state.
pub fn deliveries_in(owner: Incarnation, state: &str, shard: u8) -> String {
    format!("{owner}#{state}#{shard}")
}

pub fn endpoints_by_health(health: &str) -> String {
    format!("health#{health}")
}

pub fn time(time: Time) -> String {
    format!("{:015}", time.0)
}

/// Deliveries have a lane of their own, so that no number of them delays the chores.
fn due_partition(delivery: bool, shard: u8) -> String {
    format!("{}#{shard}", if delivery { "deliveries" } else { "chores" })
}

/// A partition of an index takes 1,000 writes a second, and a delivery that waits long makes four.
/// These may grow from one release to the next, but never shrink.
fn due_shards(deliveries: bool) -> u8 {
    if deliveries { 64 } else { 16 }
}

pub fn due_partitions(deliveries: bool) -> impl Iterator<Item = String> {
    (0..due_shards(deliveries)).map(move |shard| due_partition(deliveries, shard))
}

pub fn due(item: &Key, at: Time) -> Listing {
    let name = digest(&[&item.partition, &item.sort]);
    let delivery = kind(item) == "log";
    let shard = name.bytes().fold(0, u8::wrapping_add) % due_shards(delivery);
    let key = Key::new(due_partition(delivery, shard), format!("{}#{name}", time(at)));
    Listing { index: Index::Due, key }
}

pub fn due_time(sort: &str) -> Time {
    Time(sort.split('#').next().and_then(|time| time.parse().ok()).unwrap_or_default())
}
