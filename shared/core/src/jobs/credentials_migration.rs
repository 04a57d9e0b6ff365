//! Takes plain credentials out of what release 0.1 stored. It runs once: it seals every endpoint's credentials,
//! and then masks them in every delivery's attempts. On the way it takes the idempotency keys out of erased events.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::id::{DeliveryId, EventId};
use hookspan_model::project::Snapshot;
use hookspan_model::time::Time;
use hookspan_model::{ErrorKind, Result};
use serde::{Deserialize, Serialize};

use super::secret_move::ENDPOINTS_A_STEP;
use crate::ports::{Durability, Expect, Item, ItemKey};
use crate::process::Process;
use crate::repos::credentials::CredentialStore;
use crate::repos::deliveries::Deliveries;
use crate::repos::events::{Events, read_event};
use crate::repos::projects::Projects;
use crate::store::{Record, Store, item_keys, range};
use crate::tasks::{Progress, Task};

const ITEMS_A_STEP: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub struct Migration {
    stage: Stage,
    due: Option<Time>,
}

/// Each `after` is the last sort key that is done.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Endpoints {
        after: Option<String>,
    },
    NextProject {
        after: Option<String>,
    },
    Log {
        project: String,
        shard: u8,
        after: Option<String>,
    },
    /// The record stays, so that the task is not started again.
    Done,
}

impl Record for Migration {
    fn key(&self) -> ItemKey {
        item_keys::credentials_migration()
    }

    fn due(&self) -> Option<Time> {
        self.due
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

pub struct CredentialsMigrator {
    pub store: Store,
    pub process: Process,
    pub projects: Arc<Projects>,
    pub events: Events,
    pub deliveries: Arc<Deliveries>,
    pub credentials: Arc<CredentialStore>,
}

impl Task for CredentialsMigrator {
    type Record = Migration;

    const KINDS: &[&str] = &["scrub"];
    const SWEEP_ONLY: bool = true;

    async fn start_if_needed(&self) -> Result<()> {
        if self.store.table.get(&item_keys::credentials_migration()).await?.is_none() {
            // Functions are replaced one by one. Those of release 0.1 cannot read a sealed endpoint, and
            // go on writing plain values, so they get time to end.
            let wait = if self.store.capabilities.sole_writer {
                Duration::ZERO
            } else {
                self.deliveries.policy.repair_after * 3
            };
            let migration = match self.projects.next_id(None).await? {
                Some(_) => Migration {
                    stage: Stage::Endpoints { after: None },
                    due: Some(self.process.now() + wait),
                },
                None => Migration { stage: Stage::Done, due: None },
            };
            self.store.put(migration, Expect::Absent).await?;
        }
        Ok(())
    }

    async fn step(&self, migration: Migration) -> Result<Progress<Migration>> {
        let stage = match migration.stage {
            Stage::Endpoints { after } => self.seal_endpoints(after.as_deref()).await?,
            Stage::NextProject { after } => match self.projects.next_id(after.as_deref()).await? {
                Some(project) => Stage::Log { project, shard: 0, after: None },
                None => {
                    tracing::info!("the credentials that earlier releases stored are sealed");
                    Stage::Done
                }
            },
            Stage::Log { project, shard, after } => self.mask_log(project, shard, after.as_deref()).await?,
            Stage::Done => Stage::Done,
        };
        // A due time that stood still through a long log would look like a sweep that has stalled.
        let due = (stage != Stage::Done).then(|| self.process.now());
        Ok(Progress::Next(Migration { stage, due }))
    }
}

impl CredentialsMigrator {
    async fn seal_endpoints(&self, after: Option<&str>) -> Result<Stage> {
        let mut entries: Vec<_> =
            self.projects.listed_endpoints(None, after).take(ENDPOINTS_A_STEP).try_collect().await?;
        for entry in &entries {
            self.credentials.reseal(&entry.key, None).await?;
        }
        Ok(entries
            .pop()
            .map_or(Stage::NextProject { after: None }, |last| Stage::Endpoints { after: Some(last.sort) }))
    }

    async fn mask_log(&self, id: String, shard: u8, after: Option<&str>) -> Result<Stage> {
        let Some(project) = self.projects.get(&id).await?.filter(|project| shard < project.shards) else {
            return Ok(Stage::NextProject { after: Some(id) });
        };
        let log = range(item_keys::log(project.incarnation, shard)).after(after).first_page(ITEMS_A_STEP);
        let mut items: Vec<_> = self.store.items(log).take(ITEMS_A_STEP).try_collect().await?;
        for item in items.iter().filter(|item| EventId::from_bare(&item.key.sort).is_ok()) {
            let event = self.process.tolerate("read an event", read_event(project.incarnation, item));
            if let Some(event) =
                event.filter(|event| event.facts.erased && event.facts.idempotency_key.is_some())
            {
                self.events.leave_tombstone(&event).await?;
            }
        }
        let rows = items.iter().filter(|item| DeliveryId::from_bare(&item.key.sort).is_ok());
        self.store.try_each(rows.map(|item| self.mask_row(&project, item))).await?;
        Ok(match items.pop() {
            Some(last) => Stage::Log { project: id, shard, after: Some(last.key.sort) },
            None => Stage::Log { project: id, shard: shard + 1, after: None },
        })
    }

    async fn mask_row(&self, project: &Snapshot, item: &Item) -> Result<()> {
        // One damaged row must not leave the credentials in all that follow it.
        let Some(row) = self.process.tolerate("mask a delivery's credentials", Deliveries::read(item)) else {
            return Ok(());
        };
        let credentials = match project.endpoint_at(&row.route) {
            Some(endpoint) => match self.credentials.read(endpoint).await {
                // Dispatch reports damaged credentials. The query in each attempt can be masked without them.
                Err(error) if error.kind == ErrorKind::Internal => Arc::default(),
                opened => opened?,
            },
            None => Arc::default(),
        };
        self.deliveries.mask_credentials(row, &credentials).await
    }
}
