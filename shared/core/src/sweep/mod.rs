//! The sweep: does whatever the due index says is due. It is what makes the table, not the queues, the truth.

mod pass;

use std::collections::BTreeSet;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::Result;
use hookspan_model::limits::MAX_DELAY;
use hookspan_model::time::{MINUTE, Time};
use hookspan_model::words::Health;
use parking_lot::Mutex;
use serde::Deserialize;

use self::pass::Reach;
use crate::ports::{Index, Queue};
use crate::process::{Counter, Process};
use crate::repos::deliveries::Deliveries;
use crate::repos::projects::Projects;
use crate::store::item_keys::{self, Due};
use crate::store::{Store, range};
use crate::tasks::Runner;

/// With something due for this long, the sweep of some share is not keeping up.
const BEHIND: Duration = Duration::from_mins(5);

/// One of several sweeps that run side by side, each on its own partitions of the due index.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default)]
pub struct Share {
    /// From 0.
    pub share: usize,
    pub of: NonZeroUsize,
}

impl Default for Share {
    /// All of it.
    fn default() -> Self {
        Self { share: 0, of: NonZeroUsize::MIN }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Swept {
    pub handled: usize,
    /// Everything that was due was done.
    pub finished: bool,
}

pub struct Sweep {
    pub(crate) store: Store,
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) process: Process,
    pub(crate) projects: Arc<Projects>,
    pub(crate) deliveries: Arc<Deliveries>,
    pub(crate) runner: Arc<Runner>,
    /// Messages that were sent before this are known to be gone.
    pub(crate) lost_before: Time,
    /// The last step forward of the wall clock that scheduled deliveries have been checked against.
    pub(crate) checked_step: Mutex<Option<Time>>,
}

impl Sweep {
    /// Returns as soon as nothing is due, or soon after the deadline.
    pub async fn run(&self, share: Share, deadline: Time) -> Result<Swept> {
        if share.share > 0 {
            return self.pass(share, Reach::Due, deadline).await;
        }
        self.runner.start_what_is_needed().await;
        // A wait for a `deliver_at` that was worked out while the wall clock was behind ends too late.
        let step = self.process.clock.caught_up_at();
        let reach = if step > *self.checked_step.lock() { Reach::Everything } else { Reach::Due };
        let swept = self.pass(share, reach, deadline).await?;
        if swept.finished {
            *self.checked_step.lock() = step;
        }
        // The first share speaks for all, so that the alarm rings if any one falls behind.
        let all_keep_up = share.of.get() == 1 || self.lag().await? < BEHIND;
        self.process.metrics.add(Counter::Sweeps, (swept.finished && all_keep_up).into());
        Ok(swept)
    }

    /// For a process whose queues began empty: all that was in the last one's is queued again now.
    pub async fn recover(&self) -> Result<()> {
        let policy = &self.deliveries.policy;
        let latest = self.lost_before + MAX_DELAY + policy.repair_after + policy.claim + MINUTE;
        self.pass(Share::default(), Reach::Lost(latest), Time::END).await.map(drop)
    }

    /// How long the item that has been due for longest has waited.
    pub async fn lag(&self) -> Result<Duration> {
        let swept_until = self.swept_until().await?;
        Ok(self.process.now().since(swept_until))
    }

    /// All that was due before this time has been done. What an owed delivery needs expires only after that
    /// delivery is due, so a table may delete what expired before this time, however long it was stopped.
    pub async fn swept_until(&self) -> Result<Time> {
        let now = self.process.now();
        let oldest = |partition: String| async move {
            let first = self.store.entries(Index::Due, range(partition).first_page(1)).try_next().await?;
            Ok(first.map_or(Time::END, |entry| item_keys::due_time(&entry.sort)))
        };
        let partitions =
            item_keys::due_partitions(Due::Deliveries).chain(item_keys::due_partitions(Due::Tasks));
        Ok(self.store.try_each(partitions.map(oldest)).await?.into_iter().fold(now, Time::min))
    }

    /// For an alarm. It counts among the first thousand failing endpoints.
    pub async fn failing_projects(&self) -> Result<usize> {
        let failing = self.projects.listed_endpoints(Some(Health::Failing), None).take(1000);
        Ok(failing.map_ok(|entry| entry.key.partition).try_collect::<BTreeSet<_>>().await?.len())
    }
}
