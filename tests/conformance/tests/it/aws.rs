//! The suites on the AWS adapters, against the emulator at `AWS_ENDPOINT_URL`. Each case makes its own
//! table, queues or secrets there.

use std::sync::Arc;

use aws_sdk_dynamodb::types::{
    AttributeDefinition, BillingMode, GlobalSecondaryIndex, KeySchemaElement, KeyType, Projection,
    ProjectionType, ScalarAttributeType,
};
use hookspan_aws::{Connection, DynamoTable, QueueUrls, SecretsVault, SqsQueue};
use hookspan_conformance::{Queues, queue_suite, table_suite, vault_suite};

/// With dummy credentials, so that it can never touch an account.
fn connection() -> Connection {
    let url = std::env::var("AWS_ENDPOINT_URL").ok().filter(|url| !url.is_empty());
    let url = url.expect("set AWS_ENDPOINT_URL to an emulator's address, as tests/run does");
    let variable = |name: &str| match name {
        "AWS_ENDPOINT_URL" => Some(url.clone()),
        "AWS_REGION" => Some("us-east-1".into()),
        "AWS_ACCESS_KEY_ID" | "AWS_SECRET_ACCESS_KEY" => Some("test".into()),
        _ => None,
    };
    Connection::read(&variable).expect("every variable is given")
}

fn unique_name() -> String {
    format!("conformance-{:016x}", rand::random::<u64>())
}

/// As infra/template.yaml declares it.
async fn new_table() -> anyhow::Result<Arc<DynamoTable>> {
    let (connection, name) = (connection(), unique_name());
    let client = aws_sdk_dynamodb::Client::new(connection.sdk_config());
    let mut table = client.create_table().table_name(&name).billing_mode(BillingMode::PayPerRequest);
    for (index, prefix) in [(None, ""), (Some("due"), "d"), (Some("project"), "p"), (Some("endpoint"), "e")] {
        let mut keys = Vec::new();
        for (attribute, kind) in
            [(format!("{prefix}p"), KeyType::Hash), (format!("{prefix}s"), KeyType::Range)]
        {
            let definition = AttributeDefinition::builder().attribute_name(&attribute);
            table = table.attribute_definitions(definition.attribute_type(ScalarAttributeType::S).build()?);
            keys.push(KeySchemaElement::builder().attribute_name(attribute).key_type(kind).build()?);
        }
        table = match index {
            None => table.set_key_schema(Some(keys)),
            Some(index) => {
                let keys_only = Projection::builder().projection_type(ProjectionType::KeysOnly).build();
                let index = GlobalSecondaryIndex::builder().index_name(index).projection(keys_only);
                table.global_secondary_indexes(index.set_key_schema(Some(keys)).build()?)
            }
        };
    }
    table.send().await?;
    Ok(Arc::new(DynamoTable::new(&connection, name)))
}

async fn new_queues() -> Queues<SqsQueue> {
    let connection = connection();
    let client = aws_sdk_sqs::Client::new(connection.sdk_config());
    let create = async || {
        let created = client.create_queue().queue_name(unique_name()).send().await;
        created.expect("the emulator makes a queue").queue_url.expect("a queue has a URL")
    };
    let urls = QueueUrls {
        intake: create().await,
        deliveries: create().await,
        retries: create().await,
        dead_letters: create().await,
        faults: create().await,
    };
    Queues {
        queue: Arc::new(SqsQueue::new(&connection, urls.clone())),
        inbox: SqsQueue::new(&connection, urls),
    }
}

mod table {
    super::table_suite!(super::new_table().await.expect("the emulator makes a table"));
}

mod queue {
    super::queue_suite!(super::new_queues().await);
}

mod vault {
    use super::*;

    vault_suite!(Arc::new(SecretsVault::new(&connection(), unique_name())));
}
