//! The work queues, in memory. What they held when the process ended is found again in the table.

mod load;
#[cfg(test)]
mod tests;
mod young;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use hookspan_core::flow::{Caps, Turn, Turns};
use hookspan_core::ports::{
    DeadLetter, Dispatched, Inbox, Message, Outgoing, PortError, PortResult, Queue, Received, Verdict,
    WorkQueue,
};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

use self::load::Load;
use self::young::{Start, Young};

/// The most messages that one receive gives.
const RECEIVE: usize = 64;

/// Both work queues are one here, since turns already keep slow endpoints from holding up the others.
/// Clones share their messages.
#[derive(Clone)]
pub struct MemoryQueue {
    state: Arc<Mutex<State>>,
    changed: Arc<Notify>,
}

struct State {
    turns: Turns<Queued>,
    /// These take no turn, so that none waits behind a backlog.
    wakes: VecDeque<Queued>,
    /// By the time that each is ready, then in order of arrival.
    delayed: BTreeMap<(Instant, u64), Queued>,
    arrivals: u64,
    load: Load,
    young: Young,
}

struct Queued {
    message: Message,
    queue: WorkQueue,
    receives: u32,
    /// This message's share of the payload that it carries.
    bytes: u32,
}

pub struct Receipt {
    turn: Option<(Turn, Start)>,
    /// What goes back if the verdict is `Later`.
    again: Queued,
}

impl MemoryQueue {
    pub fn new(caps: Caps) -> Self {
        let state = State {
            turns: Turns::new(caps),
            wakes: VecDeque::new(),
            delayed: BTreeMap::new(),
            arrivals: 0,
            load: Load::default(),
            young: Young::new(),
        };
        Self { state: Arc::new(Mutex::new(state)), changed: Arc::default() }
    }
}

impl State {
    fn add(&mut self, mut queued: Queued, delay: Duration) {
        if let Message::Delivery(task) = &mut queued.message {
            if !delay.is_zero() || !self.load.has_room_for_payload(task.route.endpoint) {
                (task.content, queued.bytes) = (None, 0);
            }
            self.load.add(task.route.endpoint, queued.bytes);
        }
        if delay.is_zero() {
            self.make_ready(queued);
        } else {
            self.arrivals += 1;
            self.delayed.insert((Instant::now() + delay, self.arrivals), queued);
        }
    }

    fn make_ready(&mut self, queued: Queued) {
        match &queued.message {
            Message::Delivery(task) => self.turns.push(task.route.project, task.route.endpoint, queued),
            Message::Wake(_) => self.wakes.push_back(queued),
        }
    }

    fn release_delayed(&mut self, now: Instant) {
        while let Some(entry) = self.delayed.first_entry().filter(|entry| entry.key().0 <= now) {
            let queued = entry.remove();
            self.make_ready(queued);
        }
    }

    fn take(&mut self, now: Instant) -> Option<(Receipt, Received)> {
        let (turn, mut queued) = match self.wakes.pop_front() {
            Some(wake) => (None, wake),
            None if self.young.full_until(now).is_some() => return None,
            None => self.turns.start().map(|(turn, queued)| (Some((turn, self.young.start(now))), queued))?,
        };
        queued.receives += 1;
        let received =
            Received { queue: queued.queue, message: queued.message.clone(), receives: queued.receives };
        if let Message::Delivery(task) = &mut queued.message {
            self.load.remove(task.route.endpoint, queued.bytes);
            (task.content, queued.bytes) = (None, 0);
        }
        Some((Receipt { turn, again: queued }, received))
    }

    fn waiting(&self) -> usize {
        self.turns.waiting() + self.wakes.len()
    }
}

/// The messages of one event share its payload, so each counts for a part.
fn payload_share(message: &Message) -> u32 {
    let Message::Delivery(task) = message else { return 0 };
    task.content
        .as_ref()
        .map_or(0, |content| content.payload.get().len().div_ceil(Arc::strong_count(content)) as u32)
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, messages: Vec<Outgoing>) -> PortResult<()> {
        let shares: Vec<_> = messages.iter().map(|outgoing| payload_share(&outgoing.message)).collect();
        let mut refused = 0;
        let mut state = self.state.lock();
        for (Outgoing { queue, delay, message }, bytes) in messages.into_iter().zip(shares) {
            match &message {
                Message::Delivery(task) if !state.load.has_room_for_message(task.route.endpoint) => {
                    refused += 1
                }
                _ => state.add(Queued { message, queue, receives: 0, bytes }, delay),
            }
        }
        drop(state);
        self.changed.notify_one();
        match refused {
            0 => Ok(()),
            _ => Err(PortError::Throttled(format!(
                "the queue is full; {refused} deliveries wait for the sweep"
            ))),
        }
    }

    async fn send_dead_letters(&self, letters: Vec<DeadLetter>) -> PortResult<()> {
        for letter in letters {
            tracing::warn!(
                project = letter.project,
                endpoint_id = letter.endpoint_id,
                delivery_id = %letter.delivery_id,
                event_id = %letter.event_id,
                event_type = letter.event_type,
                attempts = letter.attempts,
                reason = serde_json::json!(letter.reason).as_str(),
                last_status_code = letter.last_status_code,
                last_error = letter.last_error,
                "dead letter"
            );
        }
        Ok(())
    }

    async fn waiting(&self) -> PortResult<u64> {
        let mut state = self.state.lock();
        state.release_delayed(Instant::now());
        Ok(state.waiting() as u64)
    }
}

#[async_trait]
impl Inbox for MemoryQueue {
    type Receipt = Receipt;

    /// For one receiver at a time. Nothing is lost if the wait is cancelled.
    async fn receive(&self) -> PortResult<Vec<(Receipt, Received)>> {
        loop {
            let next_ready = {
                let (mut state, now) = (self.state.lock(), Instant::now());
                state.release_delayed(now);
                let taken: Vec<_> = std::iter::from_fn(|| state.take(now)).take(RECEIVE).collect();
                if !taken.is_empty() {
                    return Ok(taken);
                }
                let delayed = state.delayed.first_key_value().map(|((ready, _), _)| *ready);
                delayed.into_iter().chain(state.young.full_until(now)).min()
            };
            match next_ready {
                Some(ready) => drop(tokio::time::timeout_at(ready, self.changed.notified()).await),
                None => self.changed.notified().await,
            }
        }
    }

    async fn settle(&self, receipt: Receipt, dispatched: Dispatched) -> PortResult<()> {
        if let Verdict::Fault(reason) = &dispatched.verdict {
            let subject = match &receipt.again.message {
                Message::Delivery(task) => task.delivery().to_string(),
                Message::Wake(wake) => format!("{}/{}", wake.item.partition, wake.item.sort),
            };
            tracing::error!(subject, reason, "fault: a message cannot be processed");
        }
        let mut state = self.state.lock();
        if let Some((turn, start)) = receipt.turn {
            state.young.end(start);
            state.turns.finish(turn, start.0.elapsed(), dispatched.contact);
        }
        if let Verdict::Later(delay) = dispatched.verdict {
            state.add(receipt.again, delay);
        } else if state.waiting() == 0 {
            return Ok(());
        }
        drop(state);
        self.changed.notify_one();
        Ok(())
    }
}
