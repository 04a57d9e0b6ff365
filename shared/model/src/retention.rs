//! How long events and deliveries are shown, and how long they are stored.
//!
//! The table deletes late and at its leisure, so reads hide what is past its retention. An event is stored
//! for as long as one of its deliveries is owed, and for the retention of each dead letter.

use std::time::Duration;

use crate::delivery::{Delivery, State};
use crate::event::Entry;
use crate::limits::MAX_DELAY;
use crate::project::Project;
use crate::time::{DAY, Time};

#[derive(Clone, Copy)]
pub struct Retention {
    /// The setting.
    pub period: Duration,
    /// An event is stored for this long past the time at which the sweep must look at a delivery of it.
    pub margin: Duration,
    /// A new event is stored for at least this long. Deliveries that end within the excess over `margin`
    /// never have to extend it.
    pub first_keep: Duration,
    /// How much more than `margin` an extension gives, so that extensions are rare.
    pub renewal: Duration,
    /// However short the period, nothing is deleted sooner, since a message for it may still be on its way.
    pub least_keep: Duration,
}

impl Retention {
    pub fn first_expiry(&self, start: Time) -> Time {
        start + self.period.max(self.first_keep)
    }

    /// How long a finished event should stay in the table.
    pub fn stored_for(&self) -> Duration {
        self.period.max(self.least_keep)
    }

    /// Whether new events expire so long after `stored_for` that they have to be deleted by hand.
    pub fn expires_late(&self) -> bool {
        self.stored_for() + 2 * DAY < self.first_keep
    }

    pub fn shows(&self, entry: &Entry, now: Time) -> bool {
        let age = now.since(entry.event.start());
        age < self.period
            || entry.rows.iter().any(|row| self.shows_delivery(row, now))
            || (age < self.least_keep && entry.unrecorded().next().is_some())
    }

    pub fn shows_delivery(&self, delivery: &Delivery, now: Time) -> bool {
        delivery.is_owed() || now.since(self.start_of(delivery)) < self.period
    }

    /// The deliveries of an event that are shown, with a row or without.
    pub fn shown_deliveries(&self, project: &Project, entry: &Entry, now: Time) -> Vec<Delivery> {
        // An event that is kept for one delivery outlives the rows of the others.
        let rows_may_have_expired = now.since(entry.event.start()) >= self.stored_for();
        let unrecorded = entry.unrecorded().filter(|_| !rows_may_have_expired);
        let rows = entry.rows.iter().filter(|row| self.shows_delivery(row, now)).cloned();
        rows.chain(unrecorded.map(|target| entry.event.unrecorded(project, target))).collect()
    }

    /// When a finished delivery's retention starts. A success that comes after the event's retention gets
    /// one of its own, or it would vanish at the moment that someone is waiting for.
    fn start_of(&self, delivery: &Delivery) -> Time {
        let last_attempt = delivery.attempts.last().map(|attempt| attempt.at).unwrap_or_default();
        match delivery.state {
            State::Dead { at, .. } => at.max(delivery.start()),
            State::Succeeded if last_attempt >= delivery.start() + self.period => last_attempt,
            _ => delivery.start(),
        }
    }

    /// Until when the delivery's event must be stored, if that is longer than it is. A long wait needs no
    /// extension yet: the delivery is only made due in time for one, and most waits end before then.
    pub fn extension_for(&self, delivery: &mut Delivery, now: Time) -> Option<Time> {
        let Some(due) = delivery.due().filter(|_| delivery.is_owed()) else {
            let from = self.start_of(delivery);
            // A little is added for the event's other deliveries, which may end soon after.
            let needs_longer = from > delivery.start() && delivery.kept_until < from + self.period;
            return needs_longer.then(|| from + self.period + self.period / 30);
        };
        let extend_by = delivery.kept_until - self.margin;
        match &mut delivery.state {
            _ if due <= extend_by => None,
            State::Held { due } | State::Waiting { due, .. } if now + MAX_DELAY < extend_by => {
                *due = extend_by;
                None
            }
            _ => Some(due + self.margin + self.renewal),
        }
    }

    /// A finished row must outlast any message for it, or that message would be sent again.
    pub fn least_expiry_of_row(&self, now: Time) -> Time {
        now + self.least_keep.min(MAX_DELAY * 2)
    }
}
