//! Chores: work that is a record with a due time. The sweep runs each when it is due, and a wake runs it
//! sooner. A step can be repeated, and two may run at once: the first to write its result counts.

use std::future::Future;
use std::time::Duration;

use super::Watch;
use crate::endpoint::{Drain, ShardDrain};
use crate::engine::Engine;
use crate::error::Result;
use crate::event::Trim;
use crate::id::Incarnation;
use crate::job::Job;
use crate::message::{Message, Wake};
use crate::notice::{DeadLetterSummary, Notice};
use crate::ports::{Item, Listing, Outgoing, WorkQueue};
use crate::project::Erasure;
use crate::secret::{Discard, Scrub, SecretMove};
use crate::store::{Put, Record, Stored, keys, unreadable};
use crate::time::Time;

/// How long one chore goes on before the others get a turn.
const TURN: Duration = Duration::from_secs(2);

/// A chain of wakes ends here, and the next sweep starts a new one.
const MOST_HOPS: u32 = 5000;

pub(crate) enum Step<C> {
    Next(C),
    /// Delete the record.
    Finished,
}

pub(crate) trait Chore: Record {
    /// It needs rights in the vault that dispatch, which handles wakes, does not have.
    const SWEEP_ONLY: bool = false;

    fn due(&self) -> Option<Time>;

    fn step(self, engine: &Engine) -> impl Future<Output = Result<Step<Self>>> + Send;

    /// What to store if the record changed during the step that gave `self`. By default, nothing.
    fn merge(&self, _current: &Self) -> Option<Self> {
        None
    }

    fn is_due(&self, by: Time) -> bool {
        self.due().is_some_and(|due| due <= by)
    }

    fn due_listing(&self) -> Vec<Listing> {
        self.due().map(|due| keys::due(&self.key(), due)).into_iter().collect()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Call {
    /// The chore runs if it is due by this time.
    pub due_by: Time,
    pub deadline: Time,
    /// `None` if the sweep calls.
    pub hops: Option<u32>,
}

impl Engine {
    pub(crate) async fn woken(&self, wake: Wake, deadline: Time) -> Result<()> {
        match self.store.table.get(&wake.item).await?.filter(|item| item.revision == wake.revision) {
            Some(item) => {
                self.run_chore(&item, Call { due_by: self.now(), deadline, hops: Some(wake.hops) }).await
            }
            None => Ok(()),
        }
    }

    pub(super) async fn run_chore(&self, item: &Item, call: Call) -> Result<()> {
        match keys::kind(&item.key) {
            "watch" => Box::pin(self.run::<Watch>(item, call)).await,
            "drain" => Box::pin(self.run::<Drain>(item, call)).await,
            "shard-drain" => Box::pin(self.run::<ShardDrain>(item, call)).await,
            "jobs" => Box::pin(self.run::<Job>(item, call)).await,
            "notice" => Box::pin(self.run::<Notice>(item, call)).await,
            "summary" => Box::pin(self.run::<DeadLetterSummary>(item, call)).await,
            "erasure" => Box::pin(self.run::<Erasure>(item, call)).await,
            "discard" => Box::pin(self.run::<Discard>(item, call)).await,
            "trim" => Box::pin(self.run::<Trim>(item, call)).await,
            "move" => Box::pin(self.run::<SecretMove>(item, call)).await,
            "scrub" => Box::pin(self.run::<Scrub>(item, call)).await,
            _ => Err(unreadable(&item.key, "it is due, and is no chore that this release knows")),
        }
    }

    async fn run<C: Chore>(&self, item: &Item, call: Call) -> Result<()> {
        let mut chore = Stored::<C>::read(item)?;
        // The index lags, so the sweep may be shown what is no longer due.
        if call.hops.is_none() && !chore.is_due(call.due_by) {
            return Ok(());
        }
        let stepped = self.step_while_due(&mut chore, call).await;
        let wakes = match stepped {
            Ok(is_ours) => is_ours,
            // The wake that led here comes back, but it is void once an earlier step was stored.
            Err(_) => chore.revision != item.revision,
        };
        if wakes {
            self.wake(&chore, call.hops.map_or(0, |hops| hops + 1)).await;
        }
        stepped.map(drop)
    }

    /// Keeps `chore` as it is stored. Says whether it is still this caller's to wake.
    async fn step_while_due<C: Chore>(&self, chore: &mut Stored<C>, call: Call) -> Result<bool> {
        let stop = if C::SWEEP_ONLY { call.deadline } else { call.deadline.min(self.now() + TURN) };
        let mut due_by = call.due_by;
        while chore.is_due(due_by) && self.now() < stop {
            let Step::Next(next) = chore.value.clone().step(self).await? else {
                return self.store.delete(chore.key(), chore.unchanged()).await.map(|()| false);
            };
            let stored = match self.store.put(next.clone(), chore.unchanged()).await? {
                Put::Done(stored) => Some(stored),
                Put::Lost(current) => {
                    let mut merged = false;
                    let merge = |current: Option<&C>| {
                        let next = next.merge(current?);
                        merged = next.is_some();
                        next
                    };
                    self.store.update_from(&chore.key(), current, merge).await?.filter(|_| merged)
                }
            };
            let Some(stored) = stored else { return Ok(false) };
            (*chore, due_by) = (stored, self.now());
        }
        Ok(true)
    }

    /// Has the chore run when it is due, if the next sweep would be late for that.
    pub(crate) async fn wake<C: Chore>(&self, chore: &Stored<C>, hops: u32) {
        let Some(delay) = chore.due().map(|due| due.since(self.now())) else { return };
        if !C::SWEEP_ONLY && hops < MOST_HOPS && delay < self.timing.sweep_lead {
            let item = chore.key();
            let project = keys::tenant(&item).parse().unwrap_or(Incarnation(0));
            self.send_wakes(vec![Wake { project, item, revision: chore.revision, hops }], delay).await;
        }
    }

    pub(crate) async fn send_wakes(&self, wakes: Vec<Wake>, delay: Duration) {
        // The retries queue gathers batches, which can take many seconds when it is quiet.
        let outgoing = |wake| Outgoing { queue: WorkQueue::Deliveries, delay, message: Message::Wake(wake) };
        if !wakes.is_empty() {
            self.tolerate(
                "wake a chore",
                self.ports.queue.send(wakes.into_iter().map(outgoing).collect()).await,
            );
        }
    }
}
