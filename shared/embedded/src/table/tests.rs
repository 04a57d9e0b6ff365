//! What is particular to SQLite. The conformance suite covers what every table does.

use std::path::Path;
use std::time::Duration;

use hookspan_core::ports::{Expect, Operation, Order};

use super::*;
use crate::Data;
use crate::data::DATABASE;

pub fn item(number: u64, blob: &[u8]) -> Item {
    let key = ItemKey::new("p", format!("{number:06}"));
    Item {
        key,
        format: 1,
        revision: number,
        body: "{}".into(),
        blob: Some(blob.to_vec().into()),
        expires: None,
    }
}

pub fn put(item: Item) -> Write {
    Write { operation: Operation::Put(item, Vec::new()), expect: Expect::Anything }
}

pub fn everything() -> Range {
    Range { partition: "p".into(), low: "0".into(), high: "9".into(), order: Order::Ascending, limit: 10_000 }
}

fn on_disk(folder: &Path, text: &[u8]) -> bool {
    let mut files = folder.read_dir().unwrap().map(|entry| std::fs::read(entry.unwrap().path()).unwrap());
    files.any(|bytes| bytes.windows(text.len()).any(|window| window == text))
}

#[tokio::test]
async fn closing_leaves_every_write_in_the_one_file() {
    let folder = tempfile::tempdir().unwrap();
    let table = Data::open(folder.path()).unwrap().table;
    table.write(put(item(1, b"kept")), Durability::Ordered).await.unwrap();
    assert!(table.get(&item(1, b"").key).await.unwrap().is_some());
    table.close().await;
    assert!(!folder.path().join("hookspan.db-wal").exists());
    assert!(table.write(put(item(2, b"late")), Durability::Synced).await.is_err());
    assert!(table.get(&item(1, b"").key).await.is_err());

    let table = Data::open(folder.path()).unwrap().table;
    assert!(table.get(&item(1, b"").key).await.unwrap() == Some(item(1, b"kept")));
}

#[tokio::test]
async fn a_purge_takes_all_that_expired_before_its_time_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let table = Data::open(folder.path()).unwrap().table;
    let expiring = (0..500).map(|number| put(Item { expires: Some(Time(number)), ..item(number, b"") }));
    table.transact(expiring.chain([put(item(500, b""))]).collect()).await.unwrap();
    table.purge(Time(498)).await.unwrap();
    let left = table.range(&everything()).await.unwrap().items;
    assert_eq!(left.iter().map(|item| item.revision).collect::<Vec<_>>(), [498, 499, 500]);
}

#[tokio::test]
async fn what_is_replaced_deleted_or_purged_leaves_the_disk() {
    let folder = tempfile::tempdir().unwrap();
    let table = Data::open(folder.path()).unwrap().table;
    let (small, large) = (b"card-4242".repeat(9), b"card-4242".repeat(2000));
    let expiring = Item { expires: Some(Time(1)), ..item(3, &small) };
    table.transact([item(1, &small), item(2, &large), expiring].map(put).into()).await.unwrap();
    assert!(on_disk(folder.path(), b"card-4242"));

    let delete = Write { operation: Operation::Delete(item(2, b"").key), expect: Expect::Anything };
    table.transact(vec![put(item(1, b"")), delete]).await.unwrap();
    table.purge(Time(2)).await.unwrap();
    for _ in 0..600 {
        if !on_disk(folder.path(), b"card-4242") {
            return;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    panic!("the erased text is still on disk");
}

#[tokio::test]
async fn the_log_starts_again_under_constant_writing() {
    let folder = tempfile::tempdir().unwrap();
    let table = Data::open(folder.path()).unwrap().table;
    let (blob, size) = (vec![7; 256 << 10], |name: &str| folder.path().join(name).metadata().unwrap().len());
    for number in 0..4000 {
        table.write(put(item(number, &blob)), Durability::Ordered).await.unwrap();
        if size("hookspan.db-wal") < number * blob.len() as u64 {
            return assert!(size(DATABASE) > blob.len() as u64);
        }
    }
    panic!("the log grew to a gigabyte");
}

#[tokio::test]
async fn a_full_database_refuses_whole_groups_and_then_recovers() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join(DATABASE);
    let file = Arc::new(open_private(&path).unwrap());
    let mut connection = schema::writer(&path).unwrap();
    schema::prepare(&connection, &path).unwrap();
    connection.pragma_update(None, "max_page_count", 40).unwrap();
    let (commands, received) = channel();
    let copier = checkpoint::spawn_copier(schema::writer(&path).unwrap(), file, commands.clone()).unwrap();
    let checkpoints = Checkpoints::watch(&mut connection, copier).unwrap();
    let submit = |item| {
        let (reply, outcome) = oneshot::channel();
        commands.send(Command::Job((Work::Write(put(item), Durability::Synced), reply))).unwrap();
        outcome
    };

    let group = [submit(item(1, b"small")), submit(item(2, &[7; 300_000]))];
    let writer = std::thread::spawn(move || Writer::new(connection, checkpoints).run(&received));
    for outcome in group {
        assert!(outcome.await.unwrap().err().unwrap().to_string().contains("disk is full"));
    }
    assert!(submit(item(3, b"small")).await.unwrap().is_ok());
    let stored = rows::range(&schema::reader(&path).unwrap(), &everything()).unwrap().items;
    assert_eq!(stored.iter().map(|item| item.revision).collect::<Vec<_>>(), [3]);
    commands.send(Command::Stop).unwrap();
    writer.join().unwrap();
}
