//! Changing a project's configuration, and whatever must follow from it, in one transaction.

use super::{Project, Snapshot};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::message::Wake;
use crate::ports::{Expect, Key, Write};
use crate::store::{Record, Store, TRIES, contended, deletion, keys, range};
use crate::sweep::Chore;
use crate::time::SECOND;

/// Enough for 64,000 write units a second.
const MOST_SHARDS: u8 = 64;

/// So many items in two seconds of one shard show that its own traffic throttled it.
const BUSY_SHARD: usize = 300;

pub(crate) struct ProjectChange<'a> {
    pub project: Project,
    pub delete_project: bool,
    store: &'a Store,
    writes: Vec<Write>,
    wakes: Vec<Wake>,
}

impl ProjectChange<'_> {
    pub fn put(&mut self, record: &impl Record) -> u64 {
        let (write, revision) = self.store.stage(record, Expect::Anything);
        self.writes.push(write);
        revision
    }

    pub fn delete(&mut self, key: Key) {
        self.writes.push(deletion(key, Expect::Anything));
    }

    /// Stores a chore, and wakes it once the change is made.
    pub fn start(&mut self, chore: &impl Chore) {
        let revision = self.put(chore);
        self.wakes.push(Wake { project: self.project.incarnation, item: chore.key(), revision, hops: 0 });
    }
}

impl Engine {
    /// Calls `edit` on the project as it is now, again if another change comes between.
    /// `edit` gives `None` to change nothing.
    pub(crate) async fn change_project<T>(
        &self,
        known: &Project,
        mut edit: impl FnMut(&Snapshot, &mut ProjectChange) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let key = known.key();
        let turn = self.store.lock(&key).await;
        for tries in 0..TRIES {
            let current = self.project_anew(&known.id, known.incarnation).await?;
            let current = current.ok_or_else(|| Error::not_found("project", &known.id))?;
            let mut change = ProjectChange {
                project: current.stored.value.clone(),
                delete_project: false,
                store: &self.store,
                writes: Vec::new(),
                wakes: Vec::new(),
            };
            let Some(result) = edit(&current, &mut change)? else { return Ok(None) };
            change.writes.push(match change.delete_project {
                true => deletion(key.clone(), current.stored.unchanged()),
                false => self.store.stage(&change.project, current.stored.unchanged()).0,
            });
            let made = self.store.transact(change.writes).await;
            self.projects.forget(&known.id).await;
            if made? {
                drop(turn);
                self.send_wakes(change.wakes, std::time::Duration::ZERO).await;
                return Ok(Some(result));
            }
            self.store.back_off(tries).await;
        }
        Err(contended(&key))
    }

    /// Returns once no other process can be using what it read of the project before a change.
    pub(crate) async fn outlast_leases(&self, known: &Project) {
        if !self.timing.one_process {
            // It may have been spread since it was `known`, which makes its lease longer.
            let current = self.project_as(&known.id, known.incarnation).await.ok().flatten();
            self.outlast(current.map_or(self.timing.long_lease, |current| current.lease(&self.timing))).await;
        }
    }

    /// Makes the event's first attempts read their rows, which they otherwise do without.
    pub(crate) async fn require_claims(&self, project: &Project, event: EventId) -> Result<()> {
        if self.now() > event.time() + self.settings.repair_after {
            return Ok(());
        }
        self.change_project(project, |current, change| {
            change.project.claim_until = event.time();
            Ok((current.claim_until < event.time()).then_some(()))
        })
        .await?;
        self.outlast(self.timing.long_lease).await;
        Ok(())
    }

    /// Spreads a project's log over more partitions, if a throttled shard was really that busy.
    pub(crate) async fn spread(&self, project: &Project, shard: u8) -> Result<()> {
        if project.shards >= MOST_SHARDS {
            return Ok(());
        }
        // What was written before every publisher knew of the last spread says nothing of the load now.
        let recent = EventId::first_at((self.now() - 2 * SECOND).max(project.spread_at + self.timing.lease));
        let recent = range(keys::log(project.incarnation, shard)).between(recent.bare(), keys::LAST);
        if self.store.table.range(&recent.first_page(BUSY_SHARD)).await?.more {
            self.change_project(project, |current, change| {
                change.project.shards = (project.shards * 4).min(MOST_SHARDS);
                change.project.spread_at = self.now();
                Ok((current.shards == project.shards).then_some(()))
            })
            .await?;
        }
        Ok(())
    }
}
