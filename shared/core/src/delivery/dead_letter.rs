//! Telling the operator of dead deliveries. A dead row stays due until this is done.

use super::{Delivery, State};
use crate::clock::Timebase;
use crate::engine::Engine;
use crate::error::Result;
use crate::message::{DeadLetter, DeadReason, MESSAGE_FORMAT};
use crate::metrics::Counter;
use crate::store::Stored;

impl Delivery {
    fn unsent_dead_letter(&self, clock: &Timebase) -> Option<DeadLetter> {
        let State::Dead { reason, at, due: Some(_) } = self.state else { return None };
        let last = self.attempts.last();
        Some(DeadLetter {
            format: MESSAGE_FORMAT,
            project: self.route.project_id.clone(),
            delivery_id: self.id(),
            event_id: self.event,
            endpoint_id: self.route.endpoint_id.clone(),
            event_type: self.event_type.clone(),
            attempts: self.attempt_count,
            reason,
            last_status_code: last.and_then(|last| last.status),
            last_error: last.and_then(|last| last.error.clone()),
            dead_at: clock.show(at),
        })
    }
}

impl Engine {
    /// For those of the rows that are dead and have had none sent.
    pub(crate) async fn send_dead_letters(&self, mut rows: Vec<Stored<Delivery>>) -> Result<()> {
        rows.retain(|row| matches!(row.state, State::Dead { due: Some(_), .. }));
        if rows.is_empty() {
            return Ok(());
        }
        self.count_dead_letters(rows.iter().map(|row| &*row.route).collect()).await?;
        self.ports
            .queue
            .send_dead_letters(rows.iter().filter_map(|row| row.unsent_dead_letter(&self.clock)).collect())
            .await?;
        self.metrics.add(Counter::DeadLetters, rows.len());
        for row in
            rows.iter().filter(|row| matches!(row.state, State::Dead { reason: DeadReason::Expired, .. }))
        {
            self.metrics.add(Counter::Faults, 1);
            tracing::error!(delivery_id = %row.id(), "the table deleted an event that was still owed");
        }
        let mark = |sent: Stored<Delivery>| async move {
            let state = sent.state.clone();
            let mark = |row: Option<&Delivery>| match row.filter(|row| row.state == state)? {
                row @ &Delivery { state: State::Dead { reason, at, .. }, .. } => {
                    Some(Delivery { state: State::Dead { reason, at, due: None }, ..row.clone() })
                }
                _ => None,
            };
            self.edit_delivery(Some(sent), mark).await
        };
        self.try_each(rows.into_iter().map(mark)).await.map(drop)
    }
}
