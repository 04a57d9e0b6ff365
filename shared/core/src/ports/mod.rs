//! What the engine needs of a back end. Each port is close to what AWS gives, and holds no decisions.

mod capabilities;
mod clock;
mod message;
mod queue;
mod sender;
mod table;
mod vault;

use std::sync::Arc;

use hookspan_model::{Error, ErrorKind};

pub use capabilities::Capabilities;
pub use clock::{Clock, Random, System};
pub(crate) use message::CARRIED_PAYLOAD;
pub use message::{Content, DeadLetter, DeliveryMessage, MESSAGE_FORMAT, MalformedMessage, Message, Wake};
pub use queue::{Contact, Dispatched, Inbox, Outgoing, Queue, Received, Verdict, WorkQueue};
pub use sender::{Destination, Reply, Request, Sender};
pub use table::{
    Durability, Expect, Index, IndexEntry, IndexKey, Item, ItemKey, Operation, Order, Range, Slice, Table,
    Write, Written,
};
pub use vault::{ADMIN_KEY_SECRET, Vault};

#[derive(Clone)]
pub struct Ports {
    pub capabilities: Capabilities,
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

impl From<PortError> for Error {
    fn from(error: PortError) -> Self {
        let kind = match error {
            PortError::Throttled(_) => ErrorKind::Throttled,
            PortError::Unavailable(_) => ErrorKind::Unavailable,
        };
        Self::new(kind, error.to_string())
    }
}
