//! DynamoDB, SQS and Secrets Manager in memory, and the ports through which a process reaches them.

mod link;
mod ports;
mod queue;
mod table;
mod vault;

pub use link::{Link, Role};
pub use queue::{QueueName, Queues, Receipt};
pub use table::Table;
pub use vault::Vault;
