//! Changing a project or its endpoints, together with whatever must follow from that, in one transaction.

use std::time::Duration;

use hookspan_model::endpoint::Endpoint;
use hookspan_model::id::{EventId, Route};
use hookspan_model::project::{Project, Snapshot};
use hookspan_model::time::SECOND;
use hookspan_model::{Error, Result};

use super::projects::{Projects, lease_of};
use crate::ports::{Expect, ItemKey, Wake, Write, Written};
use crate::store::{Record, Store, TRIES, Tries, deletion, item_keys, range};

/// Enough for 64,000 write units a second.
const MOST_SHARDS: u8 = 64;

/// So many items in two seconds of one shard show that its own traffic throttled it.
const BUSY_SHARD: usize = 300;

/// The writes of one change. If it gets none, nothing is written.
pub struct Transaction<'a> {
    store: &'a Store,
    current: &'a Project,
    project: Fate,
    writes: Vec<Write>,
    wakes: Vec<Wake>,
}

/// What becomes of the project's own record.
enum Fate {
    Same,
    Replaced(Project),
    Deleted,
}

impl Transaction<'_> {
    pub fn replace_project(&mut self, project: Project) {
        self.project = Fate::Replaced(project);
    }

    pub fn delete_project(&mut self) {
        self.project = Fate::Deleted;
    }

    pub fn put(&mut self, record: &impl Record) {
        self.writes.push(self.store.stage(record, Expect::Anything).0);
    }

    pub fn delete(&mut self, key: ItemKey) {
        self.writes.push(deletion(key, Expect::Anything));
    }

    /// Stores a task, and wakes it once the change is made.
    pub fn start(&mut self, task: &impl Record) {
        let (write, revision) = self.store.stage(task, Expect::Anything);
        self.writes.push(write);
        self.wakes.push(Wake { project: self.current.incarnation, item: task.key(), revision, hops: 0 });
    }
}

/// What an edit wants done with the endpoint that it was given.
pub enum Edit {
    Save,
    Discard,
}

pub struct Editor<'a> {
    projects: &'a Projects,
    known: &'a Project,
    waits: bool,
}

impl Projects {
    /// A change made through this returns only once every process will see it, so it can be acknowledged.
    pub fn edit<'a>(&'a self, known: &'a Project) -> Editor<'a> {
        Editor { projects: self, known, waits: true }
    }

    /// Makes the event's first attempts claim their rows, which they otherwise do not even read.
    pub async fn require_claims(&self, project: &Project, event: EventId) -> Result<()> {
        if self.process.now() > event.time() + self.timing.repair_after {
            return Ok(());
        }
        let require = |current: &Snapshot, transaction: &mut Transaction<'_>| {
            if current.claim_until < event.time() {
                transaction.replace_project(Project { claim_until: event.time(), ..current.project.clone() });
            }
            Ok(())
        };
        self.edit(project).without_waiting().project(require).await?;
        // A first attempt uses a project for the long lease.
        self.cache.outlast(async { self.timing.long_lease }).await;
        Ok(())
    }

    /// Spreads a project's log over more partitions, if a shard that was throttled was really that busy.
    pub async fn spread(&self, project: &Project, shard: u8) -> Result<()> {
        if project.shards >= MOST_SHARDS {
            return Ok(());
        }
        // What was written before every publisher knew of the last spread says nothing of the load now.
        let since = (self.process.now() - 2 * SECOND).max(project.spread_at + self.timing.lease);
        let log = range(item_keys::log(project.incarnation, shard));
        let recent = log.between(EventId::first_at(since).bare(), item_keys::LAST).first_page(BUSY_SHARD);
        if !self.store.table.range(&recent).await?.more {
            return Ok(());
        }
        let spread = |current: &Snapshot, transaction: &mut Transaction<'_>| {
            if current.shards == project.shards {
                let (shards, spread_at) = ((project.shards * 4).min(MOST_SHARDS), self.process.now());
                transaction.replace_project(Project { shards, spread_at, ..current.project.clone() });
            }
            Ok(())
        };
        self.edit(project).without_waiting().project(spread).await
    }
}

impl Editor<'_> {
    /// For the engine's own changes, which nobody is told of. Other processes see them within a second.
    pub fn without_waiting(self) -> Self {
        Self { waits: false, ..self }
    }

    /// Calls `edit` on the project as it is now, and again if another change comes between.
    pub async fn project<T>(
        self,
        edit: impl FnMut(&Snapshot, &mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let Self { projects, known, waits } = self;
        let output = Box::pin(self.commit(edit)).await?;
        if waits {
            // It may have been spread since it was `known`, which makes its lease longer.
            let lease = async {
                let current = projects.incarnation(&known.id, known.incarnation).await.ok().flatten();
                current.map_or(projects.timing.long_lease, |current| lease_of(&current, &projects.timing))
            };
            projects.cache.outlast(lease).await;
        }
        Ok(output)
    }

    /// Like `project`, for one endpoint. Returns the endpoint as it was saved, if it was.
    pub async fn endpoint(
        self,
        route: &Route,
        mut edit: impl FnMut(&mut Endpoint, &mut Transaction<'_>) -> Result<Edit>,
    ) -> Result<Option<Endpoint>> {
        self.project(|current, transaction| {
            let Some(mut endpoint) = current.endpoint_at(route).cloned() else { return Ok(None) };
            if let Edit::Discard = edit(&mut endpoint, transaction)? {
                return Ok(None);
            }
            transaction.put(&endpoint);
            Ok(Some(endpoint))
        })
        .await
    }

    async fn commit<T>(
        &self,
        mut edit: impl FnMut(&Snapshot, &mut Transaction<'_>) -> Result<T>,
    ) -> Result<T> {
        let (Projects { store, waker, process, cache, .. }, known) = (self.projects, self.known);
        let (key, mut tries) = (known.key(), Tries::new(process, TRIES));
        let guard = store.lock(&key).await;
        loop {
            let current = self.projects.latest(&known.id, known.incarnation).await?;
            let current = current.ok_or_else(|| Error::not_found("project", &known.id))?;
            let (writes, wakes) = (Vec::new(), Vec::new());
            let mut transaction =
                Transaction { store, current: &current, project: Fate::Same, writes, wakes };
            let output = edit(&current, &mut transaction)?;
            let Transaction { project, mut writes, wakes, .. } = transaction;
            let unchanged = Expect::Revision(current.revision);
            writes.push(match project {
                Fate::Same if writes.is_empty() => return Ok(output),
                Fate::Same => store.stage(&current.project, unchanged).0,
                Fate::Replaced(project) => store.stage(&project, unchanged).0,
                Fate::Deleted => deletion(key.clone(), unchanged),
            });
            let written = store.transact(writes).await;
            cache.forget(&known.id).await;
            if let Written::Done = written? {
                drop(guard);
                waker.send(wakes, Duration::ZERO).await;
                return Ok(output);
            }
            tries.lost_and_pause(&key).await?;
        }
    }
}
