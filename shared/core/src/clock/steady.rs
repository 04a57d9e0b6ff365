//! One machine's time, which never goes back, not even across a restart.
//!
//! It follows the wall clock forward. When the wall clock is set back, it goes on at the same speed, and so
//! leads the wall clock until a stop or a step forward uses the lead up.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::ports::Clock;
use crate::time::{Time, millis};

/// How far ahead of the present the stored mark is set. A quick restart waits this long at most.
const MARK_AHEAD: Duration = Duration::from_millis(500);

/// A smaller change of the lead is not worth a note.
const NOTED_CHANGE_MS: u64 = 100;

const KEPT_LEADS: usize = 100;

/// From this time on, the engine's time was so far ahead of the wall clock.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Lead {
    from: Time,
    ms: u64,
}

/// What the next start must know.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Mark {
    /// Nothing was stored after this time.
    until: Time,
    leads: Vec<Lead>,
}

pub(crate) struct SteadyClock {
    wall: Arc<dyn Clock>,
    began: Instant,
    /// The time at `began`, in microseconds. It only grows.
    base: AtomicU64,
    /// The last of `leads`, which every reading compares with.
    lead_ms: AtomicU64,
    /// Oldest first. Before the first there was no lead.
    leads: RwLock<Vec<Lead>>,
    marked_until: AtomicU64,
}

impl SteadyClock {
    pub fn new(wall: Arc<dyn Clock>) -> Self {
        let (base, lead_ms, marked_until) = Default::default();
        Self { wall, began: Instant::now(), base, lead_ms, leads: RwLock::default(), marked_until }
    }

    /// Goes on from where the last run ended.
    pub async fn resume(&self, mark: Mark) {
        let ahead = mark.until.since(self.wall.now());
        if ahead <= MARK_AHEAD {
            tokio::time::sleep(ahead).await;
        }
        self.lead_ms.store(mark.leads.last().map_or(0, |lead| lead.ms), Relaxed);
        *self.leads.write() = mark.leads;
        self.reach(mark.until);
    }

    /// The mark that must be stored before anything else is, if the stored one has passed.
    pub fn due_mark(&self) -> Option<Mark> {
        let now = self.now();
        (now.0 >= self.marked_until.load(Relaxed))
            .then(|| Mark { until: now + MARK_AHEAD, leads: self.leads.read().clone() })
    }

    pub fn note_stored(&self, mark: &Mark) {
        self.marked_until.store(mark.until.0, Relaxed);
    }

    pub fn now(&self) -> Time {
        let wall = self.wall.now();
        let now = self.reach(wall);
        if millis(now.since(wall)).abs_diff(self.lead_ms.load(Relaxed)) > NOTED_CHANGE_MS {
            self.note_lead();
        }
        now
    }

    /// Moves on to `time` if it is later, and returns the present.
    fn reach(&self, time: Time) -> Time {
        let elapsed = self.began.elapsed().as_micros() as u64;
        let (needed, base) = ((time.0 * 1000).saturating_sub(elapsed), self.base.load(Relaxed));
        if needed > base {
            self.base.fetch_max(needed, Relaxed);
        }
        Time((base.max(needed) + elapsed) / 1000)
    }

    fn note_lead(&self) {
        let mut leads = self.leads.write();
        // Measured again, since the thread may only have been held up between the two readings.
        let wall = self.wall.now();
        let now = self.reach(wall);
        let (ms, before) = (millis(now.since(wall)), self.lead_ms.load(Relaxed));
        if ms.abs_diff(before) <= NOTED_CHANGE_MS {
            return;
        }
        if ms > before {
            tracing::warn!(back_ms = ms - before, "the clock was set back; waits and rates go on unchanged");
        }
        if leads.len() == KEPT_LEADS {
            leads.remove(0);
        }
        leads.push(Lead { from: now, ms });
        self.lead_ms.store(ms, Relaxed);
    }

    pub fn to_wall(&self, time: Time) -> Time {
        let lead = self.leads.read().iter().rfind(|lead| lead.from <= time).map_or(0, |lead| lead.ms);
        Time(time.0.saturating_sub(lead))
    }

    /// The wall clock may have shown a time twice, and then the later counts; or never, if it jumped over it.
    pub fn of_wall(&self, wall: Time) -> Time {
        self.now();
        let (mut end, mut jumped_to) = (Time::END, Time::END);
        for lead in self.leads.read().iter().rev().chain([&Lead::default()]) {
            let time = wall + Duration::from_millis(lead.ms);
            if (lead.from..end).contains(&time) {
                return time;
            }
            if time < lead.from {
                jumped_to = lead.from;
            }
            end = lead.from;
        }
        jumped_to
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::time::advance;

    use super::*;
    use crate::time::SECOND;

    fn at(seconds: u64) -> Time {
        Time(seconds * 1000)
    }

    #[tokio::test(start_paused = true)]
    async fn it_goes_on_through_a_step_back_and_a_restart_and_shows_what_the_wall_clock_did() {
        let wall = Arc::new(Mutex::new(at(1000)));
        let clock = SteadyClock::new(wall.clone());
        assert_eq!(clock.now(), at(1000));

        advance(10 * SECOND).await;
        *wall.lock() = at(890);
        assert_eq!(clock.now(), at(1010));
        assert_eq!([at(1005), at(1015)].map(|time| clock.to_wall(time)), [at(1005), at(895)]);
        assert_eq!(
            [at(880), at(895), at(1005)].map(|time| clock.of_wall(time)),
            [at(880), at(1015), at(1125)]
        );

        let restarted = SteadyClock::new(wall.clone());
        *wall.lock() = at(950);
        restarted.resume(clock.due_mark().unwrap()).await;
        assert_eq!(restarted.now(), at(1010) + MARK_AHEAD);
        assert_eq!(restarted.to_wall(restarted.now()), at(950));

        *wall.lock() = at(2000);
        assert_eq!((restarted.now(), restarted.to_wall(at(2000))), (at(2000), at(2000)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_mark_is_due_only_once_the_stored_one_has_passed() {
        let clock = SteadyClock::new(Arc::new(Mutex::new(at(1000))));
        clock.note_stored(&clock.due_mark().unwrap());
        assert!(clock.due_mark().is_none());
        advance(MARK_AHEAD).await;
        assert!(clock.due_mark().is_some());
    }
}
