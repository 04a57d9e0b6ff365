//! What every `Table` does.

mod ranges;
mod writes;

use std::sync::Arc;

use hookspan_core::ports::{Durability, Expect, Item, ItemKey, Operation, Table, Write, Written};
pub use ranges::*;
pub use writes::*;

use crate::unique;

#[macro_export]
macro_rules! table_suite {
    ($make:expr) => {
        $crate::cases! {
            table,
            $make,
            an_item_reads_back_as_it_was_put,
            the_largest_item_reads_back,
            a_put_replaces_the_whole_item,
            a_put_that_expects_wrongly_shows_what_is_there,
            a_delete_that_expects_wrongly_shows_what_is_there,
            a_repeated_put_recognises_itself,
            one_of_many_racing_writers_wins,
            a_transaction_is_all_or_nothing,
            racing_transactions_never_mix,
            a_range_includes_its_bounds_and_keeps_to_its_partition,
            sort_keys_compare_as_bytes,
            a_range_pages_both_ways,
            large_items_page_without_gaps_or_blobs,
            each_index_lists_an_item_in_its_own_place,
            listings_follow_their_item,
        }
    };
}

type Subject = Arc<dyn Table>;

fn item(partition: &str, sort: &str) -> Item {
    let (key, body) = (ItemKey::new(partition, sort), format!(r#"{{"mark":"{}"}}"#, unique()));
    Item { key, format: 1, revision: rand::random(), body, blob: None, expires: None }
}

fn put(item: &Item, expect: Expect) -> Write {
    Write { operation: Operation::Put(item.clone(), Vec::new()), expect }
}

fn delete(item: &Item, expect: Expect) -> Write {
    Write { operation: Operation::Delete(item.key.clone()), expect }
}

async fn done(table: &Subject, write: Write) {
    assert!(matches!(table.write(write, Durability::Ordered).await.unwrap(), Written::Done));
}
