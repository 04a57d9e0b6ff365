//! Ranges over partitions and over indexes.

use hookspan_core::ports::{
    Durability, Expect, Index, IndexKey, Item, ItemKey, Operation, Order, Range, Write,
};

use super::{Subject, delete, done, item, put};
use crate::{becomes, unique};

fn range(partition: &str, low: &str, high: &str) -> Range {
    Range {
        partition: partition.into(),
        low: low.into(),
        high: high.into(),
        order: Order::Ascending,
        limit: 100,
    }
}

fn whole(partition: &str) -> Range {
    range(partition, " ", "\u{10ffff}")
}

async fn fill(table: &Subject, partition: &str, sorts: &[&str]) {
    for sort in sorts {
        done(table, put(&item(partition, sort), Expect::Absent)).await;
    }
}

async fn sorts(table: &Subject, range: Range) -> Vec<String> {
    table.range(&range).await.unwrap().items.into_iter().map(|item| item.key.sort).collect()
}

/// Reads to the end as the engine does: each page starts at the last item of the one before.
async fn paged(table: &Subject, mut range: Range) -> Vec<Item> {
    let mut all: Vec<Item> = Vec::new();
    loop {
        let slice = table.range(&range).await.unwrap();
        assert!(slice.items.len() <= range.limit);
        all.extend(slice.items);
        all.dedup();
        if !slice.more {
            return all;
        }
        let last = all.last().unwrap().key.sort.clone();
        let bound = if range.order == Order::Ascending { &mut range.low } else { &mut range.high };
        assert_ne!(*bound, last, "a page with `more` set made no progress");
        *bound = last;
    }
}

pub async fn a_range_includes_its_bounds_and_keeps_to_its_partition(table: Subject) {
    let partition = unique();
    fill(&table, &partition, &["d", "b", "a", "c", "cc"]).await;
    fill(&table, &format!("{partition}b"), &["b"]).await;
    assert_eq!(sorts(&table, range(&partition, "b", "c")).await, ["b", "c"]);
    assert_eq!(sorts(&table, range(&partition, "c", "c")).await, ["c"]);
    assert_eq!(sorts(&table, whole(&partition)).await, ["a", "b", "c", "cc", "d"]);
    for empty in [range(&partition, "c", "b"), range(&partition, "x", "y"), whole(&unique())] {
        let slice = table.range(&empty).await.unwrap();
        assert!(slice.items.is_empty() && !slice.more);
    }
}

pub async fn sort_keys_compare_as_bytes(table: Subject) {
    // In UTF-16 the last two change places.
    let (partition, ordered) =
        (unique(), [" ", "#", "10", "9", "B", "_", "a", "a#", "~", "é", "\u{ff21}", "😀"]);
    let reversed: Vec<_> = ordered.into_iter().rev().collect();
    fill(&table, &partition, &reversed).await;
    assert_eq!(sorts(&table, whole(&partition)).await, ordered);
    assert_eq!(sorts(&table, Range { order: Order::Descending, ..whole(&partition) }).await, reversed);
}

pub async fn a_range_pages_both_ways(table: Subject) {
    let partition = unique();
    fill(&table, &partition, &["1", "2", "3", "4", "5", "6", "7"]).await;
    for (order, expected) in [(Order::Ascending, "1234567"), (Order::Descending, "7654321")] {
        let first = table.range(&Range { order, limit: 1, ..whole(&partition) }).await.unwrap();
        assert!(first.more && first.items.len() == 1 && expected.starts_with(&first.items[0].key.sort));
        let all = paged(&table, Range { order, limit: 3, ..whole(&partition) }).await;
        assert_eq!(all.into_iter().map(|item| item.key.sort).collect::<String>(), expected);
    }
}

pub async fn large_items_page_without_gaps_or_blobs(table: Subject) {
    let (partition, body) = (unique(), format!("\"{}\"", "x".repeat(200_000)));
    let items: Vec<_> =
        (0..8).map(|sort| Item { body: body.clone(), ..item(&partition, &sort.to_string()) }).collect();
    for item in &items {
        done(&table, put(&Item { blob: Some("payload".into()), ..item.clone() }, Expect::Absent)).await;
    }
    assert!(paged(&table, whole(&partition)).await == items);
}

fn listed(item: &Item, places: &[(Index, &str, &str)], expect: Expect) -> Write {
    let index_keys = places
        .iter()
        .map(|(index, partition, sort)| IndexKey { index: *index, key: ItemKey::new(*partition, *sort) });
    Write { operation: Operation::Put(item.clone(), index_keys.collect()), expect }
}

async fn lists(table: &Subject, index: Index, range: Range, expected: &[(&str, &Item)]) {
    let expected: Vec<_> = expected.iter().map(|(sort, item)| (sort.to_string(), item.key.clone())).collect();
    becomes(expected, async || {
        let entries = table.index_range(index, &range).await.unwrap().items;
        entries.into_iter().map(|entry| (entry.sort, entry.key)).collect()
    })
    .await;
}

pub async fn each_index_lists_an_item_in_its_own_place(table: Subject) {
    let list = unique();
    let [a, b, c, unlisted] = ["a", "b", "c", "d"].map(|sort| item(&unique(), sort));
    let everywhere = [(Index::Due, &*list, "2"), (Index::Project, &list, "p"), (Index::Endpoint, &list, "e")];
    done(&table, listed(&a, &everywhere, Expect::Absent)).await;
    done(&table, listed(&b, &[(Index::Due, &list, "1")], Expect::Absent)).await;
    assert!(table.transact(vec![listed(&c, &[(Index::Due, &list, "3")], Expect::Absent)]).await.unwrap());
    done(&table, put(&unlisted, Expect::Absent)).await;

    lists(&table, Index::Due, whole(&list), &[("1", &b), ("2", &a), ("3", &c)]).await;
    lists(&table, Index::Project, whole(&list), &[("p", &a)]).await;
    lists(&table, Index::Endpoint, whole(&list), &[("e", &a)]).await;
    lists(&table, Index::Due, range(&list, "2", "3"), &[("2", &a), ("3", &c)]).await;
    lists(&table, Index::Due, range(&list, "3", "2"), &[]).await;
    let last_two = Range { order: Order::Descending, limit: 2, ..whole(&list) };
    lists(&table, Index::Due, last_two.clone(), &[("3", &c), ("2", &a)]).await;
    assert!(table.index_range(Index::Due, &last_two).await.unwrap().more);
}

pub async fn listings_follow_their_item(table: Subject) {
    let (partition, list) = (unique(), unique());
    let [first, loser, second] = ["a"; 3].map(|sort| item(&partition, sort));
    done(&table, listed(&first, &[(Index::Due, &list, "1"), (Index::Project, &list, "1")], Expect::Absent))
        .await;
    table
        .write(listed(&loser, &[(Index::Due, &list, "9")], Expect::Absent), Durability::Synced)
        .await
        .unwrap();
    lists(&table, Index::Due, whole(&list), &[("1", &first)]).await;
    lists(&table, Index::Project, whole(&list), &[("1", &first)]).await;

    done(&table, listed(&second, &[(Index::Due, &list, "2")], Expect::Revision(first.revision))).await;
    lists(&table, Index::Due, whole(&list), &[("2", &second)]).await;
    lists(&table, Index::Project, whole(&list), &[]).await;

    done(&table, delete(&second, Expect::Anything)).await;
    lists(&table, Index::Due, whole(&list), &[]).await;
}
