//! The repair scan: reads each event once, a little after it was published, and queues the deliveries that
//! have left no row, since their messages must be lost. On the way it counts and summarises the log.

use std::sync::Arc;

use futures::TryStreamExt;
use hookspan_model::Result;
use hookspan_model::event::Entry;
use hookspan_model::time::{SECOND, Time};

use crate::ports::{Expect, Order};
use crate::process::{Counter, Process};
use crate::repos::deliveries::Deliveries;
use crate::repos::event_ids::EventIds;
use crate::repos::log::{IdRange, Log};
use crate::repos::projects::Projects;
use crate::repos::repair_cursors::{HourCounts, RepairCursor};
use crate::store::Store;
use crate::tasks::{Progress, Task};
use crate::timing::Timing;

const ITEMS_A_STEP: usize = 8000;
const REPAIRS_A_STEP: usize = 250;

pub struct RepairScan {
    pub store: Store,
    pub process: Process,
    pub projects: Arc<Projects>,
    pub ids: Arc<EventIds>,
    pub log: Log,
    pub deliveries: Arc<Deliveries>,
    pub timing: Timing,
    /// Messages that were sent before this are known to be gone.
    pub lost_before: Time,
}

impl Task for RepairScan {
    type Record = RepairCursor;

    const KINDS: &[&str] = &["watch"];
    const RECOVERS: bool = true;

    async fn step(&self, mut place: RepairCursor) -> Result<Progress<RepairCursor>> {
        let Some(project) = self.projects.incarnation(&place.project_id, place.project).await? else {
            return Ok(Progress::Finished);
        };
        let (now, horizon, timing) = (self.process.now(), self.ids.horizon(), &self.timing);
        let lost_before = (now - timing.repair_after).max(self.lost_before);
        let ids = IdRange { from: place.cursor, before: horizon };
        let mut entries = self.log.shard(place.project, place.shard, ids, Order::Ascending);
        let (mut lost, mut items) = (Vec::new(), 0);
        place.due = loop {
            if items >= ITEMS_A_STEP || lost.len() >= REPAIRS_A_STEP {
                // Being overdue keeps the events that are left from being purged.
                break Some(now.min(place.cursor.time() + timing.repair_after * 2));
            }
            let Some(entry) = entries.try_next().await? else {
                place.cursor = place.cursor.max(horizon);
                let last = (place.until + timing.settled_after).max(now) + SECOND;
                break (horizon.time() <= place.until).then(|| last.min(now + timing.scan_every));
            };
            if entry.event.id.time() >= lost_before && entry.unrecorded().next().is_some() {
                break Some(now + timing.scan_every);
            }
            lost.extend(entry.unrecorded().map(|target| entry.event.unrecorded(&project, target)));
            items += entry.items();
            self.move_past(&mut place, &entry).await?;
        };
        self.process.metrics.add(Counter::Repairs, self.deliveries.enrol(lost).await?);
        Ok(Progress::Next(place))
    }

    /// A publisher has extended `until` during the step.
    fn merge(stepped: &RepairCursor, current: &RepairCursor) -> Option<RepairCursor> {
        let due = stepped.due.or((current.until > stepped.until).then_some(current.until));
        (current.cursor < stepped.cursor).then(|| RepairCursor {
            until: current.until,
            due,
            ..stepped.clone()
        })
    }
}

impl RepairScan {
    /// Stores the hour and the summary that the entry completes, if it does.
    async fn move_past(&self, place: &mut RepairCursor, entry: &Entry) -> Result<()> {
        if let Some(ended) = HourCounts::add(&mut place.hour, entry) {
            self.store.put(ended, Expect::Anything).await?;
        }
        if let Some(full) = place.summary.add(entry) {
            self.store.put(full, Expect::Anything).await?;
        }
        place.cursor = entry.event.id.next();
        Ok(())
    }
}
