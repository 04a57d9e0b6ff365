//! The sweep: does whatever the due index says is due. It is what makes the table, not the queues, the truth.

mod audit;
mod chore;
mod overdue;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::future::join;
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use tokio::sync::Semaphore;

pub(crate) use audit::Watch;
pub(crate) use chore::{Chore, Step};

use self::chore::Call;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::metrics::Counter;
use crate::ports::{Index, IndexEntry, Key, MAX_DELAY};
use crate::secret::Scrub;
use crate::store::{keys, range};
use crate::time::{MINUTE, Time};

/// With more messages than this waiting, one that is overdue may only be late.
const BACKLOG: u64 = 500;

/// How many of one project's items a partition takes in the first round. Each round doubles it, so no
/// project waits for another's backlog, and the index is still read only a few times.
const FIRST_SHARE: usize = 50;

const CHUNK: usize = 25;

/// How many chunks are in hand at once, in each lane.
const CHUNKS: usize = 4;

/// With something due for this long, the sweep of some share is not keeping up.
const STALLED: Duration = Duration::from_secs(300);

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
    /// Counted only for functions, whose alarms need it, and only with the first share.
    pub failing_projects: Option<usize>,
}

struct Pass {
    share: Share,
    /// Everything due by this time is looked at.
    due_by: Time,
    deadline: Time,
    backlogged: bool,
    handled: AtomicUsize,
    unfinished: AtomicBool,
}

impl Engine {
    /// Returns as soon as nothing is due, or soon after the deadline.
    pub async fn sweep(&self, share: Share, deadline: Time) -> Result<Swept> {
        if share.share > 0 {
            return self.pass(share, self.now(), deadline).await;
        }
        self.tolerate("check where secrets are stored", self.follow_secret_storage().await);
        self.tolerate("check for plain credentials", Scrub::start(self).await);
        self.tolerate("check the retention", self.follow_retention().await);
        let mut swept = self.pass(share, self.now(), deadline).await?;
        // The first share speaks for all, so that the alarm rings if any one stalls.
        let all_keep_up = share.of.get() == 1 || self.sweep_lag().await? < STALLED;
        self.metrics.add(Counter::Sweeps, (swept.finished && all_keep_up).into());
        if !self.timing.one_process {
            swept.failing_projects = self.tolerate("count failing projects", self.failing_projects().await);
        }
        Ok(swept)
    }

    /// For one process at its start: its queues are empty, so all that was in them is queued again now.
    pub async fn recover(&self) -> Result<()> {
        let latest = self.started + MAX_DELAY + self.settings.repair_after + self.timing.claim + MINUTE;
        self.pass(Share::default(), latest, Time::END).await.map(drop)
    }

    /// How long the item that has been due for longest has waited.
    pub(crate) async fn sweep_lag(&self) -> Result<Duration> {
        let swept_until = self.swept_until().await?;
        Ok(self.now().since(swept_until))
    }

    /// All that was due before this time has been done. What an owed delivery needs expires only after that
    /// delivery is due, so a table may delete what expired before this time, however long it was stopped.
    pub async fn swept_until(&self) -> Result<Time> {
        let now = self.now();
        let oldest = |partition: String| async move {
            let first = self.store.entries(Index::Due, range(partition).first_page(1)).try_next().await?;
            Ok(first.map_or(Time::END, |entry| keys::due_time(&entry.sort)))
        };
        let oldest =
            self.try_each(keys::due_partitions(true).chain(keys::due_partitions(false)).map(oldest)).await?;
        Ok(oldest.into_iter().fold(now, Time::min))
    }

    async fn pass(&self, share: Share, due_by: Time, deadline: Time) -> Result<Swept> {
        let waiting = self.tolerate("read the queues' depth", self.ports.queue.waiting().await);
        let backlogged = waiting.is_some_and(|waiting| waiting > BACKLOG);
        let pass = Pass { share, due_by, deadline, backlogged, handled: 0.into(), unfinished: false.into() };
        let (chores, deliveries) = join(self.lane(false, &pass), self.lane(true, &pass)).await;
        chores.and(deliveries)?;
        Ok(Swept {
            handled: pass.handled.into_inner(),
            finished: !pass.unfinished.into_inner(),
            failing_projects: None,
        })
    }

    async fn lane(&self, deliveries: bool, pass: &Pass) -> Result<()> {
        let chunks = Semaphore::new(CHUNKS);
        let own = keys::due_partitions(deliveries).skip(pass.share.share).step_by(pass.share.of.get());
        self.try_each(own.map(|partition| self.partition(partition, &chunks, pass))).await.map(drop)
    }

    async fn partition(&self, partition: String, chunks: &Semaphore, pass: &Pass) -> Result<()> {
        let due = range(partition).between(keys::FIRST, format!("{}{}", keys::time(pass.due_by), keys::LAST));
        // For each project, the last entry that was taken: what failed or lags is not taken twice.
        let mut reached = BTreeMap::<String, String>::new();
        for share in (0..usize::BITS - 8).map(|round| FIRST_SHARE << round) {
            let (mut taken, mut passed_over) = (BTreeMap::<String, usize>::new(), false);
            let mut take = |entry: &IndexEntry| {
                let project = keys::tenant(&entry.key);
                if reached.get(project).is_some_and(|last| entry.sort <= *last) {
                    return false;
                }
                let taken = taken.entry(project.to_owned()).or_default();
                passed_over |= *taken == share;
                *taken < share && {
                    *taken += 1;
                    reached.insert(project.to_owned(), entry.sort.clone());
                    true
                }
            };
            let mut entries = self.store.entries(Index::Due, due.clone()).fuse();
            let (mut chunk, mut ended) = (Vec::new(), false);
            while !ended {
                let entry = entries.try_next().await?;
                ended = entry.is_none();
                chunk.extend(entry.filter(&mut take).map(|entry| entry.key));
                if chunk.len() == CHUNK || (ended && !chunk.is_empty()) {
                    let _turn = chunks.acquire().await;
                    if self.now() >= pass.deadline {
                        pass.unfinished.store(true, Relaxed);
                        return Ok(());
                    }
                    Box::pin(self.handle(std::mem::take(&mut chunk), pass)).await;
                }
            }
            if !passed_over {
                break;
            }
        }
        Ok(())
    }

    /// An item that fails stays due, and holds up no other.
    async fn handle(&self, due: Vec<Key>, pass: &Pass) {
        pass.handled.fetch_add(due.len(), Relaxed);
        let failed = |error: &Error| {
            pass.unfinished.store(true, Relaxed);
            self.metrics.add(Counter::Faults, (error.code == Code::Internal).into());
            self.report("do what is due", error);
        };
        let one = |key: Key| async move {
            if keys::kind(&key) == "log" {
                return self.look_at_delivery(key, pass).await;
            }
            if let Some(item) = self.store.table.get(&key).await? {
                // Of the chores, only the audit has to run before its time after a restart.
                let due_by = if keys::kind(&key) == "watch" { pass.due_by } else { self.now() };
                self.run_chore(&item, Call { due_by, deadline: pass.deadline, hops: None }).await?;
            }
            Ok(None)
        };
        let results = self.each(due.into_iter().map(one)).await;
        let edits =
            results.into_iter().filter(|result| result.as_ref().inspect_err(|error| failed(error)).is_ok());
        let edits: Vec<_> = edits.collect();
        if let Err(error) = self.follow_up(edits).await {
            failed(&error);
        }
    }
}
