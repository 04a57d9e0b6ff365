//! Keeps the queue from starting turns faster than this machine ends them.
//!
//! When the processor is the limit, more open turns only add sockets, memory and waiting. Turns that are
//! still open after a moment are taken to be waiting for a receiver, which costs no processor, and stop counting.

use std::collections::BTreeSet;
use std::time::Duration;

use tokio::time::Instant;

pub const YOUTH: Duration = Duration::from_millis(20);
/// Even if every receiver is slow, this starts 4,800 turns a second for each core.
const A_CORE: usize = 96;

/// When a turn began, and a number that tells it from others of that instant.
pub type Start = (Instant, u64);

pub struct Young {
    pub most: usize,
    open: BTreeSet<Start>,
    started: u64,
}

impl Young {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self { most: A_CORE * cores, open: BTreeSet::new(), started: 0 }
    }

    /// If there is no room for a turn now, the time by which there will be.
    pub fn full_until(&mut self, now: Instant) -> Option<Instant> {
        while self.open.len() >= self.most {
            let grown = self.open.first()?.0 + YOUTH;
            if grown > now {
                return Some(grown);
            }
            self.open.pop_first();
        }
        None
    }

    pub fn start(&mut self, now: Instant) -> Start {
        self.started += 1;
        self.open.insert((now, self.started));
        (now, self.started)
    }

    pub fn end(&mut self, start: Start) {
        self.open.remove(&start);
    }
}
