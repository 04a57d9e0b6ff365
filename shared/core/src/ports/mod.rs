//! What the engine needs of a back end. Each port is close to what AWS gives, and holds no decisions.

mod clock;
mod queue;
mod sender;
mod table;
mod vault;

use std::sync::Arc;

pub use clock::{Clock, Random, System};
pub use queue::{Contact, Dispatched, Inbox, MAX_DELAY, Outgoing, Queue, Received, Verdict, WorkQueue};
pub use sender::{RESPONSE_KEPT, RESPONSE_READ, Reply, Request, Sender};
pub use table::{
    Change, Durability, Expect, Index, IndexEntry, Item, Key, Listing, Order, Range, Slice, Table, Write,
    Written,
};
pub use vault::{ADMIN_KEY_SECRET, Vault};

#[derive(Clone)]
pub struct Ports {
    pub table: Arc<dyn Table>,
    pub queue: Arc<dyn Queue>,
    pub vault: Arc<dyn Vault>,
    pub sender: Arc<dyn Sender>,
    pub clock: Arc<dyn Clock>,
    pub random: Arc<dyn Random>,
}

/// The text is for the log, so it must never quote an item, a message or a secret.
#[derive(Clone, Debug, thiserror::Error)]
pub enum PortError {
    /// Refused for its rate.
    #[error("throttled: {0}")]
    Throttled(String),
    /// A write that ends this way may still have happened.
    #[error("unavailable: {0}")]
    Unavailable(String),
}

pub type PortResult<T> = Result<T, PortError>;
