//! One machine's time, which never goes back, not even across a restart.
//!
//! When the wall clock is set back, this one goes on at the same speed, and from then on leads it. When the
//! wall clock jumps ahead, this one follows once the jump has lasted, so that a brief fault ages nothing.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use hookspan_model::time::Time;
use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use crate::ports::Clock;

/// How far ahead of the present the stored mark is set. A quick restart waits this long at most.
const MARK_AHEAD: Duration = Duration::from_millis(500);

/// A step forward is followed at once if it is shorter than the first, and else when it has lasted the second.
const SMALL_STEP: Duration = Duration::from_mins(1);
const TRUSTED_AFTER: Duration = Duration::from_mins(10);

/// A smaller change of the lead is not worth a note.
const NOTED_CHANGE_MS: u64 = 100;

const KEPT_LEADS: usize = 100;

/// From this time on, the engine's time was so far ahead of the wall clock, or behind it if negative.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
struct Lead {
    from: Time,
    ms: i64,
}

fn shifted(time: Time, ms: i64) -> Time {
    Time(time.0.saturating_add_signed(ms)).min(Time::END)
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
    lead_ms: AtomicI64,
    /// Oldest first. Before the first there was no lead.
    leads: RwLock<Vec<Lead>>,
    marked_until: AtomicU64,
}

impl SteadyClock {
    /// Goes on from the mark of the last run, if there was one.
    pub async fn start(wall: Arc<dyn Clock>, mark: Option<Mark>) -> Self {
        let Mark { until, leads } = mark.unwrap_or(Mark { until: Time::default(), leads: Vec::new() });
        let (behind, lead_ms) = (until.since(wall.now()), leads.last().map_or(0, |lead| lead.ms));
        let now = if behind <= MARK_AHEAD && lead_ms >= -NOTED_CHANGE_MS.cast_signed() {
            tokio::time::sleep(behind).await;
            wall.now()
        } else {
            // Keeping the lead makes the stop count for as long as it lasted, and no longer. That holds too for
            // a step forward that the last run had not followed yet.
            shifted(wall.now(), lead_ms)
        };
        let (base, marked_until) = ((now.max(until).0 * 1000).into(), 0.into());
        Self { wall, began: Instant::now(), base, lead_ms: lead_ms.into(), leads: leads.into(), marked_until }
    }

    /// The mark that must be stored before anything else is, if the stored one has passed or lacks a lead.
    pub fn due_mark(&self) -> Option<Mark> {
        let now = self.now();
        (now.0 >= self.marked_until.load(Relaxed))
            .then(|| Mark { until: now + MARK_AHEAD, leads: self.leads.read().clone() })
    }

    pub fn note_stored(&self, mark: &Mark) {
        // If the lead has changed since the mark was made, another mark is due at once.
        if self.leads.read().last() == mark.leads.last() {
            self.marked_until.store(mark.until.0, Relaxed);
        }
    }

    pub fn now(&self) -> Time {
        let (now, lead_ms) = self.read();
        if lead_ms.abs_diff(self.lead_ms.load(Relaxed)) > NOTED_CHANGE_MS {
            self.note_lead();
        }
        now
    }

    /// Returns the present, and its lead over the wall clock.
    fn read(&self) -> (Time, i64) {
        let (wall, elapsed) = (self.wall.now(), self.began.elapsed().as_micros() as u64);
        let now = Time((self.base.load(Relaxed) + elapsed) / 1000);
        let has_lasted = |lead: &Lead| lead.ms < 0 && now.since(lead.from) >= TRUSTED_AFTER;
        if wall > now && (wall.since(now) < SMALL_STEP || self.leads.read().last().is_some_and(has_lasted)) {
            self.base.fetch_max(wall.0 * 1000 - elapsed, Relaxed);
            return (wall, 0);
        }
        (now, now.0.cast_signed() - wall.0.cast_signed())
    }

    fn note_lead(&self) {
        // It is measured again, since the thread may only have been held up between the two readings.
        let (from, ms) = self.read();
        let mut leads = self.leads.write();
        let change = ms - self.lead_ms.load(Relaxed);
        if change.unsigned_abs() > NOTED_CHANGE_MS {
            tracing::warn!(
                lead_ms = ms,
                "the clock was stepped; Hookspan's own time now leads it by so much"
            );
            self.lead_ms.store(ms, Relaxed);
            let surplus = (leads.len() + 1).saturating_sub(KEPT_LEADS);
            leads.drain(..surplus);
            leads.push(Lead { from, ms });
            self.marked_until.store(0, Relaxed);
        }
    }

    pub fn to_wall(&self, time: Time) -> Time {
        shifted(time, -self.leads.read().iter().rfind(|lead| lead.from <= time).map_or(0, |lead| lead.ms))
    }

    pub fn covering(&self, wall: Range<Time>) -> Range<Time> {
        self.now();
        let (mut covering, mut end) = (Time::END..Time::default(), Time::END);
        for lead in self.leads.read().iter().rev().chain([&Lead::default()]) {
            let part = shifted(wall.start, lead.ms).max(lead.from)..shifted(wall.end, lead.ms).min(end);
            if !part.is_empty() {
                covering = covering.start.min(part.start)..covering.end.max(part.end);
            }
            end = lead.from;
        }
        covering
    }

    pub fn caught_up_at(&self) -> Option<Time> {
        let leads = self.leads.read();
        leads
            .array_windows()
            .rfind(|[before, after]| before.ms > after.ms.max(0))
            .map(|[_, after]| after.from)
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tokio::time::advance;

    use super::*;

    fn at(seconds: u64) -> Time {
        Time(seconds * 1000)
    }

    /// A clock that started at 1,000 s, and whose wall clock was set to `stepped_to` 10 s later.
    async fn stepped(stepped_to: u64) -> (Arc<Mutex<Time>>, SteadyClock) {
        let wall = Arc::new(Mutex::new(at(1000)));
        let clock = SteadyClock::start(wall.clone(), None).await;
        advance(Duration::from_secs(10)).await;
        *wall.lock() = at(stepped_to);
        (wall, clock)
    }

    #[tokio::test(start_paused = true)]
    async fn it_goes_on_through_a_step_back_and_shows_what_the_wall_clock_did() {
        let (_, clock) = stepped(890).await;
        assert_eq!(clock.now(), at(1010));
        assert_eq!([at(1005), at(1015)].map(|time| clock.to_wall(time)), [at(1005), at(895)]);
        assert_eq!(clock.covering(at(800)..at(880)), at(800)..at(880));
        assert_eq!(clock.covering(at(1005)..at(1006)), at(1005)..at(1126));
        assert_eq!(clock.covering(at(1020)..at(1021)), at(1140)..at(1141));
    }

    #[tokio::test(start_paused = true)]
    async fn a_restart_keeps_the_lead_until_the_wall_clock_has_passed_the_last_run() {
        for (restarted_at, now) in [(100, at(1010) + MARK_AHEAD), (950, at(1070)), (2000, at(2000))] {
            let (wall, clock) = stepped(890).await;
            let mark = clock.due_mark();
            *wall.lock() = at(restarted_at);
            let restarted = SteadyClock::start(wall, mark).await;
            assert_eq!((restarted.now(), restarted.to_wall(now)), (now, at(restarted_at)));
            assert_eq!(restarted.caught_up_at(), (restarted_at == 2000).then_some(now));
        }
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_step_forward_is_followed_only_once_it_has_lasted() {
        assert_eq!(stepped(1050).await.1.now(), at(1050));
        let (wall, clock) = stepped(90_000).await;
        assert_eq!((clock.now(), clock.to_wall(at(1010))), (at(1010), at(90_000)));
        advance(TRUSTED_AFTER).await;
        *wall.lock() = at(90_000) + TRUSTED_AFTER;
        assert_eq!(clock.now(), at(90_000) + TRUSTED_AFTER);
    }

    #[tokio::test(start_paused = true)]
    async fn a_restart_does_not_follow_a_step_forward_that_has_not_lasted() {
        let (wall, clock) = stepped(1_000_000).await;
        let restarted = SteadyClock::start(wall, clock.due_mark()).await;
        assert_eq!(restarted.now(), at(1010) + MARK_AHEAD);
    }

    #[tokio::test(start_paused = true)]
    async fn a_new_mark_is_due_only_once_the_stored_one_has_passed() {
        let (_, clock) = stepped(1010).await;
        clock.note_stored(&clock.due_mark().unwrap());
        assert!(clock.due_mark().is_none());
        advance(MARK_AHEAD).await;
        assert!(clock.due_mark().is_some());
    }
}
