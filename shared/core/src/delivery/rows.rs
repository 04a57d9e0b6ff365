//! Writing deliveries' rows, and doing what their new states call for. The row always goes first: if the
//! rest fails, the row is due and the sweep does it.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt};

use super::{Delivery, Mode, Shelf, State};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::{DeliveryId, Incarnation};
use crate::message::{DeadReason, Message, Task};
use crate::metrics::Counter;
use crate::ports::{Index, MAX_DELAY, Order, Outgoing, WorkQueue};
use crate::project::Project;
use crate::store::{Put, Record, Scan, Stored, TRIES, as_read, contended, keys, merge, range};
use crate::time::Time;

pub(crate) struct Edited {
    pub row: Stored<Delivery>,
    /// It names a carrier that has not been sent.
    pub needs_message: bool,
}

impl Engine {
    pub(crate) async fn delivery_row(
        &self,
        project: &Project,
        id: DeliveryId,
    ) -> Result<Option<Stored<Delivery>>> {
        self.store.get(&keys::delivery(project.incarnation, id)).await
    }

    /// One try at replacing `known`.
    pub(super) async fn put_delivery(
        &self,
        known: Option<&Stored<Delivery>>,
        mut next: Delivery,
    ) -> Result<Put<Delivery>> {
        if let Some(until) = self.extension_for(&mut next) {
            next.kept_until = until;
            let exists = Box::pin(self.keep_event(next.route.project, next.event, until)).await?;
            if !exists && next.is_owed() {
                next = self.dead(next, DeadReason::Expired);
                next.kept_until = until.max(self.now() + self.settings.retention);
            }
        }
        if !next.is_owed() {
            // A finished row must outlast any message for it, or that would be sent again.
            next.kept_until = next.kept_until.max(self.now() + self.timing.least_keep.min(MAX_DELAY * 2));
        }
        if matches!(next.state, State::Held { .. }) {
            Box::pin(self.ensure_drain(&next.route)).await?;
            let newly = known.is_none_or(|known| known.held_since.is_none());
            self.metrics.add(Counter::DeliveriesHeld, newly.into());
        }
        self.store.put(next, as_read(known)).await
    }

    /// Until when the row's event must be kept, if that is longer than it is. A long wait does not need an
    /// extension yet: the row is only made due in time for one, and most end before then.
    fn extension_for(&self, row: &mut Delivery) -> Option<Time> {
        let (timing, retention) = (&self.timing, self.settings.retention);
        let Some(due) = row.due().filter(|_| row.is_owed()) else {
            let from = self.retained_from(row);
            // With a little to spare for the event's other deliveries, which may end soon after.
            return (from > row.start() && row.kept_until < from + retention)
                .then(|| from + retention + retention / 30);
        };
        let extend_by = row.kept_until - timing.keep_margin;
        match &mut row.state {
            _ if due <= extend_by => None,
            State::Held { due } | State::Waiting { due, .. } if self.now() + MAX_DELAY < extend_by => {
                *due = extend_by;
                None
            }
            _ => Some(due + timing.keep_margin + timing.renewal),
        }
    }

    /// Edits the row until no other writer is in the way. `edit` gives `None` to leave it alone.
    pub(crate) async fn edit_delivery(
        &self,
        mut known: Option<Stored<Delivery>>,
        mut edit: impl FnMut(Option<&Delivery>) -> Option<Delivery>,
    ) -> Result<Option<Edited>> {
        let carrier = |row: &Delivery| row.queued().map(|queued| queued.carrier);
        for tries in 1.. {
            let Some(next) = edit(known.as_deref()) else { break };
            if tries > TRIES {
                return Err(contended(&next.key()));
            }
            let needs_message =
                carrier(&next).is_some_and(|new| Some(new) != known.as_deref().and_then(carrier));
            match self.put_delivery(known.as_ref(), next).await? {
                Put::Done(row) => return Ok(Some(Edited { row, needs_message })),
                Put::Lost(current) => known = current,
            }
        }
        Ok(None)
    }

    /// Edits those that have a row. Returns how many were changed.
    pub(crate) async fn edit_deliveries(
        &self,
        project: &Project,
        ids: &[DeliveryId],
        edit: impl Fn(&Delivery) -> Option<Delivery> + Sync,
    ) -> Result<usize> {
        let edit = &edit;
        let one = |id: DeliveryId| async move {
            self.edit_delivery(self.delivery_row(project, id).await?, |row| row.and_then(edit)).await
        };
        self.follow_up(self.each(ids.iter().copied().map(one)).await).await
    }

    /// Gives a row and a message to each of these that has no row.
    pub(crate) async fn enrol(&self, blanks: Vec<Delivery>) -> Result<usize> {
        let one = |blank: Delivery| async move {
            let queued = || self.queued(blank.clone(), blank.start(), Mode::Normal);
            self.edit_delivery(None, |row| row.is_none().then(queued)).await
        };
        self.follow_up(self.each(blanks.into_iter().map(one)).await).await
    }

    /// Sends the messages and dead letters of the edits that were made, even if others failed.
    pub(crate) async fn follow_up(&self, edits: Vec<Result<Option<Edited>>>) -> Result<usize> {
        let failure = edits.iter().find_map(|edit| edit.as_ref().err()).cloned();
        let edited: Vec<_> = edits.into_iter().flatten().flatten().collect();
        let count = edited.len();
        let needing = edited.iter().filter(|edited| edited.needs_message);
        let messages: Vec<_> = needing.filter_map(|edited| self.message_for(&edited.row)).collect();
        let sent = if messages.is_empty() { Ok(()) } else { self.ports.queue.send(messages).await };
        self.send_dead_letters(edited.into_iter().map(|edited| edited.row).collect()).await?;
        sent?;
        failure.map_or(Ok(count), Err)
    }

    fn message_for(&self, row: &Delivery) -> Option<Outgoing> {
        let queued = row.queued()?;
        let queue = match queued.mode {
            Mode::Forced => WorkQueue::Deliveries,
            Mode::Normal if row.step == 0 => WorkQueue::Deliveries,
            _ => WorkQueue::Retries,
        };
        let task = Task {
            route: row.route.clone(),
            event: row.event,
            carrier: queued.carrier,
            revision: None,
            content: None,
        };
        Some(Outgoing {
            queue,
            delay: queued.at.since(self.now()).min(MAX_DELAY),
            message: Message::Delivery(task),
        })
    }

    /// The deliveries on some shelves of one endpoint, or else of the project, as far as the index knows.
    pub(crate) fn shelved(
        &self,
        project: &Project,
        endpoint: Option<Incarnation>,
        shelves: &[Shelf],
        order: Order,
        after: Option<DeliveryId>,
    ) -> Scan<DeliveryId> {
        let owner = endpoint.map_or((Index::Project, project.incarnation), |own| (Index::Endpoint, own));
        self.shelved_in(owner, 0..project.shards, shelves, order, after)
    }

    pub(crate) fn shelved_in(
        &self,
        (index, owner): (Index, Incarnation),
        shards: Range<u8>,
        shelves: &[Shelf],
        order: Order,
        after: Option<DeliveryId>,
    ) -> Scan<DeliveryId> {
        let after = after.map(DeliveryId::bare);
        let places = shelves.iter().flat_map(|shelf| shards.clone().map(move |shard| (shelf, shard)));
        let scans = places.map(|(shelf, shard)| {
            let range = range(keys::deliveries_in(owner, shelf.name(), shard))
                .in_order(order)
                .after(after.as_deref());
            let entries = self.store.entries(index, range);
            entries
                .try_filter_map(|entry| std::future::ready(Ok(DeliveryId::from_bare(&entry.sort).ok())))
                .boxed()
        });
        // A row that moves between two shelves may be read on both.
        let mut last = None;
        merge(scans, order, |id| *id)
            .try_filter(move |id| std::future::ready(last.replace(*id) != Some(*id)))
            .boxed()
    }
}
