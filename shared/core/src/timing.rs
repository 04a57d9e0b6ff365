//! The bounds that the protocols between processes rest on.

use std::time::Duration;

use crate::settings::{Hosting, Settings};
use crate::time::{DAY, HOUR, SECOND};

/// The longest that one call to the table takes, its retries included.
pub const TABLE_CALL: Duration = Duration::from_secs(3);

/// The most that two functions' clocks differ by.
pub const CLOCK_SKEW: Duration = Duration::from_secs(1);

/// DynamoDB deletes what has expired whether or not the sweep runs. What is owed outlives so long a stop.
const LONGEST_STOP: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub one_process: bool,
    /// How long a project is used without reading it again.
    pub lease: Duration,
    /// The same for an event type or a very busy project. Hundreds of functions read that one item, and the
    /// table serves 3,000 reads of it a second. A first attempt uses any project for this long.
    pub long_lease: Duration,
    /// An event's write starts within this of its id's time, or not at all.
    pub write_deadline: Duration,
    /// After this, an event that is not in the table never will be.
    pub settled_after: Duration,
    /// A first attempt that starts within this of its event needs no claim: it is over before any repair.
    pub unclaimed_for: Duration,
    pub claim: Duration,
    /// How often an active project's log is audited.
    pub audit_every: Duration,
    /// How early the sweep queues what waits in the table, so that it is on time.
    pub sweep_lead: Duration,
    /// An event is stored for this long past the time at which the sweep must look at a delivery of it.
    pub keep_margin: Duration,
    /// A new event is stored for at least this long. Deliveries that end within the excess over
    /// `keep_margin` never have to extend it.
    pub first_keep: Duration,
    /// How much more than `keep_margin` an extension gives, so that extensions are rare.
    pub renewal: Duration,
    /// However short the retention, nothing is deleted sooner: a message for it may still be on its way.
    pub least_keep: Duration,
    /// How many calls to the table one use case has open.
    pub concurrency: usize,
}

impl Timing {
    pub fn new(settings: &Settings, hosting: Hosting) -> Self {
        let claim = settings.delivery_timeout + TABLE_CALL * 2 + CLOCK_SKEW;
        let functions = Self {
            one_process: false,
            lease: Duration::from_millis(200),
            long_lease: Duration::from_millis(900),
            write_deadline: 3 * SECOND,
            settled_after: 3 * SECOND + TABLE_CALL + CLOCK_SKEW * 2,
            unclaimed_for: settings.repair_after.saturating_sub(claim),
            claim,
            audit_every: settings.repair_after,
            sweep_lead: 90 * SECOND,
            keep_margin: LONGEST_STOP + 12 * HOUR,
            first_keep: LONGEST_STOP + DAY,
            renewal: 4 * DAY,
            least_keep: 2 * DAY,
            concurrency: 25,
        };
        let margin = (settings.repair_after * 3).max(claim);
        match hosting {
            Hosting::Functions(_) => functions,
            // One process knows its own changes and writes, and purges only behind its own sweep.
            Hosting::OneProcess => Self {
                one_process: true,
                lease: 60 * SECOND,
                long_lease: 60 * SECOND,
                write_deadline: DAY,
                settled_after: Duration::ZERO,
                audit_every: settings.repair_after.min(10 * SECOND),
                sweep_lead: 3 * SECOND,
                keep_margin: margin,
                first_keep: margin,
                renewal: margin,
                least_keep: margin,
                concurrency: 100,
                ..functions
            },
        }
    }
}
