//! The states that a delivery can be put in.

use std::sync::Arc;
use std::time::Duration;

use super::{Delivery, Mode, Queued, State};
use crate::endpoint::LONGEST_PROBE_WAIT;
use crate::engine::Engine;
use crate::event::{Entry, Event, Target};
use crate::id::{EventId, Incarnation};
use crate::message::{DeadReason, Route};
use crate::ports::MAX_DELAY;
use crate::project::Snapshot;
use crate::time::Time;

/// A job that repeats a step must still find its mark, though other jobs have replayed the delivery meanwhile.
const KEPT_JOBS: usize = 32;

impl Delivery {
    /// How a delivery with no row stands: the publisher's message is on its way.
    pub(super) fn first(route: Arc<Route>, event: EventId, event_type: String, kept_until: Time) -> Self {
        let at = event.time();
        let queued = Queued {
            at,
            due: at,
            carrier: 0,
            sent_at: at,
            mode: Mode::Normal,
            repairs: 0,
            claimed_until: None,
        };
        Self {
            route,
            event,
            event_type,
            state: State::Queued(queued),
            generation: 0,
            step: 0,
            attempt_count: 0,
            attempts: Vec::new(),
            kept_until,
            deliver_at: None,
            not_before: None,
            held_since: None,
            replayed_by: Vec::new(),
            erased: false,
        }
    }

    pub fn cancelled(self) -> Self {
        Self { state: State::Cancelled, ..self }
    }

    pub fn erased(mut self) -> Self {
        self.erased = true;
        self.attempts.iter_mut().for_each(|attempt| attempt.response = None);
        if self.is_owed() { self.cancelled() } else { self }
    }

    pub fn by_job(mut self, job: Incarnation) -> Self {
        self.replayed_by.insert(0, job);
        self.replayed_by.truncate(KEPT_JOBS);
        self
    }

    /// With its schedule started anew. The caller gives it a state.
    pub fn anew(self) -> Self {
        Self {
            generation: self.generation + 1,
            step: 0,
            not_before: self.deliver_at,
            held_since: None,
            ..self
        }
    }
}

impl Engine {
    pub(crate) fn blank_delivery(&self, project: &Snapshot, event: &Event, target: &Target) -> Delivery {
        let route = project.route(target.endpoint_id(), target.endpoint);
        let first = Delivery::first(route, event.id, event.facts.event_type.clone(), event.kept_until);
        let deliver_at = event.facts.deliver_at;
        let state = deliver_at.map_or(first.state.clone(), |at| State::Waiting { at, due: at });
        Delivery { state, deliver_at, not_before: deliver_at, erased: event.facts.erased, ..first }
    }

    /// All of an event's deliveries, with or without a row.
    pub(crate) fn deliveries_of(&self, project: &Snapshot, entry: &Entry) -> Vec<Delivery> {
        let rowless = entry.rowless().map(|target| self.blank_delivery(project, &entry.event, target));
        // An event that is kept for one delivery outlives the rows of the others.
        let all = entry.rows.iter().cloned().chain(rowless.filter(|row| !self.may_have_expired(row)));
        all.filter(|row| self.is_row_retained(row)).collect()
    }

    fn may_have_expired(&self, row: &Delivery) -> bool {
        self.now().since(row.start()) >= self.settings.retention.max(self.timing.least_keep)
    }

    /// To be attempted at `at`, by a new message or, if that is far off, after a wait in the table.
    pub(crate) fn queued(&self, row: Delivery, at: Time, mode: Mode) -> Delivery {
        let now = self.now();
        let earliest = row.earliest(&self.clock);
        let (at, mode) = if earliest > at.max(now) { (earliest, Mode::Normal) } else { (at, mode) };
        if at.since(now) > MAX_DELAY {
            return Delivery { state: State::Waiting { at, due: at - self.timing.sweep_lead }, ..row };
        }
        let due = at.max(now) + self.settings.repair_after;
        let queued = Queued {
            at,
            due,
            carrier: self.new_carrier(),
            sent_at: now,
            mode,
            repairs: 0,
            claimed_until: None,
        };
        Delivery { state: State::Queued(queued), ..row }
    }

    pub(super) fn new_carrier(&self) -> u32 {
        (self.random() as u32).max(1)
    }

    pub(crate) fn held(&self, row: Delivery) -> Delivery {
        let since = row.held_since.unwrap_or_else(|| self.now());
        Delivery {
            state: State::Held { due: since + self.schedule_left(&row) },
            held_since: Some(since),
            ..row
        }
    }

    /// How long the rest of its retries would take. With only its last attempt left, it waits for one probe.
    pub(crate) fn schedule_left(&self, row: &Delivery) -> Duration {
        let schedule = &self.settings.retry_schedule;
        let one_probe = schedule.last().map_or(Duration::ZERO, |wait| LONGEST_PROBE_WAIT.min(*wait));
        one_probe.max(schedule.iter().skip(row.step).sum())
    }

    pub(crate) fn dead(&self, row: Delivery, reason: DeadReason) -> Delivery {
        let at = self.now();
        Delivery { state: State::Dead { reason, at, due: Some(at + self.settings.repair_after) }, ..row }
    }
}
