//! New event ids, and the horizon: the place in the log before which no event can still appear.

use std::collections::BTreeSet;
use std::time::Duration;

use hookspan_model::id::EventId;
use hookspan_model::project::Project;
use parking_lot::Mutex;

use crate::process::Process;
use crate::timing::CLOCK_SKEW;

pub struct EventIds {
    process: Process,
    /// How long other processes' writes may still land. `None` if there are no others.
    others_settle_after: Option<Duration>,
    ticks: Mutex<Ticks>,
}

/// A tick is the part of an id that orders it: milliseconds, and a sequence within them.
#[derive(Default)]
struct Ticks {
    last: u64,
    writing: BTreeSet<u64>,
}

/// Holds this process's horizon back until the event is written or given up.
pub struct OpenId<'a> {
    pub id: EventId,
    tick: u64,
    ticks: &'a Mutex<Ticks>,
}

impl Drop for OpenId<'_> {
    fn drop(&mut self) {
        self.ticks.lock().writing.remove(&self.tick);
    }
}

impl EventIds {
    pub fn new(process: Process, others_settle_after: Option<Duration>) -> Self {
        Self { process, others_settle_after, ticks: Mutex::default() }
    }

    pub fn open(&self, project: &Project) -> OpenId<'_> {
        let (random, now) = (self.process.random(), self.process.now());
        let shard = (random >> 56) as u8 % project.shards;
        let mut ticks = self.ticks.lock();
        let tick = (ticks.last + 1).max(now.0 << 16);
        ticks.last = tick;
        ticks.writing.insert(tick);
        OpenId { id: EventId::new(tick, random, shard), tick, ticks: &self.ticks }
    }

    /// Every event that has been acknowledged is before this.
    pub fn present(&self) -> EventId {
        match self.others_settle_after {
            Some(_) => EventId::first_at(self.process.now() + CLOCK_SKEW),
            None => EventId::new(self.ticks.lock().last + 1, 0, 0).max(EventId::first_at(self.process.now())),
        }
    }

    /// Every event before this is in the table or never will be. A cursor must not pass it.
    pub fn horizon(&self) -> EventId {
        let now = self.process.now();
        if let Some(settle_after) = self.others_settle_after {
            return EventId::first_at(now - settle_after);
        }
        let mut ticks = self.ticks.lock();
        ticks.last = ticks.last.max(now.0 << 16);
        EventId::new(ticks.writing.first().copied().unwrap_or(ticks.last + 1), 0, 0)
    }

    /// Whether another process's cursor may have passed an event that has only now been written.
    pub fn may_be_passed(&self, id: EventId) -> bool {
        self.others_settle_after.is_some_and(|after| self.process.now() + CLOCK_SKEW > id.time() + after)
    }
}
