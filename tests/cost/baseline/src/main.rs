//! Builds the default clients, then makes the calls that its event lists: those that a cold Hookspan function
//! was seen to make, in the same rounds and with bodies of the same size. It does no other work.

use aws_config::BehaviorVersion;
use aws_sdk_dynamodb::types::AttributeValue;
use aws_sdk_sqs::types::SendMessageBatchRequestEntry;
use futures::future::try_join_all;
use lambda_runtime::{Error, LambdaEvent, service_fn};
use serde::Deserialize;

#[derive(Deserialize)]
struct Call {
    operation: Operation,
    /// A table, a queue, a secret or a receiver's URL.
    target: String,
    body: String,
}

#[derive(Deserialize)]
enum Operation {
    GetItem,
    PutItem,
    Query,
    SendMessageBatch,
    GetSecretValue,
    Deliver,
}

struct Clients {
    table: aws_sdk_dynamodb::Client,
    queue: aws_sdk_sqs::Client,
    vault: aws_sdk_secretsmanager::Client,
    /// Only a stand-in for dispatch pays for this one.
    sender: Option<reqwest::Client>,
}

impl Clients {
    async fn new() -> Result<Self, Error> {
        let config = aws_config::load_defaults(BehaviorVersion::latest()).await;
        let sender = |root: String| {
            let root = reqwest::Certificate::from_pem(root.as_bytes())?;
            reqwest::Client::builder().no_proxy().tls_certs_merge([root]).build()
        };
        Ok(Self {
            table: aws_sdk_dynamodb::Client::new(&config),
            queue: aws_sdk_sqs::Client::new(&config),
            vault: aws_sdk_secretsmanager::Client::new(&config),
            sender: std::env::var("RECEIVER_ROOT").ok().map(sender).transpose()?,
        })
    }

    async fn make(&self, Call { operation, target, body }: Call) -> Result<(), Error> {
        match operation {
            Operation::GetItem => {
                let get = self.table.get_item().table_name(target).consistent_read(true);
                get.key("p", AttributeValue::S(body)).send().await?;
            }
            Operation::PutItem => {
                self.table.put_item().table_name(target).item("b", AttributeValue::S(body)).send().await?;
            }
            Operation::Query => {
                let query = self.table.query().table_name(target).key_condition_expression("p = :p");
                query.expression_attribute_values(":p", AttributeValue::S(body)).send().await?;
            }
            Operation::SendMessageBatch => {
                let entry = SendMessageBatchRequestEntry::builder().id("0").message_body(body).build()?;
                self.queue.send_message_batch().queue_url(target).entries(entry).send().await?;
            }
            Operation::GetSecretValue => {
                self.vault.get_secret_value().secret_id(target).send().await?;
            }
            Operation::Deliver => {
                let sender = self.sender.as_ref().ok_or("RECEIVER_ROOT is not set")?;
                sender.post(target).body(body).send().await?.error_for_status()?;
            }
        }
        Ok(())
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let clients = &Clients::new().await?;
    lambda_runtime::run(service_fn(|event: LambdaEvent<Vec<Vec<Call>>>| async move {
        for round in event.payload {
            try_join_all(round.into_iter().map(|call| clients.make(call))).await?;
        }
        Ok::<_, Error>(())
    }))
    .await
}
