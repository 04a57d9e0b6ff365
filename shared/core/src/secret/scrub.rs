//! The chore that takes plain credentials out of what release 0.1 stored. It runs once: it seals every
//! endpoint's credentials, and then masks them in every delivery's attempts. On the way it takes the
//! idempotency keys out of erased events.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::moving::ENDPOINTS_A_STEP;
use crate::delivery::Delivery;
use crate::engine::Engine;
use crate::error::{Code, Result};
use crate::event::Event;
use crate::id::{DeliveryId, EventId};
use crate::ports::{Expect, Index, Item, Key, Listing};
use crate::project::Snapshot;
use crate::store::{Record, Stored, keys, range};
use crate::sweep::{Chore, Step};
use crate::time::Time;

const ITEMS_A_STEP: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Scrub {
    stage: Stage,
    due: Option<Time>,
}

/// Each `after` is the last sort key that is done.
#[derive(Clone, Serialize, Deserialize)]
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
    /// The record stays, so that the chore is not started again.
    Done,
}

impl Record for Scrub {
    fn key(&self) -> Key {
        keys::scrub()
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for Scrub {
    const SWEEP_ONLY: bool = true;

    fn due(&self) -> Option<Time> {
        self.due
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let stage = match self.stage {
            Stage::Endpoints { after } => seal_endpoints(engine, after.as_deref()).await?,
            Stage::NextProject { after } => match next_project(engine, after.as_deref()).await? {
                Some(project) => Stage::Log { project, shard: 0, after: None },
                None => {
                    tracing::info!("the credentials that earlier releases stored are sealed");
                    Stage::Done
                }
            },
            Stage::Log { project, shard, after } => {
                mask_log(engine, project, shard, after.as_deref()).await?
            }
            Stage::Done => Stage::Done,
        };
        // A due time that stood still through a long log would look like a sweep that has stalled.
        let due = (!matches!(stage, Stage::Done)).then(|| engine.now());
        Ok(Step::Next(Self { stage, due }))
    }
}

impl Scrub {
    /// Starts the chore, unless it has been started before.
    pub async fn start(engine: &Engine) -> Result<()> {
        if engine.store.table.get(&keys::scrub()).await?.is_some() {
            return Ok(());
        }
        let scrub = if next_project(engine, None).await?.is_none() {
            Self { stage: Stage::Done, due: None }
        } else {
            // Functions are replaced one by one. Those of the last release cannot read a sealed endpoint, and
            // go on writing plain values, so they get time to end.
            let wait = engine.settings.repair_after * if engine.timing.one_process { 0 } else { 3 };
            Self { stage: Stage::Endpoints { after: None }, due: Some(engine.now() + wait) }
        };
        engine.store.put(scrub, Expect::Absent).await.map(drop)
    }
}

async fn seal_endpoints(engine: &Engine, after: Option<&str>) -> Result<Stage> {
    let mut entries: Vec<_> =
        engine.endpoint_entries(None, after).take(ENDPOINTS_A_STEP).try_collect().await?;
    for entry in &entries {
        engine.reseal_credentials(&entry.key, None).await?;
    }
    Ok(match entries.pop() {
        Some(last) => Stage::Endpoints { after: Some(last.sort) },
        None => Stage::NextProject { after: None },
    })
}

async fn next_project(engine: &Engine, after: Option<&str>) -> Result<Option<String>> {
    let projects = range(keys::ALL_PROJECTS).after(after).first_page(1);
    Ok(engine.store.entries(Index::Project, projects).try_next().await?.map(|entry| entry.sort))
}

async fn mask_log(engine: &Engine, id: String, shard: u8, after: Option<&str>) -> Result<Stage> {
    let Some(project) = engine.project(&id).await?.filter(|project| shard < project.shards) else {
        return Ok(Stage::NextProject { after: Some(id) });
    };
    let log = range(keys::log(project.incarnation, shard)).after(after).first_page(ITEMS_A_STEP);
    let mut items: Vec<_> = engine.store.items(log).take(ITEMS_A_STEP).try_collect().await?;
    for item in items.iter().filter(|item| EventId::from_bare(&item.key.sort).is_ok()) {
        let event = engine.tolerate("read an event", Event::read(project.incarnation, item));
        if let Some(event) = event.filter(|event| event.facts.erased && event.facts.idempotency_key.is_some())
        {
            engine.leave_tombstone(&event).await?;
        }
    }
    let rows = items.iter().filter(|item| DeliveryId::from_bare(&item.key.sort).is_ok());
    engine.try_each(rows.map(|item| mask_row(engine, &project, item))).await?;
    Ok(match items.pop() {
        Some(last) => Stage::Log { project: id, shard, after: Some(last.key.sort) },
        None => Stage::Log { project: id, shard: shard + 1, after: None },
    })
}

async fn mask_row(engine: &Engine, project: &Snapshot, item: &Item) -> Result<()> {
    // One damaged row must not leave the credentials in all that follow it.
    let Some(row) = engine.tolerate("mask a delivery's credentials", Stored::<Delivery>::read(item)) else {
        return Ok(());
    };
    let credentials = match project.endpoint_at(&row.route) {
        Some(endpoint) => match engine.read_credentials(endpoint).await {
            // Dispatch reports damaged credentials. The query in each attempt can be masked without them.
            Err(error) if error.code == Code::Internal => Arc::default(),
            opened => opened?,
        },
        None => Arc::default(),
    };
    let mask = |row: Option<&Delivery>| row?.without_credentials(&credentials);
    engine.store.update_from(&item.key, Some(row), mask).await.map(drop)
}
