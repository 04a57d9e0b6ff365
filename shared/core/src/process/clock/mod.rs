//! The engine's time. Ids, cursors and due times all rest on it never going back, which no wall clock promises.
//!
//! One machine keeps it with a `SteadyClock`. Functions cannot agree on such a clock, so each checks its own
//! against AWS's with a `CorrectedClock`.

mod corrected;
mod steady;

use std::ops::Range;
use std::sync::Arc;

use hookspan_model::time::Time;

pub use corrected::CorrectedClock;
pub(crate) use steady::{Mark, SteadyClock};

use crate::ports::Clock;

/// Gives the engine's time, and translates between that and the wall clock's, which callers see.
#[derive(Clone)]
pub(crate) enum Timebase {
    /// The two are the same.
    Wall(Arc<dyn Clock>),
    Steady(Arc<SteadyClock>),
}

impl Timebase {
    pub fn now(&self) -> Time {
        match self {
            Self::Wall(clock) => clock.now(),
            Self::Steady(clock) => clock.now(),
        }
    }

    /// What the wall clock showed, or will show, at a time of the engine's.
    pub fn to_wall(&self, time: Time) -> Time {
        match self {
            Self::Wall(_) => time,
            Self::Steady(clock) => clock.to_wall(time),
        }
    }

    /// A stretch of the engine's time that holds every moment at which the wall clock is within `wall`.
    pub fn covering(&self, wall: Range<Time>) -> Range<Time> {
        match self {
            Self::Wall(_) => wall,
            Self::Steady(clock) => clock.covering(wall),
        }
    }

    /// The last time at which the wall clock made up some of what it was behind the engine's time.
    pub fn caught_up_at(&self) -> Option<Time> {
        match self {
            Self::Wall(_) => None,
            Self::Steady(clock) => clock.caught_up_at(),
        }
    }
}
