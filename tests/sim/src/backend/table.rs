//! The table: items that are read consistently, indexes that lag, expiry that is late, and hot partitions.

use std::collections::{BTreeMap, HashMap};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::ops::Bound::Included;
use std::sync::Arc;
use std::time::Duration;

use hookspan_core::ports::{
    Durability, Expect, Index, IndexEntry, IndexKey, Item, ItemKey, Operation, Order, Range, Slice, Write,
    Written,
};
use hookspan_model::time::{Time, millis};

use crate::plan::Plan;

pub const ITEM_BYTES: usize = 400 * 1024;
const PAGE_BYTES: usize = 1 << 20;

struct Row {
    item: Item,
    index_keys: Vec<IndexKey>,
}

type Version = Option<Arc<Row>>;

#[derive(Clone, Default)]
struct Sorted(BTreeMap<String, BTreeMap<String, Arc<Row>>>);

impl Sorted {
    fn get(&self, key: &ItemKey) -> Option<&Arc<Row>> {
        self.0.get(&key.partition)?.get(&key.sort)
    }

    fn set(&mut self, key: &ItemKey, row: Version) -> Version {
        let Some(partition) = self.0.get_mut(&key.partition) else {
            self.0.extend(row.map(|row| (key.partition.clone(), [(key.sort.clone(), row)].into())));
            return None;
        };
        let old = match row {
            Some(row) => partition.insert(key.sort.clone(), row),
            None => partition.remove(&key.sort),
        };
        if partition.is_empty() {
            self.0.remove(&key.partition);
        }
        old
    }

    /// Like DynamoDB, says that more may follow whenever a page is full.
    fn page<T>(&self, range: &Range, read: impl Fn(&String, &Row) -> (T, usize)) -> Slice<T> {
        let (mut page, mut bytes) = (Slice { items: Vec::new(), more: false }, 0);
        let Some(partition) = self.0.get(&range.partition).filter(|_| range.low <= range.high) else {
            return page;
        };
        let mut rows = partition.range::<str, _>((Included(&*range.low), Included(&*range.high)));
        while !page.more {
            let next = if range.order == Order::Ascending { rows.next() } else { rows.next_back() };
            let Some((item, size)) = next.map(|(sort, row)| read(sort, row)) else { break };
            page.items.push(item);
            bytes += size;
            page.more = page.items.len() == range.limit || bytes >= PAGE_BYTES;
        }
        page
    }
}

pub fn size(item: &Item) -> usize {
    let blob = item.blob.as_ref().map_or(0, |blob| blob.len());
    item.key.partition.len() + item.key.sort.len() + item.body.len() + blob
}

#[derive(Clone)]
pub struct Table {
    items: Sorted,
    indexes: [Sorted; 3],
    /// The changes that the indexes have yet to see, by when they will.
    lagging: BTreeMap<(Time, u64), (Version, Version)>,
    /// One item's changes reach an index in order. Items share these by their keys' hashes.
    indexed_at: [Time; 64],
    changes: u64,
    expiring: BTreeMap<(Time, u64), Arc<Row>>,
    /// What each write since the last sync replaced.
    unsynced: Vec<(ItemKey, Version)>,
    /// The write units of each partition in one second.
    load: (u64, HashMap<String, usize>),
    index_lag: Duration,
    ttl_lag: Duration,
    partition_units: usize,
    embedded: bool,
}

impl Table {
    pub fn new(plan: &Plan) -> Self {
        Self {
            items: Sorted::default(),
            indexes: Default::default(),
            lagging: BTreeMap::new(),
            indexed_at: [Time::default(); 64],
            changes: 0,
            expiring: BTreeMap::new(),
            unsynced: Vec::new(),
            load: Default::default(),
            index_lag: plan.index_lag,
            ttl_lag: plan.ttl_lag,
            partition_units: plan.partition_units,
            embedded: plan.is_one_process(),
        }
    }

    /// Does what the table does by itself as time passes. SQLite purges only when it is told to.
    pub fn at(&mut self, now: Time) -> &mut Self {
        if !self.embedded {
            self.purge(now, now);
        }
        while let Some(change) = self.lagging.first_entry().filter(|change| change.key().0 <= now) {
            let (old, new) = change.remove();
            for index_key in old.iter().flat_map(|old| &old.index_keys) {
                self.indexes[index_key.index as usize].set(&index_key.key, None);
            }
            for index_key in new.iter().flat_map(|new| &new.index_keys) {
                self.indexes[index_key.index as usize].set(&index_key.key, new.clone());
            }
        }
        self
    }

    pub fn get(&self, key: &ItemKey) -> Option<Item> {
        self.items.get(key).map(|row| row.item.clone())
    }

    pub fn range(&self, range: &Range) -> Slice<Item> {
        self.items.page(range, |_, row| (Item { blob: None, ..row.item.clone() }, size(&row.item)))
    }

    pub fn index_range(&self, index: Index, range: &Range) -> Slice<IndexEntry> {
        let entry = |sort: &String, row: &Row| IndexEntry { sort: sort.clone(), key: row.item.key.clone() };
        self.indexes[index as usize].page(range, |sort, row| (entry(sort, row), 200))
    }

    pub fn allows(&self, write: &Write) -> bool {
        let found = self.items.get(write.key()).map(|row| row.item.revision);
        match write.expect {
            Expect::Anything => true,
            Expect::Absent => found.is_none(),
            Expect::Revision(revision) => found == Some(revision),
        }
    }

    pub fn write(&mut self, write: Write, durability: Durability, now: Time) -> Written {
        if !self.allows(&write) {
            return match (self.get(write.key()), &write.operation) {
                (Some(found), Operation::Put(own, _)) if found.revision == own.revision => Written::Done,
                (found, _) => Written::Conflict(found),
            };
        }
        let (key, row) = match write.operation {
            Operation::Put(item, index_keys) => (item.key.clone(), Some(Arc::new(Row { item, index_keys }))),
            Operation::Delete(key) => (key, None),
        };
        let old = self.set(&key, row, now);
        match durability {
            Durability::Ordered if self.embedded => self.unsynced.push((key, old)),
            _ => self.unsynced.clear(),
        }
        Written::Done
    }

    /// Whether the item's partition, and those of its places in the indexes, have units left in this second.
    pub fn admits(&mut self, write: &Write, now: Time) -> bool {
        let (Operation::Put(item, index_keys), false) = (&write.operation, self.embedded) else {
            return true;
        };
        let (second, load) = &mut self.load;
        if std::mem::replace(second, now.seconds()) != now.seconds() {
            load.clear();
        }
        let listed = index_keys.iter().map(|index_key| (&index_key.key.partition, 1));
        let costs = listed.chain([(&item.key.partition, size(item).div_ceil(1024))]);
        let full = |(partition, _): (&String, _)| load.get(partition) >= Some(&self.partition_units);
        if costs.clone().any(full) {
            return false;
        }
        costs.for_each(|(partition, units)| *load.entry(partition.clone()).or_default() += units);
        true
    }

    pub fn purge(&mut self, before: Time, now: Time) {
        while let Some(expired) = self.expiring.first_entry().filter(|row| row.key().0 < before) {
            let row = expired.remove();
            let old = self.set(&row.item.key, None, now);
            self.unsynced.extend(self.embedded.then(|| (row.item.key.clone(), old)));
        }
    }

    /// Takes back the last writes, as many as `how_many` chooses of those that are not synced.
    pub fn cut_power(&mut self, how_many: impl FnOnce(usize) -> usize, now: Time) {
        let lost = how_many(self.unsynced.len());
        for (key, old) in std::mem::take(&mut self.unsynced).into_iter().rev().take(lost) {
            self.set(&key, old, now);
        }
    }

    /// The soonest that a sweep could find anything to do.
    pub fn next_due(&self) -> Option<Time> {
        let firsts = self.indexes[Index::Due as usize].0.values().filter_map(|due| due.keys().next());
        let time = |sort: &String| Time(sort.split('#').next().and_then(|at| at.parse().ok()).unwrap_or(0));
        firsts.map(time).chain(self.lagging.keys().next().map(|(at, _)| *at)).min()
    }

    /// Whether nothing is due but the trim, which never ends while the retention is short.
    pub fn is_at_rest(&self) -> bool {
        let mut due = self.indexes[Index::Due as usize].0.values().flat_map(BTreeMap::values);
        self.lagging.is_empty() && due.all(|row| row.item.key.partition == "trim")
    }

    pub fn items(&self) -> impl Iterator<Item = &Item> {
        self.items.0.values().flat_map(BTreeMap::values).map(|row| &row.item)
    }

    fn set(&mut self, key: &ItemKey, new: Version, now: Time) -> Version {
        let old = self.items.set(key, new.clone());
        let by_chance = |most: Duration, chance: u64| Duration::from_millis(chance % (millis(most) + 1));
        let ttl_lag = self.ttl_lag;
        let expiry = |row: &Arc<Row>| {
            Some((row.item.expires? + by_chance(ttl_lag, row.item.revision), row.item.revision))
        };
        if let Some(expiry) = old.as_ref().and_then(expiry) {
            self.expiring.remove(&expiry);
        }
        self.expiring.extend(new.as_ref().and_then(expiry).zip(new.clone()));
        if old.iter().chain(&new).any(|row| !row.index_keys.is_empty()) {
            self.changes += 1;
            let hasher = BuildHasherDefault::<DefaultHasher>::default();
            let at = &mut self.indexed_at[hasher.hash_one(key) as usize % 64];
            *at = (*at).max(now + by_chance(self.index_lag, hasher.hash_one(self.changes)));
            self.lagging.insert((*at, self.changes), (old.clone(), new));
        }
        old
    }
}
