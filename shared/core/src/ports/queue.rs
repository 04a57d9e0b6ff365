//! The queues. They may lose, repeat and reorder messages: the table is the truth.

use std::time::Duration;

use async_trait::async_trait;

use super::{DeadLetter, Message, PortResult};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum WorkQueue {
    Deliveries,
    Retries,
}

#[derive(Clone, Debug)]
pub struct Outgoing {
    pub queue: WorkQueue,
    /// At most `MAX_DELAY`. A back end may round it up to a second.
    pub delay: Duration,
    pub message: Message,
}

#[async_trait]
pub trait Queue: Send + Sync {
    /// Takes any number. After an error, some of them may have been sent.
    async fn send(&self, messages: Vec<Outgoing>) -> PortResult<()>;

    async fn send_dead_letters(&self, letters: Vec<DeadLetter>) -> PortResult<()>;

    /// Roughly how many messages are ready and not yet received, on both work queues.
    async fn waiting(&self) -> PortResult<u64>;
}

#[derive(Clone, Debug)]
pub struct Received {
    pub queue: WorkQueue,
    pub message: Message,
    /// 1 on the first receive.
    pub receives: u32,
}

/// What becomes of a message that was received.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Delete it.
    Done,
    /// Hide it for this long, at most `MAX_DELAY`.
    Later(Duration),
    /// It can never be processed: move it to the faults queue with this reason.
    Fault(String),
}

/// Whether handling a message showed the receiver to be taking requests.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Contact {
    /// No request was made.
    None,
    Answered,
    /// A request got no answer.
    Silent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dispatched {
    pub verdict: Verdict,
    pub contact: Contact,
}

/// The receiving side of the work queues. On AWS, Lambda's event source mapping plays most of this part.
#[async_trait]
pub trait Inbox: Send + Sync {
    type Receipt: Send;

    /// Waits for at least one message.
    async fn receive(&self) -> PortResult<Vec<(Self::Receipt, Received)>>;

    async fn settle(&self, receipt: Self::Receipt, dispatched: Dispatched) -> PortResult<()>;
}
