//! Ranges as streams, read a page at a time.

use std::future::Future;

use futures::future::try_join_all;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::item_keys::{FIRST, LAST};
use super::{FromItem, Store, Stored};
use crate::ports::{Index, IndexEntry, Item, Order, PortResult, Range, Slice};
use hookspan_model::{Error, Result};

pub type Scan<T> = BoxStream<'static, Result<T>>;

/// Pages start at the range's limit and double up to this, so a short read stays cheap.
const LARGEST_PAGE: usize = 512;

/// A whole partition, upwards.
pub fn range(partition: impl Into<String>) -> Range {
    Range {
        partition: partition.into(),
        low: FIRST.into(),
        high: LAST.into(),
        order: Order::Ascending,
        limit: 64,
    }
}

impl Range {
    pub(crate) fn between(self, low: impl ToString, high: impl ToString) -> Self {
        Self { low: low.to_string(), high: high.to_string(), ..self }
    }

    pub(crate) fn in_order(self, order: Order) -> Self {
        Self { order, ..self }
    }

    pub(crate) fn first_page(self, limit: usize) -> Self {
        Self { limit: limit.max(1), ..self }
    }

    /// The rest of the range, after the sort key `sort`.
    pub(crate) fn after(mut self, sort: Option<&str>) -> Self {
        match (sort, self.order) {
            (None, _) => {}
            (Some(sort), Order::Ascending) => self.low = self.low.max(format!("{sort}{FIRST}")),
            (Some(sort), Order::Descending) => self.high = self.high.min(just_before(sort)),
        }
        self
    }
}

/// Sort keys are printable ASCII without `~`, so nothing lies between this and `sort`.
fn just_before(sort: &str) -> String {
    let mut before = sort.to_owned();
    if let Some(last) = before.pop() {
        before.push(char::from((last as u8).saturating_sub(1)));
        before.push_str(LAST);
    }
    before
}

fn pages<T, F>(range: Range, read: impl Fn(Range) -> F + Send + 'static, sort: fn(&T) -> &str) -> Scan<T>
where
    T: Send + 'static,
    F: Future<Output = PortResult<Slice<T>>> + Send + 'static,
{
    let pages = stream::try_unfold(Some(range), move |range: Option<Range>| {
        let reading = range.filter(|range| range.low <= range.high).map(|range| (read(range.clone()), range));
        async move {
            let Some((reading, range)) = reading else { return Ok::<_, Error>(None) };
            // SQLite answers without waiting, and a long scan must not hold up other tasks.
            tokio::task::yield_now().await;
            let slice = reading.await?;
            let limit = (range.limit * 2).min(LARGEST_PAGE);
            let last = slice.items.last().filter(|_| slice.more);
            let rest = last.map(|last| range.after(Some(sort(last))).first_page(limit));
            Ok(Some((stream::iter(slice.items).map(Ok), rest)))
        }
    });
    pages.try_flatten().boxed()
}

impl Store {
    pub fn items(&self, range: Range) -> Scan<Item> {
        let table = self.table.clone();
        let read = move |range| {
            let table = table.clone();
            async move { table.range(&range).await }
        };
        pages(range, read, |item| &item.key.sort)
    }

    pub fn records<T: FromItem + Send + 'static>(&self, range: Range) -> Scan<Stored<T>> {
        self.items(range).map(|item| Stored::read(&item?)).boxed()
    }

    pub fn entries(&self, index: Index, range: Range) -> Scan<IndexEntry> {
        let table = self.table.clone();
        let read = move |range| {
            let table = table.clone();
            async move { table.index_range(index, &range).await }
        };
        pages(range, read, |entry| &entry.sort)
    }
}

/// One scan in `order` from several that are each in that order.
pub fn merge<T, K>(scans: impl IntoIterator<Item = Scan<T>>, order: Order, key: fn(&T) -> K) -> Scan<T>
where
    T: Send + 'static,
    K: Ord + 'static,
{
    let mut sources: Vec<(Scan<T>, Option<T>)> = scans.into_iter().map(|scan| (scan, None)).collect();
    if sources.len() == 1 {
        return sources.remove(0).0;
    }
    let merged = stream::try_unfold(sources, move |mut sources| async move {
        let empty = sources.iter_mut().filter(|(_, head)| head.is_none());
        let refills: Vec<_> = empty.map(refill).collect();
        try_join_all(refills).await?;
        sources.retain(|(_, head)| head.is_some());
        let heads = sources.iter_mut().map(|(_, head)| head);
        let next = match order {
            Order::Ascending => heads.min_by_key(|head| head.as_ref().map(key)),
            Order::Descending => heads.max_by_key(|head| head.as_ref().map(key)),
        };
        Ok(next.and_then(Option::take).map(|next| (next, sources)))
    });
    merged.boxed()
}

async fn refill<T>((scan, head): &mut (Scan<T>, Option<T>)) -> Result<()> {
    *head = scan.try_next().await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_left_of_a_range_is_exactly_what_follows(read in "[ a-c]{0,3}[a-c]", other in "[ a-c]{0,3}[a-c]") {
            let holds = |range: Range| range.low <= other && other <= range.high;
            prop_assert_eq!(holds(range("p").after(Some(&read))), other > read);
            prop_assert_eq!(holds(range("p").in_order(Order::Descending).after(Some(&read))), other < read);
        }
    }
}
