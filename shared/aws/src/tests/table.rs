use hookspan_core::ports::{
    Durability, Expect, Index, Item, ItemKey, Operation, Order, PortError, PortResult, Range, Table, Write,
    Written,
};

use super::*;
use crate::DynamoTable;

fn table(aws: &Aws) -> DynamoTable {
    DynamoTable::new(&aws.connection(), "table".into())
}

fn put() -> Write {
    let key = ItemKey::new("a", "b");
    let item = Item { key, format: 1, revision: 7, body: PRIVATE.into(), blob: None, expires: None };
    Write { operation: Operation::Put(item, Vec::new()), expect: Expect::Absent }
}

async fn write(aws: &Aws) -> PortResult<Written> {
    table(aws).write(put(), Durability::Synced).await
}

fn found(revision: &str) -> Answer {
    let item =
        json!({ "p": {"S": "a"}, "s": {"S": "b"}, "f": {"N": "1"}, "b": {"S": "{}"}, "r": {"B": revision} });
    Answer::Refuse("ConditionalCheckFailedException", json!({ "Item": item }))
}

fn cancelled(code: &str) -> Answer {
    let reasons = json!({ "CancellationReasons": [{ "Code": "None" }, { "Code": code }] });
    Answer::Refuse("TransactionCanceledException", reasons)
}

#[tokio::test]
async fn a_put_that_landed_without_a_reply_is_done() {
    let aws = Aws::answering([Answer::Silence, found("AAAAAAAAAAc=")]).await;
    assert!(matches!(write(&aws).await, Ok(Written::Done)));
    assert_eq!(aws.operations(), ["PutItem"; 2]);
}

#[tokio::test]
async fn a_conflict_gives_the_item_without_a_read() {
    let aws = Aws::answering([found("AAAAAAAAAAg=")]).await;
    assert!(matches!(write(&aws).await, Ok(Written::Conflict(Some(Item { revision: 8, .. })))));
    assert_eq!(aws.operations(), ["PutItem"]);
    assert_eq!(aws.requests("PutItem")[0]["ReturnValuesOnConditionCheckFailure"], "ALL_OLD");
}

#[tokio::test]
async fn a_write_that_meets_a_transaction_is_tried_again() {
    let delete = Write { operation: Operation::Delete(ItemKey::new("a", "b")), expect: Expect::Revision(7) };
    for write in [put(), delete] {
        let aws = Aws::answering([refuse("TransactionConflictException")]).await;
        assert!(matches!(table(&aws).write(write, Durability::Synced).await, Ok(Written::Done)));
        assert_eq!(aws.operations().len(), 2);
    }
}

#[tokio::test]
async fn throttling_is_told_apart() {
    for code in ["ProvisionedThroughputExceededException", "ThrottlingException", "RequestLimitExceeded"] {
        let aws = Aws::answering([code; 5].map(refuse)).await;
        assert!(matches!(write(&aws).await, Err(PortError::Throttled(text)) if text.contains(code)));
    }
}

#[tokio::test]
async fn an_error_names_its_code_and_quotes_nothing() {
    let aws = Aws::answering([refuse("ValidationException")]).await;
    let Err(PortError::Unavailable(text)) = write(&aws).await else { panic!("the write must fail") };
    assert!(text.starts_with("PutItem: ValidationException") && !text.contains(PRIVATE), "{text}");
}

#[tokio::test]
async fn a_call_that_is_never_answered_ends() {
    let aws = Aws::answering([(); 5].map(|()| Answer::Silence)).await;
    assert!(matches!(write(&aws).await, Err(PortError::Unavailable(text)) if text == "PutItem: timed out"));
}

#[tokio::test]
async fn a_transaction_that_lost_a_race_is_false() {
    for code in ["ConditionalCheckFailed", "TransactionConflict"] {
        let aws = Aws::answering([cancelled(code)]).await;
        assert!(!table(&aws).transact(vec![put()]).await.unwrap());
    }
    let aws = Aws::answering([cancelled("ValidationError")]).await;
    assert!(matches!(table(&aws).transact(vec![put()]).await, Err(PortError::Unavailable(_))));
}

#[tokio::test]
async fn a_transaction_is_tried_again_under_one_token() {
    let aws = Aws::answering([Answer::Crash, cancelled("ThrottlingError")]).await;
    assert!(table(&aws).transact(vec![put()]).await.unwrap());
    let requests = aws.requests("TransactWriteItems");
    assert_eq!(requests, vec![requests[0].clone(); 3]);
    assert!(requests[0]["ClientRequestToken"].is_string());
}

#[tokio::test]
async fn reads_of_the_table_are_consistent_and_those_of_an_index_cannot_be() {
    let aws = Aws::answering([]).await;
    let range =
        Range { partition: "a".into(), low: "b".into(), high: "c".into(), order: Order::Ascending, limit: 1 };
    table(&aws).get(&ItemKey::new("a", "b")).await.unwrap();
    table(&aws).range(&range).await.unwrap();
    table(&aws).index_range(Index::Due, &range).await.unwrap();
    let reads = [aws.requests("GetItem"), aws.requests("Query")].concat();
    assert_eq!(
        reads.iter().map(|read| read["ConsistentRead"] == true).collect::<Vec<_>>(),
        [true, true, false]
    );
}

#[tokio::test]
async fn a_wrong_clock_follows_the_date_of_a_reply() {
    let connection = Aws::answering([]).await.connection();
    DynamoTable::new(&connection, "table".into()).write(put(), Durability::Synced).await.unwrap();
    let year_2000 = 946_684_800;
    assert!((year_2000..year_2000 + 3600).contains(&connection.clock().now().seconds()));
}
