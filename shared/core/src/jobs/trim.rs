//! Deletes what is past its retention and has a later expiry: because the retention was shortened, or because
//! it is shorter than the stop that an event must outlive on DynamoDB.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::event::Entry;
use hookspan_model::id::EventId;
use hookspan_model::retention::Retention;
use hookspan_model::time::{DAY, Time, millis};
use hookspan_model::{Result, limits};
use serde::{Deserialize, Serialize};

use crate::ports::{Durability, ItemKey, Order};
use crate::process::Process;
use crate::repos::events::Events;
use crate::repos::log::{IdRange, Log};
use crate::repos::projects::Projects;
use crate::repos::repair_cursors::RepairCursors;
use crate::store::{Record, Store, item_keys};
use crate::tasks::{Progress, Task};

const EVENTS_A_STEP: usize = 200;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Trim {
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
    fn key(&self) -> ItemKey {
        item_keys::trim()
    }

    fn due(&self) -> Option<Time> {
        self.due
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

pub struct Trimmer {
    pub store: Store,
    pub process: Process,
    pub projects: Arc<Projects>,
    pub log: Log,
    pub events: Events,
    pub cursors: Arc<RepairCursors>,
    pub retention: Retention,
    /// The least time between two passes.
    pub least_pause: Duration,
}

impl Task for Trimmer {
    type Record = Trim;

    const KINDS: &[&str] = &["trim"];

    async fn start_if_needed(&self) -> Result<()> {
        let (now, retention_ms) = (self.process.now(), millis(self.retention.period));
        let follow = |last: Option<&Trim>| {
            let last = last.cloned().unwrap_or_default();
            let mut next = Trim { retention_ms, ..last.clone() };
            if retention_ms < last.retention_ms {
                let longest = Duration::from_millis(last.retention_ms).max(self.retention.first_keep);
                next.needed_until = last.needed_until.max(now + longest + limits::DELIVER_AHEAD);
                next.due = Some(now);
            } else if self.retention.expires_late() {
                next.due.get_or_insert(now);
            }
            (next != last).then_some(next)
        };
        self.store.update(&item_keys::trim(), follow).await.map(drop)
    }

    async fn step(&self, trim: Trim) -> Result<Progress<Trim>> {
        let now = self.process.now();
        let Some(project) = self.projects.next_id(trim.after.as_deref()).await? else {
            let pause = (self.retention.stored_for() / 8).clamp(self.least_pause, DAY);
            let due = (now < trim.needed_until || self.retention.expires_late()).then(|| now + pause);
            return Ok(Progress::Next(Trim { after: None, due, ..trim }));
        };
        let from =
            trim.from.as_ref().filter(|(id, _)| *id == project).map_or(EventId::MIN, |(_, from)| *from);
        Ok(Progress::Next(match self.trim(&project, from).await? {
            Some(from) => Trim { from: Some((project, from)), ..trim },
            None => Trim { after: Some(project), from: None, ..trim },
        }))
    }
}

impl Trimmer {
    /// Returns where to go on, if the project has more.
    async fn trim(&self, project_id: &str, from: EventId) -> Result<Option<EventId>> {
        let Some(project) = self.projects.get(project_id).await? else { return Ok(None) };
        let (now, stored_for) = (self.process.now(), self.retention.stored_for());
        let before = EventId::first_at(now - stored_for).min(self.cursors.scanned_before(&project).await?);
        let entries = self.log.entries(&project, IdRange { from, before }, Order::Ascending);
        let entries: Vec<_> = entries.take(EVENTS_A_STEP).try_collect().await?;
        let is_past = |entry: &&Entry| {
            entry.event.start() + stored_for <= now
                && entry
                    .rows
                    .iter()
                    .all(|row| row.due().is_none() && !self.retention.shows_delivery(row, now))
        };
        self.store.try_each(entries.iter().filter(is_past).map(|entry| self.events.delete(entry))).await?;
        Ok(entries.get(EVENTS_A_STEP - 1).map(|last| last.event.id.next()))
    }
}
