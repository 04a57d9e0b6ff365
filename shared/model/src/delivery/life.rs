//! A delivery's life, as a state machine. docs/architecture.md has its diagram.
//!
//! Every change of a delivery's state is a `Change` given to `Delivery::apply`. What must follow from the new
//! state is plain from that state alone: a `Queued` one with a new token needs a message, a `Held` one needs
//! a drain, and a `Dead` one that is due needs its dead letter.

use std::time::Duration;

use super::{Attempt, Delivery, FIRST_TOKEN, Mode, Next, Queued, State};
use crate::health::LONGEST_PROBE_WAIT;
use crate::id::Incarnation;
use crate::limits::MAX_DELAY;
use crate::time::{SECOND, Time};
use crate::words::DeadReason;

/// A row keeps this many attempts, and this much of their responses, so that it always fits one item.
const KEPT_ATTEMPTS: usize = 64;
const KEPT_RESPONSE_BYTES: usize = 32 * 1024;

/// A job that repeats a step must still find its mark, though other jobs have replayed the delivery meanwhile.
const KEPT_JOBS: usize = 32;

#[derive(Clone)]
pub struct RetryPolicy {
    /// The waits between attempts.
    pub schedule: Vec<Duration>,
    /// How long a message may be overdue before the sweep sends another.
    pub repair_after: Duration,
    /// How early the sweep queues what waits in the table, so that it is on time.
    pub sweep_lead: Duration,
    /// How long a claim lasts: longer than an attempt and the write that records it.
    pub claim: Duration,
}

/// The circumstances of a change.
#[derive(Clone, Copy)]
pub struct Moment<'a> {
    pub policy: &'a RetryPolicy,
    pub now: Time,
    /// What the wall clock shows at `now`. Only `deliver_at` goes by it.
    pub wall: Time,
    /// Makes the token of a new message, if one is needed.
    pub random: u32,
}

#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// Gives it a row and a message, because it is scheduled or its first message is lost.
    Enrol,
    /// The message with this token is about to make an attempt.
    Claim {
        token: u32,
    },
    Attempted(&'a Attempted),
    /// Hookspan cannot make the request just now, and tries again after this wait.
    Postpone(Duration),
    /// Its endpoint cannot take it now: it is paused, its circuit is open, or it is over its pace.
    Hold,
    Release,
    /// Its receiver is back, so it need not wait for its retry if it last failed before that.
    BringForward {
        failed_before: Time,
    },
    /// It is chosen to find out whether its receiver is back.
    Probe,
    /// The sweep has found its `due` time passed.
    Overdue(Overdue),
    Kill(DeadReason),
    DeadLetterSent {
        died_at: Time,
    },
    /// Its endpoint is deleted.
    Cancel,
    /// Its event is erased.
    Erase,
    /// Someone who saw it as `seen` asks for it to be sent now.
    Replay {
        seen: &'a Delivery,
    },
    /// A job that saw it in the state `seen` puts it in its endpoint's backlog.
    ReplayByJob {
        job: Incarnation,
        seen: &'a State,
    },
}

/// An attempt that was made, and what its reply means.
pub struct Attempted {
    pub attempt: Attempt,
    /// The delivery's `generation` and `step` when the request left.
    pub generation: u32,
    pub step: usize,
    pub next: Next,
    pub ended: Time,
    pub retry_after: Option<Duration>,
    /// The token of the message that made the attempt, if that same message will wait for the retry.
    pub kept_token: Option<u32>,
}

/// What the sweep knows beside the row.
#[derive(Clone, Copy, Default)]
pub struct Overdue {
    /// Messages that were sent before this are known to be gone.
    pub lost_before: Time,
    /// The queues are so long that an overdue message is probably only late.
    pub backlogged: bool,
    /// Since when the circuit is open, if it is and the endpoint is active.
    pub circuit_opened: Option<Time>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Applied {
    Changed,
    /// The change does not apply in this state, as when another process came first.
    Ignored,
}

impl Delivery {
    pub fn apply(&mut self, change: Change<'_>, moment: &Moment<'_>) -> Applied {
        let (now, owed) = (moment.now, self.is_owed());
        match (change, &self.state) {
            (Change::Enrol, State::Unrecorded) => self.queue(self.event.time(), Mode::Normal, moment),
            (Change::Claim { token }, State::Unrecorded | State::Queued(_) | State::Waiting { .. }) => {
                self.claim(token, moment);
            }
            (Change::Attempted(made), _) => self.record(made, moment),
            (Change::Postpone(wait), _) if owed => self.queue(now + wait, self.mode(), moment),
            (Change::Hold, _) if owed => self.hold(moment),
            (Change::Release, State::Held { .. }) => self.queue(now, Mode::Released, moment),
            (Change::BringForward { failed_before }, State::Queued(_) | State::Waiting { .. })
                if self.attempts.last().is_some_and(|last| last.at < failed_before) =>
            {
                self.queue_now(Mode::Released, moment);
            }
            (Change::Probe, State::Held { .. }) => self.queue_now(Mode::Probe, moment),
            (Change::Probe, State::Queued(_) | State::Waiting { .. }) => self.queue_now(Mode::Forced, moment),
            (Change::Overdue(overdue), _) if self.is_overdue(overdue.lost_before, moment) => {
                return self.catch_up(overdue, moment);
            }
            (Change::Kill(reason), _) if owed => self.die(reason, moment),
            (Change::DeadLetterSent { died_at }, &State::Dead { reason, at, due: Some(_) })
                if at == died_at =>
            {
                self.state = State::Dead { reason, at, due: None };
            }
            (Change::Cancel, _) if owed => self.state = State::Cancelled,
            (Change::Erase, _) => self.erase(),
            (Change::Replay { seen }, _)
                if !(self.erased || self.is_claimed(now) || self.has_overtaken(seen)) =>
            {
                if !owed {
                    self.start_anew();
                }
                self.queue_now(Mode::Forced, moment);
            }
            (Change::ReplayByJob { job, seen }, state)
                if state == seen
                    && (!owed || *state == State::Unrecorded)
                    && !(self.erased || self.replayed_by.contains(&job)) =>
            {
                if !owed {
                    self.start_anew();
                }
                self.replayed_by.insert(0, job);
                self.replayed_by.truncate(KEPT_JOBS);
                self.hold(moment);
            }
            _ => return Applied::Ignored,
        }
        Applied::Changed
    }

    /// No attempt may be made before this.
    pub fn earliest(&self, moment: &Moment<'_>) -> Time {
        match self.scheduled_for() {
            Some(scheduled) => moment.now + scheduled.since(moment.wall),
            None => self.not_before.unwrap_or_default(),
        }
    }

    /// Its `deliver_at`, while that is what it waits for.
    fn scheduled_for(&self) -> Option<Time> {
        self.deliver_at.filter(|_| self.not_before == self.deliver_at)
    }

    /// Whether the attempt settles the state, or is only added to the history. A failure counts only in the
    /// generation and step that it was made in, so a stale one cannot undo a replay or a success.
    pub fn is_decided_by(&self, made: &Attempted) -> bool {
        self.generation == made.generation
            && match made.next {
                Next::Succeed => self.state != State::Cancelled,
                _ => self.step == made.step && self.is_owed(),
            }
    }

    pub fn is_overdue(&self, lost_before: Time, moment: &Moment<'_>) -> bool {
        self.waits_too_long(moment)
            || self.was_lost(lost_before)
            || self.due().is_some_and(|due| due <= moment.now)
    }

    /// Whether the wall clock has been set forward since the wait for `deliver_at` was worked out.
    fn waits_too_long(&self, moment: &Moment<'_>) -> bool {
        self.scheduled_for().is_some() && self.next_attempt_at() > Some(self.earliest(moment) + SECOND)
    }

    fn was_lost(&self, lost_before: Time) -> bool {
        match self.state {
            State::Queued(Queued { sent_at: at, .. }) | State::Dead { at, due: Some(_), .. } => {
                at < lost_before
            }
            _ => false,
        }
    }

    /// Whether what a replay asks for has happened since `seen`. A write that seemed to fail may have done it.
    fn has_overtaken(&self, seen: &Self) -> bool {
        self.generation != seen.generation || (seen.is_owed() && self.attempt_count > seen.attempt_count)
    }

    /// Makes it wait for an attempt at `at`: in a queue, or in the table if that is far off.
    fn queue(&mut self, at: Time, mode: Mode, moment: &Moment<'_>) {
        let (now, earliest) = (moment.now, self.earliest(moment));
        let (at, mode) = if earliest > at.max(now) { (earliest, Mode::Normal) } else { (at, mode) };
        self.state = if at.since(now) > MAX_DELAY {
            State::Waiting { at, due: at - moment.policy.sweep_lead }
        } else {
            let (due, token) = (at.max(now) + moment.policy.repair_after, moment.random.max(FIRST_TOKEN + 1));
            State::Queued(Queued { at, due, token, sent_at: now, mode, repairs: 0, claimed_until: None })
        };
    }

    /// Overrides `Retry-After` and `deliver_at`.
    fn queue_now(&mut self, mode: Mode, moment: &Moment<'_>) {
        self.not_before = None;
        self.queue(moment.now, mode, moment);
    }

    fn claim(&mut self, token: u32, moment: &Moment<'_>) {
        let (now, claimed_until) = (moment.now, moment.now + moment.policy.claim);
        self.state = State::Queued(Queued {
            at: self.next_attempt_at().unwrap_or(now),
            // The due time stays where it can, since moving it in the index costs two writes.
            due: self.due().unwrap_or(now).max(claimed_until),
            token,
            sent_at: now,
            mode: self.mode(),
            repairs: 0,
            claimed_until: Some(claimed_until),
        });
    }

    fn record(&mut self, made: &Attempted, moment: &Moment<'_>) {
        self.add_attempt(made.attempt.clone());
        if !self.is_decided_by(made) {
            return;
        }
        self.not_before = made.retry_after.map(|wait| made.ended + wait);
        match made.next {
            Next::Succeed => (self.state, self.held_since) = (State::Succeeded, None),
            Next::Hold => self.hold(moment),
            Next::Dead(reason) => self.die(reason, moment),
            Next::Retry(wait) => {
                (self.step, self.held_since) = (self.step + 1, None);
                self.queue(made.ended + wait, Mode::Normal, moment);
                if let (State::Queued(queued), Some(token)) = (&mut self.state, made.kept_token) {
                    queued.token = token;
                }
            }
        }
    }

    fn add_attempt(&mut self, attempt: Attempt) {
        let place = self.attempts.partition_point(|earlier| earlier.at <= attempt.at);
        self.attempts.insert(place, attempt);
        self.attempt_count += 1;
        if self.attempts.len() > KEPT_ATTEMPTS {
            // The first attempt stays, since it shows when the trouble began.
            self.attempts.remove(1);
        }
        let mut bytes = 0;
        for attempt in self.attempts.iter_mut().rev() {
            bytes += attempt.response.as_ref().map_or(0, String::len);
            attempt.response.take_if(|_| self.erased || bytes > KEPT_RESPONSE_BYTES);
        }
    }

    fn hold(&mut self, moment: &Moment<'_>) {
        let since = *self.held_since.get_or_insert(moment.now);
        self.state = State::Held { due: since + self.schedule_left(moment.policy) };
    }

    /// How long the rest of its retries would take. With only its last attempt left, it waits for one probe.
    fn schedule_left(&self, policy: &RetryPolicy) -> Duration {
        let one_probe = policy.schedule.last().map_or(Duration::ZERO, |wait| LONGEST_PROBE_WAIT.min(*wait));
        one_probe.max(policy.schedule.iter().skip(self.step).sum())
    }

    fn die(&mut self, reason: DeadReason, moment: &Moment<'_>) {
        self.state =
            State::Dead { reason, at: moment.now, due: Some(moment.now + moment.policy.repair_after) };
    }

    fn erase(&mut self) {
        self.erased = true;
        self.attempts.iter_mut().for_each(|attempt| attempt.response = None);
        if self.is_owed() {
            self.state = State::Cancelled;
        }
    }

    fn start_anew(&mut self) {
        (self.generation, self.step) = (self.generation + 1, 0);
        (self.not_before, self.held_since) = (self.deliver_at, None);
    }

    fn catch_up(&mut self, overdue: Overdue, moment: &Moment<'_>) -> Applied {
        let lost = self.was_lost(overdue.lost_before);
        match self.state.clone() {
            State::Queued(_) if self.waits_too_long(moment) => self.queue(moment.now, Mode::Normal, moment),
            State::Waiting { .. } if self.scheduled_for().is_some() => {
                self.queue(moment.now, Mode::Normal, moment)
            }
            State::Waiting { at, .. } => self.queue(at, Mode::Normal, moment),
            State::Queued(queued) if lost || !self.is_claimed(moment.now) => {
                self.repair(queued, overdue.backlogged && !lost, moment);
            }
            State::Held { .. } => self.keep_holding(overdue.circuit_opened, moment),
            _ => return Applied::Ignored,
        }
        Applied::Changed
    }

    /// Replaces an overdue message. If that may only be late, each further copy waits twice as long.
    fn repair(&mut self, queued: Queued, may_be_late: bool, moment: &Moment<'_>) {
        let (now, repair_after) = (moment.now, moment.policy.repair_after);
        let patience = repair_after * (1 << queued.repairs.min(8));
        if may_be_late && queued.repairs > 0 && now < queued.sent_at + patience {
            self.state = State::Queued(Queued { due: now + repair_after, ..queued });
            return;
        }
        self.queue(queued.at, queued.mode, moment);
        if let State::Queued(again) = &mut self.state {
            again.repairs = queued.repairs + 1;
        }
    }

    /// Only an open circuit ends a hold in a dead letter, and only once it has lasted the whole schedule.
    fn keep_holding(&mut self, circuit_opened: Option<Time>, moment: &Moment<'_>) {
        let (now, policy) = (moment.now, moment.policy);
        let left = self.schedule_left(policy);
        // A drain may have brought its retries forward, which must not bring its end forward too.
        let soonest = self.start() + policy.schedule.iter().sum();
        let time_up = |opened: Time| (opened.max(self.held_since.unwrap_or_default()) + left).max(soonest);
        match circuit_opened.map(time_up) {
            Some(time_up) if time_up <= now => self.die(DeadReason::CircuitOpen, moment),
            Some(due) => self.state = State::Held { due },
            None => self.state = State::Held { due: now + left.max(policy.repair_after) },
        }
    }
}

#[cfg(test)]
mod tests;
