//! Erasing all that belonged to a deleted project. Its own item went at once, which cut off the rest.

use futures::{StreamExt, TryStreamExt};
use hookspan_model::Result;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::id::{EventId, Incarnation};
use hookspan_model::project::Project;
use hookspan_model::time::Time;
use serde::{Deserialize, Serialize};

use crate::ports::{Durability, Expect, Item, ItemKey};
use crate::process::Process;
use crate::repos::api_keys::Grant;
use crate::repos::events::{keys_beside_log, read_event};
use crate::repos::signing_secrets::Discard;
use crate::store::{FromItem, Record, Store, item_keys, range};
use crate::tasks::{Progress, Task};
use crate::timing::Timing;

const ITEMS_A_STEP: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub struct Erasure {
    project: Incarnation,
    shards: u8,
    /// Work that was in flight can write until this time, so the last pass comes after it.
    quiet_at: Time,
    due: Time,
}

impl Erasure {
    pub fn of(project: &Project, now: Time, timing: &Timing) -> Self {
        let due = now + timing.settled_after;
        let quiet_at = due + timing.repair_after + timing.claim;
        Self { project: project.incarnation, shards: project.shards, quiet_at, due }
    }

    fn partitions(&self) -> Vec<String> {
        let project = self.project;
        let by_shard = (0..self.shards).flat_map(|shard| {
            let cursor = item_keys::repair_cursor(project, shard).partition;
            [
                cursor,
                item_keys::log(project, shard),
                item_keys::log_summaries(project, shard),
                item_keys::hours(project, shard),
            ]
        });
        [item_keys::endpoints(project), item_keys::jobs(project)].into_iter().chain(by_shard).collect()
    }
}

impl Record for Erasure {
    fn key(&self) -> ItemKey {
        item_keys::erasure(self.project)
    }

    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

pub struct Eraser {
    pub store: Store,
    pub process: Process,
}

impl Task for Eraser {
    type Record = Erasure;

    const KINDS: &[&str] = &["erasure"];

    async fn step(&self, erasure: Erasure) -> Result<Progress<Erasure>> {
        let (began, project) = (self.process.now(), erasure.project);
        for partition in erasure.partitions() {
            let items: Vec<_> = self.store.items(range(partition)).take(ITEMS_A_STEP).try_collect().await?;
            if !items.is_empty() {
                self.store.try_each(items.into_iter().map(|item| self.erase(project, item))).await?;
                return Ok(Progress::Next(Erasure { due: began, ..erasure }));
            }
        }
        let mut grants = self.store.records::<Grant>(range(item_keys::API_KEYS));
        while let Some(grant) = grants.try_next().await? {
            if grant.project.as_ref().is_some_and(|(_, own)| *own == project) {
                self.store.tidy(grant.key(), Expect::Anything).await?;
            }
        }
        let due = erasure.quiet_at;
        Ok(if began < due { Progress::Next(Erasure { due, ..erasure }) } else { Progress::Finished })
    }
}

impl Eraser {
    /// What an item points to goes first, since nothing else leads there.
    async fn erase(&self, project: Incarnation, item: Item) -> Result<()> {
        match (item_keys::kind(&item.key), EventId::from_bare(&item.key.sort)) {
            ("log", Ok(_)) => {
                for key in keys_beside_log(&read_event(project, &item)?) {
                    self.store.tidy(key, Expect::Anything).await?;
                }
            }
            ("endpoints", _) => {
                let endpoint = Endpoint::from_item(&item)?;
                if let Some(discard) = Discard::of(&endpoint.route, &endpoint.secret, self.process.now()) {
                    self.store.put(discard, Expect::Anything).await?;
                }
                self.store.tidy(item_keys::flow_state(&endpoint.route), Expect::Anything).await?;
            }
            _ => {}
        }
        self.store.tidy(item.key, Expect::Anything).await
    }
}
