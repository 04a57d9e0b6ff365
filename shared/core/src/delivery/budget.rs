//! What one process allows itself: payloads in memory, and messages hidden in the retries queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::endpoint::Observed;
use crate::message::CARRIED_PAYLOAD;
use crate::time::Time;

/// An endpoint that starts to hang must leave room for the others.
pub(crate) const ENDPOINT_PAYLOAD_BYTES: usize = QUICK_PAYLOAD_BYTES / 3;

/// Slow endpoints have a share of their own, so that they cannot use up the others'.
const QUICK_PAYLOAD_BYTES: usize = 16 << 20;
const SLOW_PAYLOAD_BYTES: usize = 8 << 20;

const PARKED_MESSAGES: usize = 200;

pub(crate) struct PayloadBudget {
    quick: Arc<Semaphore>,
    slow: Arc<Semaphore>,
}

pub(super) type Room = [Option<OwnedSemaphorePermit>; 2];

impl Default for PayloadBudget {
    fn default() -> Self {
        Self {
            quick: Arc::new(Semaphore::new(QUICK_PAYLOAD_BYTES)),
            slow: Arc::new(Semaphore::new(SLOW_PAYLOAD_BYTES)),
        }
    }
}

impl PayloadBudget {
    pub(super) async fn room_for(&self, bytes: usize, observed: &Observed, slow: bool) -> Room {
        // These may come in a message, and are bounded by the caps on open requests.
        if bytes <= CARRIED_PAYLOAD {
            return Room::default();
        }
        let own = observed.payload_bytes.clone().acquire_many_owned(bytes as u32).await;
        let shared = if slow { &self.slow } else { &self.quick };
        [own.ok(), shared.clone().acquire_many_owned(bytes as u32).await.ok()]
    }
}

/// A message that is hidden counts toward SQS's limit on messages in flight, at which the queue stops for
/// everyone. One that is sent again with a delay does not, so past this bound that is done instead.
#[derive(Default)]
pub(crate) struct Parking(Mutex<BinaryHeap<Reverse<Time>>>);

impl Parking {
    pub(super) fn try_park(&self, now: Time, until: Time) -> bool {
        let mut parked = self.0.lock();
        while parked.peek().is_some_and(|Reverse(until)| *until <= now) {
            parked.pop();
        }
        let room = parked.len() < PARKED_MESSAGES;
        parked.extend(room.then_some(Reverse(until)));
        room
    }
}
