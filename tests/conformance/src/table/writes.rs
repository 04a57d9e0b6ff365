//! Single items: reads, conditional writes and transactions. Items have no `Debug`, as they hold payloads.

use futures::future::join_all;
use hookspan_core::ports::{Durability, Expect, Item, Write, Written};
use hookspan_model::time::Time;

use super::{Subject, delete, done, item, put};
use crate::unique;

/// A whole second, in the year 2100.
const FAR_AHEAD: Time = Time(4_102_444_800_000);

async fn holds(table: &Subject, item: &Item) -> bool {
    table.get(&item.key).await.unwrap().as_ref() == Some(item)
}

async fn lacks(table: &Subject, item: &Item) -> bool {
    table.get(&item.key).await.unwrap().is_none()
}

async fn conflict(table: &Subject, write: Write) -> Option<Item> {
    match table.write(write, Durability::Synced).await.unwrap() {
        Written::Conflict(found) => found,
        Written::Done => panic!("the write should have been refused"),
    }
}

pub async fn an_item_reads_back_as_it_was_put(table: Subject) {
    let partition = format!("{} #'\"é😀", unique());
    let full = Item {
        format: u8::MAX,
        revision: u64::MAX,
        body: "{ \"z\": 1.10, \"a\": 12345678901234567890123, \"text\": \"\u{ffff}é\\u0000\" }".into(),
        blob: Some((0..=u8::MAX).collect()),
        expires: Some(FAR_AHEAD),
        ..item(&partition, "a/b #'\"é😀")
    };
    let bare = Item { format: 0, revision: 0, ..item(&partition, " ") };
    for (item, durability) in [(full, Durability::Synced), (bare, Durability::Ordered)] {
        assert!(lacks(&table, &item).await);
        assert!(matches!(table.write(put(&item, Expect::Absent), durability).await.unwrap(), Written::Done));
        assert!(holds(&table, &item).await);
    }
}

pub async fn the_largest_item_reads_back(table: Subject) {
    let blob = std::iter::repeat_with(rand::random::<u8>).take(399_000).collect();
    let large = Item { blob: Some(blob), ..item(&unique(), "a") };
    done(&table, put(&large, Expect::Anything)).await;
    assert!(holds(&table, &large).await);
}

pub async fn a_put_replaces_the_whole_item(table: Subject) {
    let partition = unique();
    let first = Item { blob: Some("payload".into()), expires: Some(FAR_AHEAD), ..item(&partition, "a") };
    let (second, third) = (item(&partition, "a"), item(&partition, "a"));
    done(&table, put(&first, Expect::Anything)).await;
    done(&table, put(&second, Expect::Revision(first.revision))).await;
    assert!(holds(&table, &second).await);
    done(&table, put(&third, Expect::Anything)).await;
    assert!(holds(&table, &third).await);
}

pub async fn a_put_that_expects_wrongly_shows_what_is_there(table: Subject) {
    let partition = unique();
    let (first, second) =
        (Item { blob: Some("payload".into()), ..item(&partition, "a") }, item(&partition, "a"));
    assert!(conflict(&table, put(&second, Expect::Revision(first.revision))).await.is_none());
    done(&table, put(&first, Expect::Absent)).await;
    for expect in [Expect::Absent, Expect::Revision(!first.revision)] {
        assert!(conflict(&table, put(&second, expect)).await.as_ref() == Some(&first));
    }
    assert!(holds(&table, &first).await);
}

pub async fn a_delete_that_expects_wrongly_shows_what_is_there(table: Subject) {
    let item = item(&unique(), "a");
    done(&table, delete(&item, Expect::Anything)).await;
    done(&table, put(&item, Expect::Absent)).await;
    for expect in [Expect::Absent, Expect::Revision(!item.revision)] {
        assert!(conflict(&table, delete(&item, expect)).await.as_ref() == Some(&item));
    }
    done(&table, delete(&item, Expect::Revision(item.revision))).await;
    assert!(lacks(&table, &item).await);
    assert!(conflict(&table, delete(&item, Expect::Revision(item.revision))).await.is_none());
}

pub async fn a_repeated_put_recognises_itself(table: Subject) {
    let partition = unique();
    let (first, second) = (item(&partition, "a"), item(&partition, "a"));
    for write in [put(&first, Expect::Absent), put(&second, Expect::Revision(first.revision))] {
        done(&table, write.clone()).await;
        done(&table, write).await;
    }
    assert!(holds(&table, &second).await);
}

pub async fn one_of_many_racing_writers_wins(table: Subject) {
    let (partition, mut expect) = (unique(), Expect::Absent);
    for _ in 0..3 {
        let racers: Vec<_> = (0..12).map(|_| item(&partition, "a")).collect();
        let outcomes =
            join_all(racers.iter().map(|racer| table.write(put(racer, expect), Durability::Synced))).await;
        let winner = table.get(&racers[0].key).await.unwrap().unwrap();
        assert!(racers.contains(&winner));
        for (racer, outcome) in racers.iter().zip(outcomes) {
            match outcome.unwrap() {
                Written::Done => assert!(*racer == winner),
                Written::Conflict(found) => assert!(*racer != winner && found.as_ref() == Some(&winner)),
            }
        }
        expect = Expect::Revision(winner.revision);
    }
}

pub async fn a_transaction_is_all_or_nothing(table: Subject) {
    let old = item(&unique(), "a");
    let new: Vec<_> = (0..9).map(|_| item(&unique(), "a")).collect();
    done(&table, put(&old, Expect::Absent)).await;
    let writes = |revision| {
        new.iter()
            .map(|item| put(item, Expect::Absent))
            .chain([delete(&old, Expect::Revision(revision))])
            .collect()
    };

    assert!(!table.transact(writes(!old.revision)).await.unwrap());
    assert!(holds(&table, &old).await);
    assert_eq!(join_all(new.iter().map(|item| lacks(&table, item))).await, [true; 9]);

    assert!(table.transact(writes(old.revision)).await.unwrap());
    assert!(lacks(&table, &old).await);
    assert_eq!(join_all(new.iter().map(|item| holds(&table, item))).await, [true; 9]);
}

/// Transactions may all get in each other's way, so there need not be a winner.
pub async fn racing_transactions_never_mix(table: Subject) {
    let partition = unique();
    let racers: Vec<_> =
        (0..8).map(|racer| [item(&partition, "shared"), item(&partition, &racer.to_string())]).collect();
    let race = racers
        .iter()
        .map(|items| table.transact(items.iter().map(|item| put(item, Expect::Absent)).collect()));
    for ([shared, own], won) in racers.iter().zip(join_all(race).await) {
        assert_eq!([holds(&table, shared).await, holds(&table, own).await], [won.unwrap(); 2]);
    }
}
