//! Storing the changes of deliveries, and doing what their new states call for. The row is written before
//! its message or dead letter is sent: if that then fails, the row falls due and the sweep does it.

use std::future::ready;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::Result;
use hookspan_model::delivery::{Applied, Change, Delivery, IndexState, Mode, Moment, RetryPolicy, State};
use hookspan_model::endpoint::Credentials;
use hookspan_model::id::{DeliveryId, Incarnation, Route};
use hookspan_model::limits::MAX_DELAY;
use hookspan_model::retention::Retention;
use hookspan_model::words::DeadReason;

use super::dead_letters::DeadLetters;
use super::delivery_row::{Row, unwrapped};
use super::drains::Drains;
use super::events::{Events, Presence};
use super::projects::Projects;
use crate::ports::{
    DeliveryMessage, Expect, Index, Item, ItemKey, Message, Order, Outgoing, Queue, WorkQueue,
};
use crate::process::{Counter, Process};
use crate::store::{Put, Scan, Store, Stored, TRIES, Tries, item_keys, merge, range};

/// A delivery that has no row, in the form that a change starts from.
pub fn unrecorded(delivery: Delivery) -> Stored<Delivery> {
    Stored { value: delivery, revision: 0 }
}

/// The result of one try at a change.
pub enum Tried {
    Stored(Edited),
    Ignored,
    /// The row was not as the caller knew it. Holds what is there instead.
    Lost(Option<Stored<Delivery>>),
}

/// A delivery after a change was stored or ignored.
pub struct Edited {
    pub row: Stored<Delivery>,
    pub applied: Applied,
    /// It names a token that no message has yet.
    pub needs_message: bool,
}

/// Whose deliveries an index lists.
#[derive(Clone, Copy)]
pub enum Owner {
    Project(Incarnation),
    Endpoint(Incarnation),
}

pub struct Deliveries {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub process: Process,
    pub projects: Arc<Projects>,
    pub events: Events,
    pub drains: Drains,
    pub dead_letters: DeadLetters,
    pub policy: RetryPolicy,
    pub retention: Retention,
}

impl Deliveries {
    pub fn moment(&self) -> Moment<'_> {
        let now = self.process.now();
        let (wall, random) = (self.process.clock.to_wall(now), self.process.random() as u32);
        Moment { policy: &self.policy, now, wall, random }
    }

    pub async fn row(&self, project: Incarnation, id: DeliveryId) -> Result<Option<Stored<Delivery>>> {
        self.row_at(&item_keys::delivery(project, id)).await
    }

    pub async fn row_at(&self, key: &ItemKey) -> Result<Option<Stored<Delivery>>> {
        Ok(self.store.get(key).await?.map(unwrapped))
    }

    /// The rows of those that have one.
    pub async fn rows(&self, project: Incarnation, ids: &[DeliveryId]) -> Result<Vec<Stored<Delivery>>> {
        Ok(self
            .store
            .try_each(ids.iter().map(|id| self.row(project, *id)))
            .await?
            .into_iter()
            .flatten()
            .collect())
    }

    /// A delivery that was seen in the log, read again with its revision so that it can be changed.
    pub async fn current(&self, seen: &Delivery) -> Result<Stored<Delivery>> {
        Ok(self.row(seen.route.project, seen.id()).await?.unwrap_or_else(|| unrecorded(seen.clone())))
    }

    /// Applies a change to `known` and tries once to store the result.
    pub async fn try_apply(&self, known: &Stored<Delivery>, change: Change<'_>) -> Result<Tried> {
        let (mut next, moment) = (known.value.clone(), self.moment());
        if next.apply(change, &moment) == Applied::Ignored {
            return Ok(Tried::Ignored);
        }
        self.keep_event(&mut next, &moment).await?;
        if matches!(next.state, State::Held { .. }) {
            Box::pin(self.drains.ensure(&next.route)).await?;
            self.process.metrics.add(Counter::DeliveriesHeld, known.held_since.is_none().into());
        }
        let token = |delivery: &Delivery| delivery.queued().map(|queued| queued.token);
        let needs_message = token(&next).is_some_and(|new| Some(new) != token(known));
        let expect = if known.state == State::Unrecorded { Expect::Absent } else { known.unchanged() };
        Ok(match self.store.put(Row(next), expect).await? {
            Put::Done(row) => {
                Tried::Stored(Edited { row: unwrapped(row), applied: Applied::Changed, needs_message })
            }
            Put::Lost(current) => Tried::Lost(current.map(unwrapped)),
        })
    }

    /// Applies a change until no other writer is in the way.
    pub async fn apply(&self, known: Stored<Delivery>, change: Change<'_>) -> Result<Edited> {
        self.apply_if(known, change, |_| true).await
    }

    /// Like `apply`, for as long as the delivery is one that the caller `wants`.
    pub async fn apply_if(
        &self,
        mut known: Stored<Delivery>,
        change: Change<'_>,
        wants: impl Fn(&Delivery) -> bool,
    ) -> Result<Edited> {
        let mut tries = Tries::new(&self.process, TRIES);
        while wants(&known) {
            match self.try_apply(&known, change).await? {
                Tried::Stored(edited) => return Ok(edited),
                Tried::Ignored | Tried::Lost(None) => break,
                Tried::Lost(Some(current)) => known = current,
            }
            tries.lost(&item_keys::delivery(known.route.project, known.id())).await?;
        }
        Ok(Edited { row: known, applied: Applied::Ignored, needs_message: false })
    }

    /// Gives a row and a message to each of these that still has no row. Returns how many that was.
    pub async fn enrol(&self, deliveries: Vec<Delivery>) -> Result<usize> {
        let enrol = |delivery| self.apply(unrecorded(delivery), Change::Enrol);
        self.follow_up(self.store.each(deliveries.into_iter().map(enrol)).await).await
    }

    /// Sends the messages and dead letters of the changes that were stored, even if others failed.
    /// Returns how many were stored.
    pub async fn follow_up(&self, edits: Vec<Result<Edited>>) -> Result<usize> {
        let failure = edits.iter().find_map(|edit| edit.as_ref().err()).cloned();
        let stored: Vec<_> =
            edits.into_iter().flatten().filter(|edit| edit.applied == Applied::Changed).collect();
        let (count, needing) = (stored.len(), stored.iter().filter(|edited| edited.needs_message));
        let messages: Vec<_> = needing.filter_map(|edited| self.message_for(&edited.row)).collect();
        let sent = if messages.is_empty() { Ok(()) } else { self.queue.send(messages).await };
        self.send_dead_letters(stored.into_iter().map(|edited| edited.row).collect()).await?;
        sent?;
        failure.map_or(Ok(count), Err)
    }

    /// Sends the dead letters of those rows that are dead and have had none sent.
    pub async fn send_dead_letters(&self, rows: Vec<Stored<Delivery>>) -> Result<()> {
        let unsent = |row: Stored<Delivery>| match row.state {
            State::Dead { at, due: Some(_), .. } => Some((row, at)),
            _ => None,
        };
        let unsent: Vec<_> = rows.into_iter().filter_map(unsent).collect();
        if unsent.is_empty() {
            return Ok(());
        }
        self.dead_letters.send(&unsent.iter().map(|(row, _)| &row.value).collect::<Vec<_>>()).await?;
        let marks =
            unsent.into_iter().map(|(row, died_at)| self.apply(row, Change::DeadLetterSent { died_at }));
        self.store.try_each(marks).await.map(drop)
    }

    /// The deliveries in any of these states, as far as the index knows.
    pub fn indexed(
        &self,
        owner: Owner,
        shards: Range<u8>,
        states: &[IndexState],
        order: Order,
        after: Option<DeliveryId>,
    ) -> Scan<DeliveryId> {
        let (index, owner) = match owner {
            Owner::Project(project) => (Index::Project, project),
            Owner::Endpoint(endpoint) => (Index::Endpoint, endpoint),
        };
        let after = after.map(DeliveryId::bare);
        let partitions = states.iter().flat_map(|state| shards.clone().map(move |shard| (state, shard)));
        let scans = partitions.map(|(state, shard)| {
            let range = range(item_keys::deliveries_in(owner, state, shard)).in_order(order);
            let entries = self.store.entries(index, range.after(after.as_deref()));
            entries.try_filter_map(|entry| ready(Ok(DeliveryId::from_bare(&entry.sort).ok()))).boxed()
        });
        // A row that moves between two states may be read in both.
        let mut last = None;
        merge(scans, order, |id| *id).try_filter(move |id| ready(last.replace(*id) != Some(*id))).boxed()
    }

    /// Reads a row that was found in the log.
    pub fn read(item: &Item) -> Result<Stored<Delivery>> {
        Stored::read(item).map(unwrapped)
    }

    /// Masks the credentials in attempts that release 0.1 stored, and changes nothing else.
    pub async fn mask_credentials(&self, row: Stored<Delivery>, credentials: &Credentials) -> Result<()> {
        let known = Stored { value: Row(row.value), revision: row.revision };
        let mask = |row: Option<&Row>| row?.0.without_credentials(credentials).map(Row);
        self.store.update_from(Some(known), TRIES, mask).await.map(drop)
    }

    /// How a delivery ends whose event is gone. That is no loss if the event went with its project.
    pub async fn end_without_event(&self, route: &Route) -> Result<Change<'static>> {
        Ok(self
            .projects
            .latest_of(route)
            .await?
            .map_or(Change::Cancel, |_| Change::Kill(DeadReason::Expired)))
    }

    /// Extends the event before the row that needs it is written.
    async fn keep_event(&self, next: &mut Delivery, moment: &Moment<'_>) -> Result<()> {
        if let Some(until) = self.retention.extension_for(next, moment.now) {
            next.kept_until = until;
            if Box::pin(self.events.keep(next.route.project, next.event, until)).await? == Presence::Gone
                && next.apply(Box::pin(self.end_without_event(&next.route)).await?, moment)
                    == Applied::Changed
            {
                next.kept_until = until.max(moment.now + self.retention.period);
            }
        }
        if !next.is_owed() {
            next.kept_until = next.kept_until.max(self.retention.least_expiry_of_row(moment.now));
        }
        Ok(())
    }

    fn message_for(&self, row: &Delivery) -> Option<Outgoing> {
        let queued = row.queued()?;
        let queue = match queued.mode {
            Mode::Forced => WorkQueue::Deliveries,
            Mode::Normal if row.step == 0 => WorkQueue::Deliveries,
            _ => WorkQueue::Retries,
        };
        let (route, event, token) = (row.route.clone(), row.event, queued.token);
        let message =
            Message::Delivery(DeliveryMessage { route, event, token, revision: None, content: None });
        Some(Outgoing { queue, delay: queued.at.since(self.process.now()).min(MAX_DELAY), message })
    }
}
