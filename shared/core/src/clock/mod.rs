//! The engine's time. Ids, cursors and due times all rest on it never going back, which no wall clock promises.
//!
//! One machine keeps it with a `SteadyClock`. Functions cannot agree on such a clock, so each checks its own
//! against AWS's with a `CorrectedClock`.

mod corrected;
mod steady;

use std::sync::Arc;

use jiff::Timestamp;

pub use corrected::CorrectedClock;
pub(crate) use steady::{Mark, SteadyClock};

use crate::ports::Clock;
use crate::time::Time;

/// Gives the engine's time, and translates between that and the wall clock's, which callers see.
#[derive(Clone)]
pub(crate) enum Timebase {
    /// The two are the same.
    Wall(Arc<dyn Clock>),
    Steady(Arc<SteadyClock>),
}

impl Clock for Timebase {
    fn now(&self) -> Time {
        match self {
            Self::Wall(clock) => clock.now(),
            Self::Steady(clock) => clock.now(),
        }
    }
}

impl Timebase {
    /// What the wall clock showed, or will show, at a time of the engine's.
    pub fn to_wall(&self, time: Time) -> Time {
        match self {
            Self::Wall(_) => time,
            Self::Steady(clock) => clock.to_wall(time),
        }
    }

    /// The engine's time when the wall clock last showed this, or will show it.
    pub fn of_wall(&self, wall: impl Into<Time>) -> Time {
        match self {
            Self::Wall(_) => wall.into(),
            Self::Steady(clock) => clock.of_wall(wall.into()),
        }
    }

    pub fn show(&self, time: Time) -> Timestamp {
        self.to_wall(time).into()
    }
}
