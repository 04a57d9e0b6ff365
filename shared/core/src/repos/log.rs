//! Reading a project's log, where each event is followed by the rows of its deliveries.

use std::future::ready;
use std::ops::Range;

use futures::{StreamExt, TryStreamExt, stream};
use hookspan_model::event::Entry;
use hookspan_model::id::{DeliveryId, EventId, Incarnation};
use hookspan_model::project::Project;
use hookspan_model::time::Time;
use hookspan_model::{Error, Result};
use jiff::Timestamp;

use super::delivery_row::Row;
use super::events::read_event;
use crate::ports::{self, Item, Order};
use crate::process::Process;
use crate::store::{FromItem, Scan, Store, item_keys, merge, range};

/// The events from `from` up to, but without, `before`.
#[derive(Clone, Copy)]
pub struct IdRange {
    pub from: EventId,
    pub before: EventId,
}

impl IdRange {
    pub const ALL: Self = Self { from: EventId::MIN, before: EventId::MAX };

    /// The part of it that starts at `from`.
    pub fn starting_at(self, from: EventId) -> Self {
        Self { from: from.max(self.from), ..self }
    }

    /// The part of it that ends before `before`.
    pub fn ending_before(self, before: EventId) -> Self {
        Self { before: before.min(self.before), ..self }
    }

    pub fn contains(self, id: EventId) -> bool {
        (self.from..self.before).contains(&id)
    }

    /// The same range in a partition whose sort keys start with event ids.
    pub(super) fn within(self, partition: String, order: Order) -> ports::Range {
        let from = range(partition).between(self.from.bare(), item_keys::LAST);
        from.in_order(Order::Descending).after(Some(&self.before.bare().to_string())).in_order(order)
    }
}

/// A caller's `since` and `until`, which are by the wall clock.
pub struct Period(Range<Time>);

impl Period {
    pub fn new(since: Option<Timestamp>, until: Option<Timestamp>) -> Result<Self> {
        if since.zip(until).is_some_and(|(since, until)| since > until) {
            return Err(Error::invalid("since", "it is after until; swap them"));
        }
        Ok(Self(since.map(Time::from).unwrap_or_default()..until.map_or(Time::END, Time::from)))
    }

    /// Holds all of the period's events. It holds others too if the wall clock was ever set back.
    pub fn ids(&self, process: &Process) -> IdRange {
        let times = process.clock.covering(self.0.clone());
        IdRange { from: EventId::first_at(times.start), before: EventId::first_at(times.end) }
    }

    pub fn contains(&self, id: EventId, process: &Process) -> bool {
        self.0.contains(&process.clock.to_wall(id.time()))
    }
}

#[derive(Clone)]
pub struct Log {
    pub store: Store,
}

impl Log {
    /// All of a project's shards, merged.
    pub fn entries(&self, project: &Project, ids: IdRange, order: Order) -> Scan<Entry> {
        let shards = (0..project.shards).map(|shard| self.shard(project.incarnation, shard, ids, order));
        merge(shards, order, |entry| entry.event.id)
    }

    pub fn shard(&self, project: Incarnation, shard: u8, ids: IdRange, order: Order) -> Scan<Entry> {
        let items = self.store.items(ids.within(item_keys::log(project, shard), order)).fuse();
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
        groups.try_filter_map(move |group| ready(entry(project, group, order))).boxed()
    }

    pub async fn entry(&self, project: Incarnation, id: EventId) -> Result<Option<Entry>> {
        self.shard(project, id.shard(), IdRange { from: id, before: id.next() }, Order::Ascending)
            .try_next()
            .await
    }

    /// The events that have a tag, newest first.
    pub fn tagged(&self, project: &Project, tag: &str, ids: IdRange) -> Scan<EventId> {
        let shard = |shard| {
            let marks = ids.within(item_keys::tag(project.incarnation, shard, tag), Order::Descending);
            let marks = self.store.items(marks);
            marks.try_filter_map(|mark| ready(Ok(EventId::from_bare(&mark.key.sort).ok()))).boxed()
        };
        merge((0..project.shards).map(shard), Order::Descending, |id| *id)
    }
}

fn event_of(item: &Item) -> Option<EventId> {
    let sort = &item.key.sort;
    EventId::from_bare(sort).or_else(|_| DeliveryId::from_bare(sort).map(|id| id.event)).ok()
}

/// `None` for rows that have outlived their event.
fn entry(project: Incarnation, mut items: Vec<Item>, order: Order) -> Result<Option<Entry>> {
    if order == Order::Descending {
        items.reverse();
    }
    let is_event = |(first, _): &(&Item, _)| EventId::from_bare(&first.key.sort).is_ok();
    let Some((event, rows)) = items.split_first().filter(is_event) else { return Ok(None) };
    let rows = rows.iter().map(|item| Row::from_item(item).map(|row| row.0)).collect::<Result<_>>()?;
    Ok(Some(Entry { event: read_event(project, event)?, rows }))
}
