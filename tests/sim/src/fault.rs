//! What can go wrong, and how often it does in one run.

use std::collections::BTreeMap;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    /// The process ends before, during or after a call.
    Crash,
    /// A crash that also takes writes which were not synced.
    PowerCut,
    /// A call is refused and has no effect.
    Throttle,
    /// A call has its effect and reports a timeout.
    LostReply,
    /// The SDK sends a write again although the first try had landed.
    Resend,
    /// A call takes up to its whole time limit.
    Slow,
    /// Only some entries of a batch are sent.
    PartialBatch,
    /// A message is stored twice, or comes back after it was deleted.
    Duplicate,
    Reorder,
    /// Both work queues are emptied.
    Purge,
    /// Lambda receives a batch and has no concurrency to run it.
    NotInvoked,
    MissedSweep,
    /// The table refuses everything for a while.
    Outage,
    /// The machine has no socket for a request.
    NoSocket,
    /// A new version of a secret is not readable yet.
    SecretLag,
    /// A partition is over its write units.
    HotPartition,
    /// Nothing runs for hours or months.
    Stop,
    /// A clock is set forward or back.
    ClockStep,
    /// The table is put back as it was at an earlier time.
    Restore,
}

impl Fault {
    /// Whether a receiver may get a delivery twice because of it. In an outage, an outcome cannot be written.
    pub fn may_repeat(self) -> bool {
        matches!(
            self,
            Self::Crash | Self::PowerCut | Self::Duplicate | Self::Outage | Self::Stop | Self::Restore
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Faults {
    rates: BTreeMap<Fault, f64>,
    /// After this they stop, so that the run can come to rest.
    pub last_for: Duration,
}

/// Each fault's highest rate, and whether `serve` can meet it. Purges and outages are drawn every ten
/// seconds, power cuts for each crash, and the others for each call or message.
const HIGHEST: [(Fault, f64, bool); 14] = [
    (Fault::Crash, 0.02, true),
    (Fault::PowerCut, 1.0, true),
    (Fault::Throttle, 0.08, true),
    (Fault::LostReply, 0.05, true),
    (Fault::Resend, 0.05, false),
    (Fault::Slow, 0.08, true),
    (Fault::PartialBatch, 0.3, false),
    (Fault::Duplicate, 0.2, false),
    (Fault::Reorder, 0.5, false),
    (Fault::Purge, 0.4, false),
    (Fault::NotInvoked, 0.1, false),
    (Fault::MissedSweep, 0.5, false),
    (Fault::Outage, 0.05, true),
    (Fault::NoSocket, 0.1, true),
];

impl Faults {
    /// A few kinds in a run find more than all kinds in every run, where one hides another.
    pub fn draw(chance: &mut fastrand::Rng, one_process: bool, last_for: Duration) -> Self {
        let share = [0.0, 0.15, 0.3, 0.5, 0.9][chance.usize(..5)];
        let mut rates = BTreeMap::new();
        for (fault, highest, on_serve) in HIGHEST {
            if (on_serve || !one_process) && chance.f64() < share {
                // One process makes every call, so it would never get anything done.
                let scale = if one_process && fault == Fault::Crash { 0.1 } else { 1.0 };
                rates.insert(fault, highest * scale * [0.1, 0.4, 1.0][chance.usize(..3)]);
            }
        }
        Self { rates, last_for }
    }

    #[cfg(test)]
    pub fn only(rates: &[(Fault, f64)], last_for: Duration) -> Self {
        Self { rates: rates.iter().copied().collect(), last_for }
    }

    pub fn rate(&self, fault: Fault) -> f64 {
        self.rates.get(&fault).copied().unwrap_or(0.0)
    }

    pub fn is_empty(&self) -> bool {
        self.rates.is_empty()
    }
}
