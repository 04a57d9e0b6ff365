//! Deletes what is past its retention and has a later expiry: because the retention was shortened, or because
//! it is shorter than the stop that an event must outlive on DynamoDB.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::idempotency::Reservation;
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

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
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
            let pause = (engine.stored_for() / 8).clamp(settings.repair_after, DAY);
            let due = (now < self.needed_until || engine.expires_late()).then(|| now + pause);
            return Ok(Step::Next(Self { after: None, due, ..self }));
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
    fn stored_for(&self) -> Duration {
        self.settings.retention.max(self.timing.least_keep)
    }

    /// Whether new events are given an expiry that is too long after their retention to wait for.
    fn expires_late(&self) -> bool {
        self.stored_for() + 2 * DAY < self.timing.first_keep
    }

    /// Starts trimming if it is needed.
    pub(crate) async fn follow_retention(&self) -> Result<()> {
        let (now, retention_ms) = (self.now(), millis(self.settings.retention));
        let follow = |last: Option<&Trim>| {
            let last = last.cloned().unwrap_or_default();
            let mut next = Trim { retention_ms, ..last.clone() };
            if retention_ms < last.retention_ms {
                let longest = Duration::from_millis(last.retention_ms).max(self.timing.first_keep);
                next.needed_until = last.needed_until.max(now + longest + limits::DELIVER_AHEAD);
                next.due = Some(now);
            } else if self.expires_late() {
                next.due.get_or_insert(now);
            }
            (next != last).then_some(next)
        };
        self.store.update(&keys::trim(), follow).await.map(drop)
    }

    /// Returns where to go on, if the project has more.
    async fn trim(&self, project_id: &str, from: EventId) -> Result<Option<EventId>> {
        let Some(project) = self.project(project_id).await? else { return Ok(None) };
        let window = Window { from, before: EventId::first_at(self.now() - self.stored_for()) };
        let window = window.not_from(Some(self.audited_before(&project).await?));
        let entries: Vec<_> =
            self.log(&project, window, Order::Ascending).take(EVENTS_A_STEP).try_collect().await?;
        let expired = |entry: &&Entry| {
            entry.event.start() + self.stored_for() <= self.now()
                && entry.rows.iter().all(|row| row.due().is_none() && !self.is_row_retained(row))
        };
        self.try_each(entries.iter().filter(expired).map(|entry| self.delete_entry(entry))).await?;
        Ok(entries.get(EVENTS_A_STEP - 1).map(|last| last.event.id.next()))
    }

    /// The event goes last, since nothing else leads to the rest.
    async fn delete_entry(&self, entry: &Entry) -> Result<()> {
        let event = &entry.event;
        self.delete_attachments(event).await?;
        // A later event may have the idempotency key by now.
        if let Some(key) = event.reservation_key()
            && let Some(own) = self.store.get::<Reservation>(&key).await?.filter(|own| own.event == event.id)
        {
            self.store.delete(key, own.unchanged()).await?;
        }
        for key in entry.rows.iter().map(Record::key).chain([event.key()]) {
            self.store.delete(key, Expect::Anything).await?;
        }
        Ok(())
    }
}
