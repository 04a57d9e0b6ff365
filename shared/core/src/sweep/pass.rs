//! One pass over the due index, in which no project waits for another's backlog.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use futures::future::join;
use futures::{StreamExt, TryStreamExt};
use hookspan_model::delivery::{Applied, Change, Overdue};
use hookspan_model::time::Time;
use hookspan_model::words::EndpointState;
use hookspan_model::{Error, ErrorKind, Result};
use tokio::sync::Semaphore;

use super::{Share, Sweep, Swept};
use crate::ports::{Index, IndexEntry, ItemKey};
use crate::process::Counter;
use crate::repos::deliveries::Edited;
use crate::store::item_keys::{self, Due};
use crate::store::range;
use crate::tasks::Trigger;

/// With more messages than this waiting, one that is overdue may only be late.
const LONG_QUEUE: u64 = 500;

/// How many of one project's items a partition takes in the first round. Each round doubles it, so the
/// index is read only a few times.
const FIRST_QUOTA: usize = 50;

/// Items are handled so many at a time, and so many such chunks of deliveries, and of tasks, are in hand.
const CHUNK: usize = 25;
const CHUNKS: usize = 4;

/// How far into the due index a pass looks.
#[derive(Clone, Copy)]
pub(super) enum Reach {
    Due,
    /// Up to this time, for what was in queues that are lost.
    Lost(Time),
    Everything,
}

struct Pass<'a> {
    sweep: &'a Sweep,
    share: Share,
    until: Time,
    trigger: Trigger,
    deadline: Time,
    backlogged: bool,
    handled: AtomicUsize,
    unfinished: AtomicBool,
}

impl Sweep {
    pub(super) async fn pass(&self, share: Share, reach: Reach, deadline: Time) -> Result<Swept> {
        let waiting = self.process.tolerate("read the queues' depth", self.queue.waiting().await);
        let backlogged = waiting.is_some_and(|waiting| waiting > LONG_QUEUE);
        // The time is read after that call, whose reply puts a function's clock right.
        let (until, trigger) = match reach {
            Reach::Due => (self.process.now(), Trigger::Sweep),
            Reach::Lost(until) => (until, Trigger::Recovery),
            Reach::Everything => (Time::END, Trigger::Sweep),
        };
        let (handled, unfinished) = Default::default();
        let pass = Pass { sweep: self, share, until, trigger, deadline, backlogged, handled, unfinished };
        let (tasks, deliveries) = join(pass.partitions(Due::Tasks), pass.partitions(Due::Deliveries)).await;
        tasks.and(deliveries)?;
        Ok(Swept { handled: pass.handled.into_inner(), finished: !pass.unfinished.into_inner() })
    }
}

impl Pass<'_> {
    async fn partitions(&self, what: Due) -> Result<()> {
        let chunks = Semaphore::new(CHUNKS);
        let own = item_keys::due_partitions(what).skip(self.share.share).step_by(self.share.of.get());
        self.sweep
            .store
            .try_each(own.map(|partition| self.partition(what, partition, &chunks)))
            .await
            .map(drop)
    }

    async fn partition(&self, what: Due, partition: String, chunks: &Semaphore) -> Result<()> {
        let due = range(partition).between(item_keys::FIRST, item_keys::time(self.until) + item_keys::LAST);
        // For each project, the last entry that was taken, so that what failed or lags is not taken twice.
        let mut reached = BTreeMap::<String, String>::new();
        for quota in (0..usize::BITS - 8).map(|round| FIRST_QUOTA << round) {
            let (mut taken, mut passed_over) = (BTreeMap::<String, usize>::new(), false);
            let mut take = |entry: &IndexEntry| {
                let project = item_keys::project_in(&entry.key);
                if reached.get(project).is_some_and(|last| entry.sort <= *last) {
                    return false;
                }
                let taken = taken.entry(project.to_owned()).or_default();
                if *taken == quota {
                    passed_over = true;
                    return false;
                }
                *taken += 1;
                reached.insert(project.to_owned(), entry.sort.clone());
                true
            };
            let mut entries = self.sweep.store.entries(Index::Due, due.clone()).fuse();
            let (mut chunk, mut ended) = (Vec::new(), false);
            while !ended {
                let entry = entries.try_next().await?;
                ended = entry.is_none();
                chunk.extend(entry.filter(&mut take).map(|entry| entry.key));
                if chunk.len() == CHUNK || (ended && !chunk.is_empty()) {
                    let _permit = chunks.acquire().await;
                    if self.sweep.process.now() >= self.deadline {
                        self.unfinished.store(true, Relaxed);
                        return Ok(());
                    }
                    Box::pin(self.handle(what, std::mem::take(&mut chunk))).await;
                }
            }
            if !passed_over {
                break;
            }
        }
        Ok(())
    }

    /// An item that fails stays due, and holds up no other.
    async fn handle(&self, what: Due, keys: Vec<ItemKey>) {
        let Sweep { store, runner, deliveries, .. } = self.sweep;
        self.handled.fetch_add(keys.len(), Relaxed);
        if let Due::Tasks = what {
            let ran = store.each(keys.iter().map(|key| runner.run(key, self.trigger, self.deadline))).await;
            return ran.iter().filter_map(|ran| ran.as_ref().err()).for_each(|error| self.failed(error));
        }
        let edits = store.each(keys.iter().map(|key| self.catch_up(key))).await;
        let edits = edits.into_iter().filter_map(|edit| edit.inspect_err(|error| self.failed(error)).ok()?);
        if let Err(error) = deliveries.follow_up(edits.map(Ok).collect()).await {
            self.failed(&error);
        }
    }

    /// For a delivery whose long wait is ending, whose message is overdue, or whose hold has lasted.
    async fn catch_up(&self, key: &ItemKey) -> Result<Option<Edited>> {
        let Sweep { store, process, projects, deliveries, lost_before, .. } = self.sweep;
        let Some(row) =
            deliveries.row_at(key).await?.filter(|row| row.is_overdue(*lost_before, &deliveries.moment()))
        else {
            return Ok(None);
        };
        let Some(project) = projects.of(&row.route).await? else {
            return store.tidy(key.clone(), row.unchanged()).await.map(|()| None);
        };
        if row.dead_reason().is_some() {
            // Only its dead letter is left to send.
            return Ok(Some(Edited { row, applied: Applied::Changed, needs_message: false }));
        }
        let active =
            project.endpoint_at(&row.route).filter(|endpoint| endpoint.state == EndpointState::Active);
        let circuit_opened = active.and_then(|endpoint| endpoint.condition.circuit_opened);
        let (overdue, was_queued) = (
            Overdue { lost_before: *lost_before, backlogged: self.backlogged, circuit_opened },
            row.queued().is_some(),
        );
        let edited = deliveries.apply(row, Change::Overdue(overdue)).await?;
        process.metrics.add(Counter::Repairs, (was_queued && edited.needs_message).into());
        Ok(Some(edited))
    }

    fn failed(&self, error: &Error) {
        self.unfinished.store(true, Relaxed);
        self.sweep.process.metrics.add(Counter::Faults, (error.kind == ErrorKind::Internal).into());
        self.sweep.process.report("do what is due", error);
    }
}
