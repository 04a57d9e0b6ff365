//! The table, on DynamoDB.

mod item;
mod retry;

use async_trait::async_trait;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{BuildError, SdkError};
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::operation::query::builders::QueryFluentBuilder;
use aws_sdk_dynamodb::types::ReturnValuesOnConditionCheckFailure::AllOld;
use aws_sdk_dynamodb::types::{AttributeValue, Delete, Put, TransactWriteItem};
use hookspan_core::ports::{
    Durability, Expect, Index, IndexEntry, IndexKey, Item, ItemKey, Operation, Order, PortError, PortResult,
    Range, Slice, Table, Write, Written,
};

use self::item::{Attributes, PARTITION, REVISION, SORT, Stored};
use crate::Connection;
use crate::error::{failed, refused};

pub struct DynamoTable {
    client: Client,
    name: String,
}

impl DynamoTable {
    pub fn new(connection: &Connection, name: String) -> Self {
        let config = aws_sdk_dynamodb::config::Builder::from(connection.sdk_config());
        Self { client: Client::from_conf(config.retry_classifier(retry::Contention).build()), name }
    }

    async fn put(&self, item: &Item, index_keys: &[IndexKey], expect: Expect) -> PortResult<Written> {
        let (condition, values) = condition(expect);
        let request = (self.client.put_item().table_name(&self.name))
            .set_item(Some(item::encode(item, index_keys)))
            .set_return_values_on_condition_check_failure(condition.as_ref().map(|_| AllOld))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values);
        let Err(error) = request.send().await else { return Ok(Written::Done) };
        let Some(PutItemError::ConditionalCheckFailedException(refusal)) = error.as_service_error() else {
            return Err(failed("PutItem", &error));
        };
        Ok(match found(refusal.item.clone())? {
            // An earlier try landed, and its reply was lost.
            Some(found) if found.revision == item.revision => Written::Done,
            found => Written::Conflict(found),
        })
    }

    async fn delete(&self, key: &ItemKey, expect: Expect) -> PortResult<Written> {
        let (condition, values) = condition(expect);
        let request = (self.client.delete_item().table_name(&self.name))
            .set_key(Some(item::key(key)))
            .set_return_values_on_condition_check_failure(condition.as_ref().map(|_| AllOld))
            .set_condition_expression(condition)
            .set_expression_attribute_values(values);
        let Err(error) = request.send().await else { return Ok(Written::Done) };
        let Some(DeleteItemError::ConditionalCheckFailedException(refusal)) = error.as_service_error() else {
            return Err(failed("DeleteItem", &error));
        };
        Ok(Written::Conflict(found(refusal.item.clone())?))
    }

    fn transaction_part(&self, write: &Write) -> Result<TransactWriteItem, BuildError> {
        let (condition, values) = condition(write.expect);
        let part = match &write.operation {
            Operation::Put(item, index_keys) => {
                let put =
                    Put::builder().table_name(&self.name).set_item(Some(item::encode(item, index_keys)));
                let put = put.set_condition_expression(condition).set_expression_attribute_values(values);
                TransactWriteItem::builder().put(put.build()?)
            }
            Operation::Delete(key) => {
                let delete = Delete::builder().table_name(&self.name).set_key(Some(item::key(key)));
                let delete = delete.set_condition_expression(condition);
                TransactWriteItem::builder().delete(delete.set_expression_attribute_values(values).build()?)
            }
        };
        Ok(part.build())
    }

    /// One page. With no filter, DynamoDB never gives an empty page that has more behind it.
    async fn page<T>(
        &self,
        query: QueryFluentBuilder,
        (partition, sort): (&str, &str),
        range: &Range,
        decode: impl Fn(Attributes) -> PortResult<T>,
    ) -> PortResult<Slice<T>> {
        // DynamoDB refuses such bounds.
        if range.low > range.high {
            return Ok(Slice { items: Vec::new(), more: false });
        }
        let text = |text: &str| AttributeValue::S(text.into());
        let query = (query.table_name(&self.name))
            .key_condition_expression(format!("{partition} = :p AND {sort} BETWEEN :l AND :h"))
            .expression_attribute_values(":p", text(&range.partition))
            .expression_attribute_values(":l", text(&range.low))
            .expression_attribute_values(":h", text(&range.high))
            .scan_index_forward(range.order == Order::Ascending)
            .limit(range.limit.try_into().unwrap_or(i32::MAX));
        let page = query.send().await.map_err(|error| failed("Query", &error))?;
        Ok(Slice {
            more: page.last_evaluated_key.is_some_and(|key| !key.is_empty()),
            items: page.items.unwrap_or_default().into_iter().map(decode).collect::<PortResult<_>>()?,
        })
    }
}

#[async_trait]
impl Table for DynamoTable {
    async fn get(&self, key: &ItemKey) -> PortResult<Option<Item>> {
        let request = self.client.get_item().table_name(&self.name).set_key(Some(item::key(key)));
        found(request.consistent_read(true).send().await.map_err(|error| failed("GetItem", &error))?.item)
    }

    async fn range(&self, range: &Range) -> PortResult<Slice<Item>> {
        let query = self.client.query().consistent_read(true).projection_expression(item::WITHOUT_BLOB);
        let decode = |attributes| Ok(Item { blob: None, ..item::decode(attributes)? });
        self.page(query, (PARTITION, SORT), range, decode).await
    }

    async fn index_range(&self, index: Index, range: &Range) -> PortResult<Slice<IndexEntry>> {
        let names = item::index_names(index);
        let decode = |attributes| {
            let mut stored = Stored(attributes);
            let (sort, key) = stored.text(names.sort).zip(stored.key()).ok_or_else(item::foreign)?;
            Ok(IndexEntry { sort, key })
        };
        self.page(self.client.query().index_name(names.index), (names.partition, names.sort), range, decode)
            .await
    }

    async fn write(&self, write: Write, _: Durability) -> PortResult<Written> {
        match &write.operation {
            Operation::Put(item, index_keys) => self.put(item, index_keys, write.expect).await,
            Operation::Delete(key) => self.delete(key, write.expect).await,
        }
    }

    /// The SDK gives the call a `ClientRequestToken`, so a try whose reply was lost is not applied twice.
    async fn transact(&self, writes: Vec<Write>) -> PortResult<bool> {
        const OPERATION: &str = "TransactWriteItems";
        if writes.is_empty() {
            return Ok(true);
        }
        let parts = writes.iter().map(|write| self.transaction_part(write)).collect::<Result<_, _>>();
        let parts = parts.map_err(|error| PortError::Unavailable(format!("{OPERATION}: {error}")))?;
        let sent = self.client.transact_write_items().set_transact_items(Some(parts)).send().await;
        let Err(error) = sent else { return Ok(true) };
        let reasons = SdkError::as_service_error(&error).map(retry::cancellation_reasons).unwrap_or_default();
        if reasons.iter().any(|reason| matches!(*reason, "ConditionalCheckFailed" | "TransactionConflict")) {
            return Ok(false);
        }
        Err(reasons.first().map_or_else(|| failed(OPERATION, &error), |reason| refused(OPERATION, reason)))
    }
}

/// A condition expression and its values.
fn condition(expect: Expect) -> (Option<String>, Option<Attributes>) {
    match expect {
        Expect::Anything => (None, None),
        Expect::Absent => (Some(format!("attribute_not_exists({PARTITION})")), None),
        Expect::Revision(revision) => {
            (Some(format!("{REVISION} = :r")), Some([(":r".into(), item::revision(revision))].into()))
        }
    }
}

fn found(attributes: Option<Attributes>) -> PortResult<Option<Item>> {
    attributes.filter(|attributes| !attributes.is_empty()).map(item::decode).transpose()
}
