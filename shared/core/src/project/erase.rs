//! Deleting a project. Its item goes at once, which cuts off all that has its incarnation; a chore then
//! erases the rest.

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use crate::access::{Access, Administer};
use crate::endpoint::Endpoint;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::event::Event;
use crate::id::{EventId, Incarnation};
use crate::key::Credential;
use crate::ports::{Expect, Item, Key, Listing};
use crate::store::{Record, Stored, keys, range};
use crate::sweep::{Chore, Step};
use crate::time::Time;

const ITEMS_A_STEP: usize = 500;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Erasure {
    project: Incarnation,
    shards: u8,
    /// Work that was in flight can write until this time, so the last pass comes after it.
    quiet_at: Time,
    due: Time,
}

impl Record for Erasure {
    fn key(&self) -> Key {
        keys::erasure(self.project)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for Erasure {
    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let began = engine.now();
        Ok(if engine.erase_some(&self).await? {
            Step::Next(Self { due: began, ..self })
        } else if began < self.quiet_at {
            Step::Next(Self { due: self.quiet_at, ..self })
        } else {
            Step::Finished
        })
    }
}

impl Engine {
    pub async fn delete_project(&self, access: &Access<Administer>) -> Result<()> {
        if access.project.is_operator() {
            return Err(Error::new(
                Code::Conflict,
                "the reserved project stays; delete its endpoints instead",
            ));
        }
        self.change_project(&access.project, |current, change| {
            let due = self.now() + self.timing.settled_after;
            let quiet_at = due + self.settings.repair_after + self.timing.claim;
            change.delete_project = true;
            change.start(&Erasure { project: current.incarnation, shards: current.shards, quiet_at, due });
            Ok(Some(()))
        })
        .await?;
        self.outlast_leases(&access.project).await;
        access.audit("project.delete", access.project_id());
        Ok(())
    }

    /// Says whether it found anything.
    async fn erase_some(&self, erasure: &Erasure) -> Result<bool> {
        let project = erasure.project;
        let by_shard = (0..erasure.shards).flat_map(|shard| {
            let watch = keys::watch(project, shard).partition;
            [watch, keys::log(project, shard), keys::spans(project, shard), keys::hours(project, shard)]
        });
        let partitions: Vec<_> =
            [keys::endpoints(project), keys::jobs(project)].into_iter().chain(by_shard).collect();
        for partition in partitions {
            let items: Vec<_> = self.store.items(range(partition)).take(ITEMS_A_STEP).try_collect().await?;
            if !items.is_empty() {
                self.try_each(items.into_iter().map(|item| self.erase_item(project, item))).await?;
                return Ok(true);
            }
        }
        let mut credentials = self.store.records::<Credential>(range(keys::API_KEYS));
        while let Some(credential) = credentials.try_next().await? {
            if credential.belongs_to(project) {
                self.store.delete(credential.key(), Expect::Anything).await?;
            }
        }
        Ok(false)
    }

    /// What an item points to goes first, since nothing else leads there.
    async fn erase_item(&self, project: Incarnation, item: Item) -> Result<()> {
        match (keys::kind(&item.key), EventId::from_bare(&item.key.sort)) {
            ("log", Ok(_)) => {
                for key in Event::read(project, &item)?.satellites() {
                    self.store.delete(key, Expect::Anything).await?;
                }
            }
            ("endpoints", _) => {
                let endpoint = Stored::<Endpoint>::read(&item)?;
                if let Some(discard) = endpoint.secret.discard(&endpoint.route, self.now()) {
                    self.store.put(discard, Expect::Anything).await?;
                }
                self.store.delete(keys::pulse(&endpoint.route), Expect::Anything).await?;
            }
            _ => {}
        }
        self.store.delete(item.key, Expect::Anything).await
    }
}
