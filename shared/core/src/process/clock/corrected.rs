//! A wall clock that is put right by the `Date` of AWS's replies, so that one function with a wrong clock
//! cannot give out ids or move cursors that the others would pass over.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use crate::ports::Clock;
use crate::timing::CLOCK_SKEW;
use hookspan_model::time::{SECOND, Time};

pub struct CorrectedClock<C> {
    pub own: C,
    /// Milliseconds to add.
    correction: AtomicI64,
}

impl<C: Clock> CorrectedClock<C> {
    pub fn new(own: C) -> Self {
        Self { own, correction: AtomicI64::new(0) }
    }

    /// Takes the `date`, in whole seconds, of a reply that has just come to a request sent at `sent` by the
    /// clock's own time. A clock that may be right is left alone, since it is more exact than the date.
    pub fn check(&self, sent: Time, date: Time) {
        let own = self.own.now();
        let possible = date - CLOCK_SKEW..=date + SECOND + own.since(sent) + CLOCK_SKEW;
        if possible.contains(&self.now()) {
            return;
        }
        let best_guess = if possible.contains(&own) { own } else { date + SECOND / 2 };
        let correction = best_guess.0.cast_signed() - own.0.cast_signed();
        self.correction.store(correction, Relaxed);
        tracing::warn!(
            correction_ms = correction,
            "this function's clock differs from AWS's, which it now follows"
        );
    }
}

impl<C: Clock> Clock for CorrectedClock<C> {
    fn now(&self) -> Time {
        Time(self.own.now().0.saturating_add_signed(self.correction.load(Relaxed)))
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;

    use super::*;

    impl Clock for Mutex<Time> {
        fn now(&self) -> Time {
            *self.lock()
        }
    }

    #[test]
    fn only_a_clock_that_cannot_be_right_is_corrected() {
        let clock = CorrectedClock::new(Mutex::new(Time(0)));
        for (own, took, date, corrected) in [
            (100_900, 10, 100_000, 100_900),
            (104_000, 3000, 100_000, 104_000),
            (220_900, 10, 100_000, 100_500),
            (221_000, 10, 101_000, 100_600),
            (102_300, 10, 102_000, 102_300),
            (3_000, 10, 103_000, 103_500),
        ] {
            *clock.own.lock() = Time(own);
            clock.check(Time(own - took), Time(date));
            assert_eq!(clock.now(), Time(corrected), "at {own}");
        }
    }
}
