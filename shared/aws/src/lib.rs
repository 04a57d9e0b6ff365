//! Hookspan's ports on DynamoDB, SQS and Secrets Manager, and the wiring that the functions share.

mod connection;
mod error;
pub mod lambda;
mod queue;
mod table;
mod vault;

pub use connection::Connection;
pub use error::StartError;
pub use queue::{QueueUrls, SqsQueue};
pub use table::DynamoTable;
pub use vault::SecretsVault;

#[cfg(test)]
mod tests;
