//! What one process allows itself: payloads in memory, and messages hidden in the retries queue.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use hookspan_model::endpoint::Endpoint;
use hookspan_model::id::Incarnation;
use hookspan_model::time::Time;
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ports::CARRIED_PAYLOAD;
use crate::store::{Cache, cache};

/// Slow endpoints have a share of their own, so that they cannot use up the others'.
const QUICK_PAYLOAD_BYTES: usize = 16 << 20;
const SLOW_PAYLOAD_BYTES: usize = 8 << 20;

/// An endpoint that starts to hang must leave room for the others.
const ENDPOINT_PAYLOAD_BYTES: usize = QUICK_PAYLOAD_BYTES / 3;

const PARKED_MESSAGES: usize = 200;

pub struct Budget {
    quick: Arc<Semaphore>,
    slow: Arc<Semaphore>,
    by_endpoint: Cache<Incarnation, Arc<Semaphore>>,
    /// When each parked message comes back.
    parked: Mutex<BinaryHeap<Reverse<Time>>>,
}

pub(super) type Room = [Option<OwnedSemaphorePermit>; 2];

impl Default for Budget {
    fn default() -> Self {
        let (quick, slow) =
            (Semaphore::new(QUICK_PAYLOAD_BYTES).into(), Semaphore::new(SLOW_PAYLOAD_BYTES).into());
        Self { quick, slow, by_endpoint: cache(), parked: Mutex::default() }
    }
}

impl Budget {
    pub(super) async fn room_for(&self, bytes: usize, endpoint: &Endpoint) -> Room {
        // Small payloads may come in a message, and are bounded by the caps on open requests.
        if bytes <= CARRIED_PAYLOAD {
            return Room::default();
        }
        let new = || Ok::<_, std::convert::Infallible>(Semaphore::new(ENDPOINT_PAYLOAD_BYTES).into());
        let Ok(own) = self.by_endpoint.get_or_insert_with(&endpoint.route.endpoint, new);
        let own = own.acquire_many_owned(bytes as u32).await;
        let shared = if endpoint.condition.is_slow() { &self.slow } else { &self.quick };
        [own.ok(), shared.clone().acquire_many_owned(bytes as u32).await.ok()]
    }

    /// To park a message is to hide it. It then counts toward SQS's limit on messages in flight, at which the
    /// queue stops for everyone. So past a bound, a new message is sent with a delay instead.
    pub(super) fn try_park(&self, now: Time, until: Time) -> bool {
        let mut parked = self.parked.lock();
        while parked.peek().is_some_and(|Reverse(until)| *until <= now) {
            parked.pop();
        }
        let has_room = parked.len() < PARKED_MESSAGES;
        parked.extend(has_room.then_some(Reverse(until)));
        has_room
    }
}
