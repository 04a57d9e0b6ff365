//! Bounds on the queue's memory. Each is also kept by endpoint, so that one backlog cannot use up all the room.

use std::collections::HashMap;
use std::collections::hash_map::Entry;

use hookspan_model::id::Incarnation;

/// Past this, only endpoints with a short queue get more. What is refused is left to the sweep.
pub const MESSAGES: usize = 500_000;
const MESSAGES_AT_MOST: usize = 600_000;
const SHORT_QUEUE: usize = 256;
/// Past either of these, payloads are read from the table when their turn comes.
const PAYLOAD_BYTES: usize = 8 << 20;
pub const ENDPOINT_PAYLOAD_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Default)]
struct Count {
    messages: usize,
    bytes: usize,
}

#[derive(Default)]
pub struct Load {
    total: Count,
    endpoints: HashMap<Incarnation, Count>,
}

impl Load {
    pub fn has_room_for_message(&self, endpoint: Incarnation) -> bool {
        self.total.messages < MESSAGES
            || (self.total.messages < MESSAGES_AT_MOST && self.of(endpoint).messages < SHORT_QUEUE)
    }

    pub fn has_room_for_payload(&self, endpoint: Incarnation) -> bool {
        self.total.bytes < PAYLOAD_BYTES && self.of(endpoint).bytes < ENDPOINT_PAYLOAD_BYTES
    }

    pub fn add(&mut self, endpoint: Incarnation, bytes: u32) {
        for count in [&mut self.total, self.endpoints.entry(endpoint).or_default()] {
            count.messages += 1;
            count.bytes += bytes as usize;
        }
    }

    pub fn remove(&mut self, endpoint: Incarnation, bytes: u32) {
        let Entry::Occupied(mut own) = self.endpoints.entry(endpoint) else { return };
        for count in [&mut self.total, own.get_mut()] {
            count.messages -= 1;
            count.bytes -= bytes as usize;
        }
        if own.get().messages == 0 {
            own.remove();
        }
    }

    fn of(&self, endpoint: Incarnation) -> Count {
        self.endpoints.get(&endpoint).copied().unwrap_or_default()
    }
}
