//! Event ids, and the horizon: the place in the log before which no event can still appear.

use std::collections::BTreeSet;

use parking_lot::Mutex;

use crate::engine::Engine;
use crate::id::EventId;
use crate::project::Project;
use crate::timing::CLOCK_SKEW;

#[derive(Default)]
pub(crate) struct EventIds(Mutex<Ticks>);

#[derive(Default)]
struct Ticks {
    last: u64,
    writing: BTreeSet<u64>,
}

/// Holds this process's horizon back until the event is written or given up.
pub(super) struct Writing<'a> {
    pub id: EventId,
    tick: u64,
    ids: &'a EventIds,
}

impl Drop for Writing<'_> {
    fn drop(&mut self) {
        self.ids.0.lock().writing.remove(&self.tick);
    }
}

impl Engine {
    pub(super) fn begin_event(&self, project: &Project) -> Writing<'_> {
        let (random, now) = (self.random(), self.now());
        let shard = (random >> 56) as u8 % project.shards;
        let mut ticks = self.event_ids.0.lock();
        let tick = (ticks.last + 1).max(now.0 << 16);
        ticks.last = tick;
        ticks.writing.insert(tick);
        Writing { id: EventId::new(tick, random, shard), tick, ids: &self.event_ids }
    }

    /// Every event that has been acknowledged is before this.
    pub(crate) fn present(&self) -> EventId {
        if self.timing.one_process {
            return EventId::new(self.event_ids.0.lock().last + 1, 0, 0).max(EventId::first_at(self.now()));
        }
        EventId::first_at(self.now() + CLOCK_SKEW)
    }

    /// Every event before this is in the table or never will be. A cursor must not pass it.
    pub(crate) fn horizon(&self) -> EventId {
        let now = self.now();
        if !self.timing.one_process {
            return EventId::first_at(now - self.timing.settled_after);
        }
        let mut ticks = self.event_ids.0.lock();
        ticks.last = ticks.last.max(now.0 << 16);
        EventId::new(ticks.writing.first().copied().unwrap_or(ticks.last + 1), 0, 0)
    }
}
