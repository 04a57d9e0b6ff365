//! Reading a project's log, where each event is followed by the rows of its deliveries.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;

use super::{Event, Target};
use crate::clock::Timebase;
use crate::delivery::Delivery;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::id::{DeliveryId, EventId, Incarnation};
use crate::ports::{Item, Order, Range};
use crate::store::{FromItem, Scan, keys, range};

pub(crate) struct Entry {
    pub event: Event,
    /// Sorted by endpoint.
    pub rows: Vec<Delivery>,
}

impl Entry {
    pub fn row(&self, endpoint: Incarnation) -> Option<&Delivery> {
        self.rows
            .binary_search_by_key(&endpoint, |row| row.route.endpoint)
            .ok()
            .map(|place| &self.rows[place])
    }

    /// The deliveries whose first attempt has left no trace yet.
    pub fn rowless(&self) -> impl Iterator<Item = &Target> {
        self.event.facts.targets.iter().filter(|target| self.row(target.endpoint).is_none())
    }

    pub fn items(&self) -> usize {
        1 + self.rows.len()
    }
}

/// The events from `from` up to, but without, `before`.
#[derive(Clone, Copy)]
pub(crate) struct Window {
    pub from: EventId,
    pub before: EventId,
}

impl Window {
    pub fn of(since: Option<Timestamp>, until: Option<Timestamp>, clock: &Timebase) -> Result<Self> {
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("since", "it is after until; swap them"));
        }
        let at = |time: Timestamp| EventId::first_at(clock.of_wall(time));
        Ok(Self { from: since.map_or(EventId::MIN, at), before: until.map_or(EventId::MAX, at) })
    }

    pub fn not_from(self, before: Option<EventId>) -> Self {
        Self { before: before.map_or(self.before, |before| before.min(self.before)), ..self }
    }

    pub fn not_before(self, from: EventId) -> Self {
        Self { from: from.max(self.from), ..self }
    }

    pub fn contains(self, id: EventId) -> bool {
        (self.from..self.before).contains(&id)
    }

    /// Of a partition whose sort keys start with event ids.
    pub fn range(self, partition: String, order: Order) -> Range {
        let from = range(partition).between(self.from.bare(), keys::LAST);
        from.in_order(Order::Descending).after(Some(&self.before.bare().to_string())).in_order(order)
    }
}

fn event_of(item: &Item) -> Option<EventId> {
    EventId::from_bare(&item.key.sort)
        .or_else(|_| DeliveryId::from_bare(&item.key.sort).map(|id| id.event))
        .ok()
}

/// `None` for rows that have outlived their event.
fn entry(project: Incarnation, mut items: Vec<Item>, order: Order) -> Result<Option<Entry>> {
    if order == Order::Descending {
        items.reverse();
    }
    let Some((event, rows)) =
        items.split_first().filter(|(first, _)| EventId::from_bare(&first.key.sort).is_ok())
    else {
        return Ok(None);
    };
    let rows = rows.iter().map(Delivery::from_item).collect::<Result<_>>()?;
    Ok(Some(Entry { event: Event::read(project, event)?, rows }))
}

impl Engine {
    pub(crate) fn shard_log(
        &self,
        project: Incarnation,
        shard: u8,
        window: Window,
        order: Order,
    ) -> Scan<Entry> {
        let items = self.store.items(window.range(keys::log(project, shard), order)).fuse();
        let groups = stream::try_unfold((items, None), |(mut items, first): (_, Option<Item>)| async move {
            let first = match first {
                Some(first) => Some(first),
                None => items.try_next().await?,
            };
            let Some(first) = first else { return Ok::<_, Error>(None) };
            let (event, mut group) = (event_of(&first), vec![first]);
            loop {
                match items.try_next().await? {
                    Some(item) if event_of(&item) == event => group.push(item),
                    next => return Ok(Some((group, (items, next)))),
                }
            }
        });
        groups.try_filter_map(move |group| std::future::ready(entry(project, group, order))).boxed()
    }

    pub(crate) async fn entry(&self, project: Incarnation, id: EventId) -> Result<Option<Entry>> {
        self.shard_log(project, id.shard(), Window { from: id, before: id.next() }, Order::Ascending)
            .try_next()
            .await
    }

    /// The entry of an id that a caller gave.
    pub(crate) async fn retained_entry(
        &self,
        project: Incarnation,
        id: Option<EventId>,
    ) -> Result<Option<Entry>> {
        let Some(id) = id else { return Ok(None) };
        Ok(self.entry(project, id).await?.filter(|entry| self.is_retained(entry)))
    }
}
