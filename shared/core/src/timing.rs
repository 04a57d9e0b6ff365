//! The time limits that the protocols between processes rest on.

use std::time::Duration;

use hookspan_model::delivery::RetryPolicy;
use hookspan_model::retention::Retention;
use hookspan_model::time::{DAY, HOUR, SECOND};

use crate::ports::Capabilities;
use crate::settings::Settings;

/// The longest that one call to the table takes, its retries included.
pub const TABLE_CALL: Duration = Duration::from_secs(3);

/// The most that two functions' clocks differ by.
pub const CLOCK_SKEW: Duration = Duration::from_secs(1);

/// DynamoDB deletes what has expired whether or not the sweep runs. What is owed outlives so long a stop.
const LONGEST_STOP: Duration = Duration::from_hours(30 * 24);

#[derive(Clone, Copy)]
pub(crate) struct Timing {
    /// How long a project is used without reading it again.
    pub lease: Duration,
    /// The same for an event type or a very busy project. Hundreds of functions read that one item, and the
    /// table serves 3,000 reads of it a second. A first attempt uses any project for this long.
    pub long_lease: Duration,
    /// An event's write starts within this of its id's time, or not at all.
    pub write_deadline: Duration,
    /// After this, an event that is not in the table never will be.
    pub settled_after: Duration,
    /// How long a message may be overdue before the sweep sends another.
    pub repair_after: Duration,
    /// How often the repair scan reads an active project's log.
    pub scan_every: Duration,
    /// The longest that an attempt takes, with the writes on both sides of it.
    pub claim: Duration,
}

impl Timing {
    pub fn new(settings: &Settings, capabilities: Capabilities) -> Self {
        let shared = Self {
            lease: Duration::from_millis(200),
            long_lease: Duration::from_millis(900),
            write_deadline: 3 * SECOND,
            settled_after: 3 * SECOND + TABLE_CALL + CLOCK_SKEW * 2,
            repair_after: settings.repair_after,
            scan_every: settings.repair_after,
            claim: settings.delivery_timeout + TABLE_CALL * 2 + CLOCK_SKEW,
        };
        if !capabilities.sole_writer {
            return shared;
        }
        Self {
            lease: 60 * SECOND,
            long_lease: 60 * SECOND,
            write_deadline: DAY,
            settled_after: Duration::ZERO,
            scan_every: settings.repair_after.min(10 * SECOND),
            ..shared
        }
    }

    pub fn retry_policy(&self, settings: &Settings, capabilities: Capabilities) -> RetryPolicy {
        let (schedule, sweep_lead) = (settings.retry_schedule.clone(), capabilities.sweep_gap);
        RetryPolicy { schedule, repair_after: self.repair_after, sweep_lead, claim: self.claim }
    }

    pub fn retention(&self, period: Duration, capabilities: Capabilities) -> Retention {
        if capabilities.purges_on_request {
            // Purging waits for the sweep, so the margin need only cover what is not due yet.
            let margin = (self.repair_after * 3).max(self.claim);
            return Retention { period, margin, first_keep: margin, renewal: margin, least_keep: margin };
        }
        let (margin, first_keep) = (LONGEST_STOP + 12 * HOUR, LONGEST_STOP + DAY);
        Retention { period, margin, first_keep, renewal: 4 * DAY, least_keep: 2 * DAY }
    }
}
