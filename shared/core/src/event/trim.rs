//! After the retention is shortened, what is stored still has its old expiry. This chore deletes it in time.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::{Entry, Window};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::EventId;
use crate::limits;
use crate::ports::{Expect, Index, Key, Listing, Order};
use crate::store::{Record, keys, range};
use crate::sweep::{Chore, Step};
use crate::time::{DAY, Time, millis};

const EVENTS_A_STEP: usize = 200;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Trim {
    /// The setting as it was last seen.
    retention_ms: u64,
    /// Everything that was stored under a longer one has expired by then.
    needed_until: Time,
    /// The last project that this pass has finished, and how far it is in the next.
    after: Option<String>,
    from: Option<(String, EventId)>,
    due: Option<Time>,
}

impl Record for Trim {
    fn key(&self) -> Key {
        keys::trim()
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for Trim {
    fn due(&self) -> Option<Time> {
        self.due
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let (now, settings) = (engine.now(), &engine.settings);
        let projects = range(keys::ALL_PROJECTS).after(self.after.as_deref()).first_page(1);
        let Some(next) = engine.store.entries(Index::Project, projects).try_next().await? else {
            let pause = (settings.retention / 30).clamp(settings.repair_after, DAY);
            return Ok(Step::Next(Self {
                after: None,
                due: (now < self.needed_until).then(|| now + pause),
                ..self
            }));
        };
        let from =
            self.from.as_ref().filter(|(id, _)| *id == next.sort).map_or(EventId::MIN, |(_, from)| *from);
        Ok(Step::Next(match engine.trim(&next.sort, from).await? {
            Some(from) => Self { from: Some((next.sort, from)), ..self },
            None => Self { after: Some(next.sort), from: None, ..self },
        }))
    }
}

impl Engine {
    /// Starts trimming if the retention is shorter than it was.
    pub(crate) async fn follow_retention(&self) -> Result<()> {
        let (now, retention_ms) = (self.now(), millis(self.settings.retention));
        let follow = |last: Option<&Trim>| match last.cloned().unwrap_or_default() {
            last if last.retention_ms == retention_ms => None,
            last if last.retention_ms < retention_ms => Some(Trim { retention_ms, ..last }),
            last => {
                let expired = now + Duration::from_millis(last.retention_ms) + limits::DELIVER_AHEAD;
                Some(Trim {
                    retention_ms,
                    needed_until: expired.max(last.needed_until),
                    due: Some(now),
                    ..last
                })
            }
        };
        self.store.update(&keys::trim(), follow).await.map(drop)
    }

    /// Returns where to go on, if the project has more.
    async fn trim(&self, project_id: &str, from: EventId) -> Result<Option<EventId>> {
        let Some(project) = self.project(project_id).await? else { return Ok(None) };
        let window = Window { from, before: EventId::first_at(self.now() - self.settings.retention) };
        let window = window.not_from(Some(self.audited_before(&project).await?));
        let entries: Vec<_> =
            self.log(&project, window, Order::Ascending).take(EVENTS_A_STEP).try_collect().await?;
        let expired = |entry: &&Entry| {
            self.first_expiry(entry.event.start()) <= self.now()
                && entry.rows.iter().all(|row| row.due().is_none())
        };
        self.try_each(entries.iter().filter(expired).map(|entry| self.delete_entry(entry))).await?;
        Ok(entries.get(EVENTS_A_STEP - 1).map(|last| last.event.id.next()))
    }

    /// The event goes last, since nothing else leads to the rest.
    async fn delete_entry(&self, entry: &Entry) -> Result<()> {
        let event = &entry.event;
        self.delete_attachments(event).await?;
        // A later event may have the idempotency key by now.
        if let Some(key) = &event.facts.idempotency_key
            && let Some(own) = self.reservation(event.project, key).await?.filter(|own| own.event == event.id)
        {
            self.store.delete(keys::reservation(event.project, key), own.unchanged()).await?;
        }
        for key in entry.rows.iter().map(Record::key).chain([event.key()]) {
            self.store.delete(key, Expect::Anything).await?;
        }
        Ok(())
    }
}
