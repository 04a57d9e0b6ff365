//! The engine's ports over a link. They hold the engine to AWS's limits and to each function's rights.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hookspan_core::ports::{
    ADMIN_KEY_SECRET, DeadLetter, Destination, Durability, Index, IndexEntry, Item, ItemKey, Operation,
    Outgoing, PortError, PortResult, Queue, Random, Range, Reply, Request, Sender, Slice, Table, Vault,
    Write, Written,
};
use hookspan_core::timing::TABLE_CALL;
use hookspan_model::time::MINUTE;
use secrecy::SecretString;

use super::QueueName;
use super::link::{Link, Role, Service};
use super::table::{ITEM_BYTES, size};
use crate::fault::Fault;
use crate::ledger::Check;
use crate::receiver;
use crate::world::World;

const MESSAGE_BYTES: usize = 1 << 20;
const LONGEST_DELAY: Duration = Duration::from_secs(15 * MINUTE.as_secs());
const SECRET_BYTES: usize = 64 * 1024;

/// A call that has its effect once, however often the SDK sends it.
const ONCE: (Duration, bool) = (TABLE_CALL, false);

impl Random for Link {
    fn fill(&self, bytes: &mut [u8]) {
        self.world.fill(bytes);
    }
}

fn apply(world: &World, write: &Write, durability: Durability) -> Written {
    let now = world.now();
    let written = world.table.lock().at(now).write(write.clone(), durability, now);
    if let (Written::Done, Operation::Put(item, _)) = (&written, &write.operation) {
        if size(item) > ITEM_BYTES {
            world.fail(Check::Limits, format_args!("an item of {} bytes", size(item)));
        }
        world.ledger.lock().note_item(item, now);
        world.written.notify_one();
    }
    written
}

#[async_trait]
impl Table for Link {
    async fn get(&self, key: &ItemKey) -> PortResult<Option<Item>> {
        self.read(Service::Table, |world| world.table.lock().at(world.now()).get(key)).await
    }

    async fn range(&self, range: &Range) -> PortResult<Slice<Item>> {
        self.read(Service::Table, |world| world.table.lock().at(world.now()).range(range)).await
    }

    async fn index_range(&self, index: Index, range: &Range) -> PortResult<Slice<IndexEntry>> {
        self.read(Service::Table, |world| world.table.lock().at(world.now()).index_range(index, range)).await
    }

    async fn write(&self, write: Write, durability: Durability) -> PortResult<Written> {
        let mut limit = TABLE_CALL;
        // The SDK's waits before it tries again.
        for most in [50, 100, 200, 400, 0] {
            if self.world.table.lock().admits(&write, self.world.now()) {
                let effect = move |world: &World| apply(world, &write, durability);
                return Link::write(self, Service::Table, (limit, true), effect).await;
            }
            self.world.note(Fault::HotPartition);
            let wait = self.world.millis(4, 4 + most);
            tokio::time::sleep(wait).await;
            limit -= wait;
        }
        Err(PortError::Throttled("the partition is over its write units".into()))
    }

    async fn transact(&self, writes: Vec<Write>) -> PortResult<bool> {
        let items: BTreeSet<_> = writes.iter().map(Write::key).collect();
        if items.len() != writes.len() || writes.len() > 10 {
            self.world.fail(Check::Limits, "a transaction is too long, or writes one item twice");
        }
        let effect = move |world: &World| {
            let allowed = writes.iter().all(|write| world.table.lock().at(world.now()).allows(write));
            for write in writes.iter().filter(|_| allowed) {
                apply(world, write, Durability::Synced);
            }
            allowed
        };
        Link::write(self, Service::Table, ONCE, effect).await
    }
}

impl Link {
    /// Drops some entries if the batch fails in part.
    fn entries_that_pass<T>(&self, entries: &mut Vec<T>) -> PortResult<()> {
        if !self.strikes(Fault::PartialBatch) {
            return Ok(());
        }
        entries.retain(|_| self.world.odds(0.5));
        Err(PortError::Unavailable("some entries of a batch failed".into()))
    }

    fn check_message(&self, body: &str, delay: Duration) {
        let refused = |character: char| {
            matches!(character, '\u{fffe}' | '\u{ffff}') || (character < ' ' && !"\t\n\r".contains(character))
        };
        if body.len() > MESSAGE_BYTES || delay > LONGEST_DELAY || body.contains(refused) {
            self.world
                .fail(Check::Limits, format_args!("SQS refuses {} bytes delayed {delay:?}", body.len()));
        }
    }

    fn check_right(&self, name: &str, roles: &[Role]) {
        if self.role != Role::Serve && !roles.contains(&self.role) {
            self.world.fail(Check::Limits, format_args!("{:?} has no such right on {name}", self.role));
        }
    }
}

#[async_trait]
impl Queue for Link {
    async fn send(&self, mut messages: Vec<Outgoing>) -> PortResult<()> {
        let whole = self.entries_that_pass(&mut messages);
        let mut encoded = Vec::new();
        for Outgoing { queue, delay, message } in messages {
            let body = Arc::<str>::from(message.encode());
            self.check_message(&body, delay);
            let delay = self.world.plan.as_queued(delay);
            encoded.push((QueueName::from(queue), message.project(), body, delay));
        }
        let effect = move |world: &World| {
            for (queue_name, group, body, delay) in &encoded {
                for _ in 0..1 + usize::from(world.strikes(Fault::Duplicate)) {
                    let held_up = if world.strikes(Fault::Reorder) { 30_000 } else { 0 };
                    let visible_at = world.now() + *delay + world.millis(0, held_up);
                    world.queues.send(*queue_name, *group, body.clone(), visible_at);
                }
            }
        };
        if self.role == Role::Serve {
            self.may_crash().await;
            effect(&self.world);
            return whole;
        }
        self.write(Service::Other, ONCE, effect).await.and(whole)
    }

    async fn send_dead_letters(&self, mut letters: Vec<DeadLetter>) -> PortResult<()> {
        let whole = self.entries_that_pass(&mut letters);
        let effect = move |world: &World| {
            letters.iter().for_each(|letter| world.ledger.lock().note_dead_letter(letter, world.now()));
        };
        self.write(Service::Other, ONCE, effect).await.and(whole)
    }

    async fn waiting(&self) -> PortResult<u64> {
        let ready = |world: &World, queue_name| world.queues.at(queue_name, world.now()).ready() as u64;
        self.read(Service::Other, |world| {
            ready(world, QueueName::Deliveries) + ready(world, QueueName::Retries)
        })
        .await
    }
}

const VAULT_WRITERS: &[Role] = &[Role::Api, Role::Sweep];

#[async_trait]
impl Vault for Link {
    async fn put(&self, name: &str, version: &str, value: &SecretString) -> PortResult<()> {
        self.check_right(name, VAULT_WRITERS);
        if secrecy::ExposeSecret::expose_secret(value).len() > SECRET_BYTES {
            self.world.fail(Check::Limits, format_args!("the secret {name} is too large"));
        }
        let (name, version, value) = (name.to_owned(), version.to_owned(), value.clone());
        let effect = move |world: &World| {
            let readable_at = world.now() + world.up_to(world.plan.secret_lag);
            world.vault.lock().put(&name, &version, value.clone(), readable_at);
        };
        self.write(Service::Other, ONCE, effect).await
    }

    async fn get(&self, name: &str, version: Option<&str>) -> PortResult<Option<SecretString>> {
        match name {
            ADMIN_KEY_SECRET => self.check_right(name, &[Role::Ingest, Role::Api, Role::Inspector]),
            _ => self.check_right(name, &[Role::Api, Role::Sweep, Role::Dispatch]),
        }
        let read = |world: &World| {
            let found = world.vault.lock().get(name, version).filter(|(_, from)| *from <= world.now());
            if found.is_none() && name != ADMIN_KEY_SECRET {
                world.note(Fault::SecretLag);
            }
            found.map(|(value, _)| value)
        };
        self.read(Service::Other, read).await
    }

    async fn release(&self, name: &str, version: &str) -> PortResult<()> {
        self.check_right(name, VAULT_WRITERS);
        let (name, version) = (name.to_owned(), version.to_owned());
        self.write(Service::Other, ONCE, move |world| world.vault.lock().release(&name, &version)).await
    }

    async fn delete(&self, name: &str) -> PortResult<()> {
        self.check_right(name, VAULT_WRITERS);
        let name = name.to_owned();
        self.write(Service::Other, ONCE, move |world| world.vault.lock().delete(&name)).await
    }
}

#[async_trait]
impl Sender for Link {
    async fn vet(&self, Destination::Url(url): &Destination) -> Result<(), String> {
        receiver::addressed(url).map(drop).ok_or_else(|| "its address is not public".to_owned())
    }

    async fn send(&self, request: Request) -> Reply {
        self.may_crash().await;
        if self.strikes(Fault::NoSocket) {
            return Reply::NotSent("too many open files".into());
        }
        let reply = receiver::answer(&self.world, &request).await;
        self.may_crash().await;
        reply
    }
}
