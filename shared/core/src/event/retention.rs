//! Retention. The table deletes late and at its leisure, so reads hide what is past it. An event is kept
//! beyond it for as long as a delivery is owed, and for the retention of a dead letter.

use super::Entry;
use crate::delivery::{Delivery, State};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::{EventId, Incarnation};
use crate::ports::{Expect, Item, Key};
use crate::store::{TRIES, contended};
use crate::time::Time;

impl Engine {
    /// Never so soon that the sweep could miss a delivery that has no row.
    pub(super) fn first_expiry(&self, start: Time) -> Time {
        start + self.settings.retention.max(self.timing.first_keep)
    }

    pub(crate) fn is_retained(&self, entry: &Entry) -> bool {
        let age = self.now().since(entry.event.start());
        age < self.settings.retention
            || entry.rows.iter().any(|row| self.is_row_retained(row))
            || (age < self.timing.least_keep && entry.rowless().next().is_some())
    }

    pub(crate) fn is_row_retained(&self, row: &Delivery) -> bool {
        row.is_owed() || self.now().since(self.retained_from(row)) < self.settings.retention
    }

    /// When a finished delivery's retention starts. A success that comes after the event's retention gets
    /// one of its own, or it would vanish at the moment that someone is waiting for.
    pub(crate) fn retained_from(&self, row: &Delivery) -> Time {
        let last_attempt = row.attempts.last().map(|attempt| attempt.at).unwrap_or_default();
        match row.state {
            State::Dead { at, .. } => at.max(row.start()),
            State::Succeeded if last_attempt >= row.start() + self.settings.retention => last_attempt,
            _ => row.start(),
        }
    }

    /// Keeps the event, and all that belongs to it, at least until then. Says whether it still exists.
    pub(crate) async fn keep_event(&self, project: Incarnation, id: EventId, until: Time) -> Result<bool> {
        let Some((event, _)) = self.event(project, id).await? else { return Ok(false) };
        if event.kept_until < until {
            // The event goes last: its expiry vouches for the others'.
            for key in event.satellites().iter().chain([&event.key()]) {
                self.keep_item(key, until).await?;
            }
        }
        Ok(true)
    }

    async fn keep_item(&self, key: &Key, until: Time) -> Result<()> {
        for _ in 0..TRIES {
            let Some(item) = self.store.table.get(key).await?.filter(|item| item.expires < Some(until))
            else {
                return Ok(());
            };
            let expect = Expect::Revision(item.revision);
            if self
                .store
                .put_item(Item { expires: Some(until), revision: self.random(), ..item }, expect)
                .await?
            {
                return Ok(());
            }
        }
        Err(contended(key))
    }
}
