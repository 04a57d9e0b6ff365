//! How far the repair scan has read each shard of a project's log, and the hourly counts that it leaves.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::TryStreamExt;
use hookspan_model::Result;
use hookspan_model::delivery::State;
use hookspan_model::event::Entry;
use hookspan_model::id::{EventId, Incarnation};
use hookspan_model::project::Project;
use hookspan_model::time::{DAY, HOUR, SECOND, Time};
use serde::{Deserialize, Serialize};

use super::event_ids::EventIds;
use super::log_summaries::LogSummary;
use crate::ports::{Durability, ItemKey};
use crate::store::{Cache, Expires, Record, Store, TRIES, cache, item_keys, range};
use crate::timing::Timing;

/// The repair scan's task for one shard. It is due only while the shard has new events, so an idle project
/// costs nothing.
#[derive(Clone, Serialize, Deserialize)]
pub struct RepairCursor {
    pub project_id: String,
    pub project: Incarnation,
    pub shard: u8,
    /// The scan will come to every event up to this time, so their publishers need not write here.
    pub until: Time,
    /// Every delivery of the events before this has a row.
    pub cursor: EventId,
    pub due: Option<Time>,
    /// The summary and the hour that the scan is in the middle of.
    #[serde(rename = "span")]
    pub summary: LogSummary,
    pub hour: Option<HourCounts>,
}

impl Record for RepairCursor {
    fn key(&self) -> ItemKey {
        item_keys::repair_cursor(self.project, self.shard)
    }

    fn due(&self) -> Option<Time> {
        self.due
    }

    /// The event's own write, which follows, syncs it.
    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

/// One shard's counts for one hour: succeeded, failed and waiting, by endpoint.
#[derive(Clone, Serialize, Deserialize)]
pub struct HourCounts {
    project: Incarnation,
    shard: u8,
    pub hour: Time,
    pub counts: BTreeMap<Incarnation, [u64; 3]>,
}

impl Record for HourCounts {
    fn key(&self) -> ItemKey {
        ItemKey::new(item_keys::hours(self.project, self.shard), item_keys::time(self.hour))
    }

    fn expires(&self) -> Expires {
        Expires::At(self.hour + DAY + HOUR)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

impl HourCounts {
    /// Counts an entry in the `open` hour. If the entry starts a new hour, returns the one that has ended.
    pub fn add(open: &mut Option<Self>, entry: &Entry) -> Option<Self> {
        let (project, id) = (entry.event.project, entry.event.id);
        let (shard, hour) = (id.shard(), id.time().hour());
        let ended = open.take_if(|open| open.hour != hour);
        let counts = &mut open.get_or_insert(Self { project, shard, hour, counts: BTreeMap::new() }).counts;
        for row in &entry.rows {
            let succeeded = u64::from(matches!(row.state, State::Succeeded));
            let [successes, failures, waiting] = counts.entry(row.route.endpoint).or_default();
            *successes += succeeded;
            *failures += u64::from(row.attempt_count).saturating_sub(succeeded);
            *waiting += u64::from(row.attempt_count == 0 && row.is_owed());
        }
        for target in entry.unrecorded() {
            counts.entry(target.endpoint).or_default()[2] += 1;
        }
        ended
    }
}

pub struct RepairCursors {
    store: Store,
    ids: Arc<EventIds>,
    timing: Timing,
    /// The `until` of each project's shard, as last seen.
    covered_until: Cache<(Incarnation, u8), Time>,
}

impl RepairCursors {
    pub fn new(store: Store, ids: Arc<EventIds>, timing: Timing) -> Self {
        Self { store, ids, timing, covered_until: cache() }
    }

    pub async fn get(&self, project: Incarnation, shard: u8) -> Result<Option<RepairCursor>> {
        Ok(self.store.get(&item_keys::repair_cursor(project, shard)).await?.map(|stored| stored.value))
    }

    /// Makes sure that the scan will come to this event. That costs a write once in a while, not once an event.
    pub async fn cover(&self, project: &Project, event: EventId) -> Result<()> {
        let (at, shard) = (event.time(), event.shard());
        let is_covered =
            || self.covered_until.get(&(project.incarnation, shard)).is_some_and(|until| at <= until);
        if is_covered() {
            return Ok(());
        }
        Box::pin(async {
            let key = item_keys::repair_cursor(project.incarnation, shard);
            let _guard = self.store.lock(&key).await;
            if is_covered() {
                return Ok(());
            }
            let until = at + self.timing.scan_every;
            let due = Some(until + self.timing.settled_after + SECOND);
            let extend = |old: Option<&RepairCursor>| match old {
                Some(old) if at <= old.until && old.due.is_some() => None,
                Some(old) => {
                    Some(RepairCursor { until: until.max(old.until), due: old.due.or(due), ..old.clone() })
                }
                None => Some(RepairCursor {
                    project_id: project.id.clone(),
                    project: project.incarnation,
                    shard,
                    until,
                    cursor: EventId::MIN,
                    due,
                    summary: LogSummary::starting_at(project.incarnation, shard, EventId::MIN),
                    hour: None,
                }),
            };
            if let Some(cursor) = self.store.update_from(self.store.get(&key).await?, TRIES, extend).await? {
                self.covered_until.insert((project.incarnation, shard), cursor.until);
            }
            Ok(())
        })
        .await
    }

    /// Every delivery of the project's events before this has a row.
    pub async fn scanned_before(&self, project: &Project) -> Result<EventId> {
        let cursors =
            self.store.try_each((0..project.shards).map(|shard| self.get(project.incarnation, shard)));
        let busy = cursors.await?.into_iter().flatten().filter(|cursor| cursor.due.is_some());
        Ok(busy.map(|cursor| cursor.cursor).min().unwrap_or_else(|| self.ids.horizon()))
    }

    /// The hours from `first` on that the scan has left behind.
    pub async fn ended_hours(&self, cursor: &RepairCursor, first: Time) -> Result<Vec<HourCounts>> {
        // The hour that the cursor still holds may be stored as well, by a step that has not finished.
        let last = cursor.hour.as_ref().map_or(Time::END, |open| open.hour - HOUR);
        let hours = range(item_keys::hours(cursor.project, cursor.shard));
        let hours = self.store.records(hours.between(item_keys::time(first), item_keys::time(last)));
        hours.map_ok(|stored| stored.value).try_collect().await
    }
}
