//! Time and chance. They are ports so that the simulator can replay a run from its seed.

use std::time::{SystemTime, UNIX_EPOCH};

use rand::Rng;

use hookspan_model::time::{Time, millis};

/// The wall clock. Waiting is done with `tokio::time`.
pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
}

/// Secrets are made from this, so outside tests it must be cryptographically strong.
pub trait Random: Send + Sync {
    fn fill(&self, bytes: &mut [u8]);
}

/// The real clock and real randomness.
pub struct System;

impl Clock for System {
    fn now(&self) -> Time {
        Time(millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default()))
    }
}

impl Random for System {
    fn fill(&self, bytes: &mut [u8]) {
        rand::rng().fill_bytes(bytes);
    }
}
