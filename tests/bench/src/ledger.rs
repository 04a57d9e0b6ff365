//! What was published and what arrived. Every payload holds its number here.

use std::time::{Duration, Instant};

use anyhow::ensure;
use parking_lot::Mutex;
use tokio::sync::Semaphore;

pub struct Ledger {
    /// How many endpoints each event goes to; at most 16.
    pub fan_out: usize,
    /// One permit for each delivery that may still be put on its way.
    pub room: Semaphore,
    pub book: Mutex<Book>,
}

#[derive(Default)]
pub struct Book {
    events: Vec<Event>,
    /// From publish to first arrival, one for each delivery.
    pub latencies: Vec<Duration>,
    pub last_arrival: Option<Instant>,
    succeeded: usize,
    repeated: usize,
    /// What the first request that did not verify had wrong.
    pub invalid: Option<String>,
    pub open: usize,
    pub most_open: usize,
}

/// The masks have a bit for each endpoint.
struct Event {
    published: Instant,
    arrived: u16,
    succeeded: u16,
}

impl Ledger {
    pub fn new(fan_out: usize, most_owed: usize) -> Self {
        Self { fan_out, room: Semaphore::new(most_owed), book: Mutex::default() }
    }

    /// Gives the first of the new events' numbers.
    pub fn publish(&self, count: usize) -> usize {
        let (mut book, published) = (self.book.lock(), Instant::now());
        book.events.extend((0..count).map(|_| Event { published, arrived: 0, succeeded: 0 }));
        book.events.len() - count
    }

    /// Says whether to accept the delivery. If it is `unlucky`, its first attempt is refused.
    pub fn arrive(&self, number: usize, endpoint: u8, unlucky: bool) -> Option<bool> {
        let (book, now, bit) = (&mut *self.book.lock(), Instant::now(), 1u16.checked_shl(endpoint.into())?);
        let event = book.events.get_mut(number)?;
        let first = event.arrived & bit == 0;
        if first {
            event.arrived |= bit;
            book.latencies.push(now - event.published);
            book.last_arrival = Some(now);
            self.room.add_permits(1);
        }
        if first && unlucky {
            return Some(false);
        }
        *if event.succeeded & bit == 0 { &mut book.succeeded } else { &mut book.repeated } += 1;
        event.succeeded |= bit;
        Some(true)
    }

    pub fn owed(&self) -> usize {
        let book = self.book.lock();
        book.events.len() * self.fan_out - book.succeeded
    }

    /// Waits until nothing is owed or the time is up, and says which.
    pub async fn drains_within(&self, patience: Duration) -> bool {
        let deadline = Instant::now() + patience;
        while self.owed() > 0 && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        self.owed() == 0
    }

    /// Takes the latencies so far, once every delivery has arrived verified and just once.
    pub async fn settle(&self) -> anyhow::Result<Vec<Duration>> {
        let drained = self.drains_within(Duration::from_secs(90)).await;
        let (owed, mut book) = (self.owed(), self.book.lock());
        ensure!(
            book.invalid.is_none(),
            "a delivery was invalid: {}",
            book.invalid.take().unwrap_or_default()
        );
        ensure!(drained, "{owed} deliveries did not arrive");
        ensure!(book.repeated == 0, "{} deliveries arrived twice", book.repeated);
        Ok(std::mem::take(&mut book.latencies))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_delivery_counts_once_it_is_accepted_and_a_repeat_spoils_the_run() {
        let ledger = Ledger::new(2, 0);
        assert_eq!((ledger.publish(1), ledger.arrive(1, 0, false)), (0, None));
        assert_eq!((ledger.arrive(0, 0, false), ledger.arrive(0, 1, true)), (Some(true), Some(false)));
        assert_eq!(ledger.owed(), 1);
        assert_eq!(ledger.arrive(0, 1, true), Some(true));
        assert_eq!(ledger.settle().await.unwrap().len(), 2);
        ledger.arrive(0, 0, false);
        assert_eq!(ledger.settle().await.unwrap_err().to_string(), "1 deliveries arrived twice");
    }
}
