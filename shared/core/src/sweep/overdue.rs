//! Deliveries whose rows are due: a long wait is ending, a message is overdue, or a hold has lasted.

use super::Pass;
use crate::delivery::{Delivery, Edited, Mode, Queued, State};
use crate::endpoint::{Endpoint, EndpointState};
use crate::engine::Engine;
use crate::error::Result;
use crate::message::DeadReason;
use crate::metrics::Counter;
use crate::ports::Key;
use crate::store::Stored;
use crate::time::Time;

impl Engine {
    /// Messages that were sent before this are gone, because the queues began with this process.
    pub(super) fn queues_since(&self) -> Time {
        if self.timing.one_process { self.started } else { Time::default() }
    }

    fn was_lost(&self, row: &Delivery) -> bool {
        match row.state {
            State::Queued(Queued { sent_at: at, .. }) | State::Dead { at, due: Some(_), .. } => {
                at < self.queues_since()
            }
            _ => false,
        }
    }

    pub(super) async fn look_at_delivery(&self, key: Key, pass: &Pass) -> Result<Option<Edited>> {
        let is_due = |row: &Delivery| self.was_lost(row) || row.due().is_some_and(|due| due <= self.now());
        let Some(row) = self.store.get::<Delivery>(&key).await?.filter(|row: &Stored<Delivery>| is_due(row))
        else {
            return Ok(None);
        };
        let Some(project) = self.project_of(&row.route).await? else {
            return self.store.delete(key, row.unchanged()).await.map(|()| None);
        };
        if matches!(row.state, State::Dead { .. }) {
            return Ok(Some(Edited { row, needs_message: false }));
        }
        let (endpoint, was_queued) = (project.endpoint_at(&row.route), row.queued().is_some());
        let edit = |row: Option<&Delivery>| {
            let row = row.filter(|row| is_due(row))?.clone();
            match row.state.clone() {
                State::Waiting { at, .. } => Some(self.queued(row, at, Mode::Normal)),
                State::Queued(queued) => self.repaired(row, queued, pass.backlogged),
                State::Held { .. } => Some(self.still_held(row, endpoint)),
                _ => None,
            }
        };
        let edited = self.edit_delivery(Some(row), edit).await?;
        self.metrics.add(
            Counter::Repairs,
            (was_queued && edited.as_ref().is_some_and(|edited| edited.needs_message)).into(),
        );
        Ok(edited)
    }

    /// Behind a backlog a message is probably only late, so each further copy waits twice as long.
    fn repaired(&self, row: Delivery, queued: Queued, backlogged: bool) -> Option<Delivery> {
        let (now, repair_after, lost) = (self.now(), self.settings.repair_after, self.was_lost(&row));
        if row.is_claimed(now) && !lost {
            return None;
        }
        let patience = repair_after * (1 << queued.repairs.min(8));
        if backlogged && !lost && queued.repairs > 0 && now < queued.sent_at + patience {
            return Some(Delivery {
                state: State::Queued(Queued { due: now + repair_after, ..queued }),
                ..row
            });
        }
        let mut row = self.queued(row, queued.at, queued.mode);
        if let State::Queued(again) = &mut row.state {
            again.repairs = queued.repairs + 1;
        }
        Some(row)
    }

    /// Only an open circuit ends a hold in a dead letter, and only once it has lasted the whole schedule.
    fn still_held(&self, row: Delivery, endpoint: Option<&Endpoint>) -> Delivery {
        let (now, left) = (self.now(), self.schedule_left(&row));
        let active = endpoint.filter(|endpoint| endpoint.state == EndpointState::Active);
        let opened = active.and_then(|endpoint| endpoint.condition.circuit_opened);
        // A drain may have brought its retries forward, which must not bring its end forward too.
        let soonest = row.start() + self.settings.retry_schedule.iter().sum();
        let time_up = |opened: Time| (opened.max(row.held_since.unwrap_or_default()) + left).max(soonest);
        let due = match opened.map(time_up) {
            Some(time_up) if time_up <= now => return self.dead(row, DeadReason::CircuitOpen),
            Some(time_up) => time_up,
            None => now + left.max(self.settings.repair_after),
        };
        Delivery { state: State::Held { due }, ..row }
    }
}
