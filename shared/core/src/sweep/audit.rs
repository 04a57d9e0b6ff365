//! The audit: reads each event once, a little after it was published, and queues the deliveries that have
//! left no row. Only a shard with new events is due, so an idle project costs nothing.

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

use super::{Chore, Step};
use crate::endpoint::HourCounts;
use crate::engine::Engine;
use crate::error::Result;
use crate::event::{Entry, Span, Window};
use crate::id::{EventId, Incarnation};
use crate::metrics::Counter;
use crate::ports::{Expect, Key, Listing, Order};
use crate::project::Project;
use crate::store::{Record, Stored, keys};
use crate::time::{SECOND, Time};

const ITEMS_A_STEP: usize = 8000;
const REPAIRS_A_STEP: usize = 250;

/// The audit's place in one shard of a project's log.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Watch {
    project_id: String,
    project: Incarnation,
    shard: u8,
    /// Publishers may write events up to this time without touching the watch.
    until: Time,
    /// Every delivery of the events before this has a row.
    pub cursor: EventId,
    due: Option<Time>,
    span: Span,
    pub hour: Option<HourCounts>,
}

impl Record for Watch {
    fn key(&self) -> Key {
        keys::watch(self.project, self.shard)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Watch {
    /// Moves past an entry, and stores the summaries that it completes.
    async fn pass(&mut self, engine: &Engine, entry: &Entry) -> Result<()> {
        if let Some(ended) = self.hour.take_if(|open| open.hour != entry.event.id.time().hour()) {
            engine.store.put(ended, Expect::Anything).await?;
        }
        self.hour.get_or_insert_with(|| HourCounts::of(self.project, entry)).add(entry);
        if let Some(full) = self.span.add(entry) {
            engine.store.put(full, Expect::Anything).await?;
        }
        self.cursor = entry.event.id.next();
        Ok(())
    }
}

impl Chore for Watch {
    fn due(&self) -> Option<Time> {
        self.due
    }

    async fn step(mut self, engine: &Engine) -> Result<Step<Self>> {
        let Some(project) = engine.project_as(&self.project_id, self.project).await? else {
            return Ok(Step::Finished);
        };
        let (now, horizon, timing) = (engine.now(), engine.horizon(), &engine.timing);
        let lost_before = (now - engine.settings.repair_after).max(engine.queues_since());
        let window = Window { from: self.cursor, before: horizon };
        let mut entries = engine.shard_log(self.project, self.shard, window, Order::Ascending);
        let (mut lost, mut items) = (Vec::new(), 0);
        self.due = loop {
            if items >= ITEMS_A_STEP || lost.len() >= REPAIRS_A_STEP {
                // Being overdue keeps the events that are left from being purged.
                break Some(now.min(self.cursor.time() + engine.settings.repair_after * 2));
            }
            let Some(entry) = entries.try_next().await? else {
                self.cursor = self.cursor.max(horizon);
                let last = (self.until + timing.settled_after).max(now) + SECOND;
                break (horizon.time() <= self.until).then(|| last.min(now + timing.audit_every));
            };
            let published = entry.event.id.time();
            if published >= lost_before && entry.rowless().next().is_some() {
                break Some(now + timing.audit_every);
            }
            lost.extend(entry.rowless().map(|target| engine.blank_delivery(&project, &entry.event, target)));
            items += entry.items();
            self.pass(engine, &entry).await?;
        };
        engine.metrics.add(Counter::Repairs, engine.enrol(lost).await?);
        Ok(Step::Next(self))
    }

    /// A publisher has extended the watch during the step.
    fn merge(&self, current: &Self) -> Option<Self> {
        let due = self.due.or((current.until > self.until).then_some(current.until));
        (current.cursor < self.cursor).then(|| Self { until: current.until, due, ..self.clone() })
    }
}

impl Engine {
    /// Makes sure that the audit will come to this event. Costs a write once in a while, not once an event.
    pub(crate) async fn ensure_watch(&self, project: &Project, event: EventId) -> Result<()> {
        let (at, shard) = (event.time(), event.shard());
        let covered = || self.watched.get(&(project.incarnation, shard)).is_some_and(|until| at <= until);
        if covered() {
            return Ok(());
        }
        Box::pin(async {
            let key = keys::watch(project.incarnation, shard);
            let _turn = self.store.lock(&key).await;
            if covered() {
                return Ok(());
            }
            let until = at + self.timing.audit_every;
            let due = until + self.timing.settled_after + SECOND;
            let extend = |watch: Option<&Watch>| match watch {
                Some(watch) if at <= watch.until && watch.due.is_some() => None,
                Some(watch) => Some(Watch {
                    until: until.max(watch.until),
                    due: watch.due.or(Some(due)),
                    ..watch.clone()
                }),
                None => Some(Watch {
                    project_id: project.id.clone(),
                    project: project.incarnation,
                    shard,
                    until,
                    cursor: EventId::MIN,
                    due: Some(due),
                    span: Span::starting_at(project.incarnation, shard, EventId::MIN),
                    hour: None,
                }),
            };
            if let Some(watch) = self.store.update_from(&key, self.store.get(&key).await?, extend).await? {
                self.watched.insert((project.incarnation, shard), watch.until);
            }
            Ok(())
        })
        .await
    }

    /// Every delivery of the project's events before this has a row.
    pub(crate) async fn audited_before(&self, project: &Project) -> Result<EventId> {
        let read =
            |shard| async move { self.store.get::<Watch>(&keys::watch(project.incarnation, shard)).await };
        let watches: Vec<Option<Stored<Watch>>> = self.try_each((0..project.shards).map(read)).await?;
        let busy = watches.into_iter().flatten().filter(|watch| watch.due.is_some());
        Ok(busy.map(|watch| watch.cursor).min().unwrap_or_else(|| self.horizon()))
    }
}
