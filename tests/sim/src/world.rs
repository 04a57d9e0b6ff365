//! One run's virtual time, chance, back end and ledger.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::Duration;

use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use hookspan_model::time::{Time, millis};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::task::JoinHandle;
use tokio::time::Instant;

use crate::backend::{Queues, Table, Vault};
use crate::fault::Fault;
use crate::ledger::{Check, Ledger};
use crate::plan::Plan;

/// When every run begins.
pub const START: Time = Time(1_798_848_000_000);

/// Like `join_all`, but polls only those that were woken.
pub async fn together(tasks: impl IntoIterator<Item = impl Future<Output = ()>>) {
    tasks.into_iter().collect::<FuturesUnordered<_>>().collect().await
}

pub struct World {
    pub plan: Plan,
    pub table: Mutex<Table>,
    pub queues: Queues,
    pub vault: Mutex<Vault>,
    pub ledger: Mutex<Ledger>,
    /// Told of each write, so that sweeps with nothing to do need not be run.
    pub written: Notify,
    /// The table refuses every call until then.
    pub outage_until: Mutex<Time>,
    /// Nothing runs until then.
    pub stopped_until: Mutex<Time>,
    #[cfg(test)]
    pub traps: crate::tests::trap::Traps,
    chance: Mutex<fastrand::Rng>,
    clock_error: AtomicI64,
    began: Instant,
}

impl World {
    pub fn new(plan: Plan) -> Arc<Self> {
        Arc::new(Self {
            table: Mutex::new(Table::new(&plan)),
            queues: Queues::new(&plan),
            vault: Mutex::default(),
            ledger: Mutex::new(Ledger::new(&plan)),
            written: Notify::new(),
            outage_until: Mutex::default(),
            stopped_until: Mutex::default(),
            #[cfg(test)]
            traps: Default::default(),
            clock_error: AtomicI64::new(0),
            chance: Mutex::new(fastrand::Rng::with_seed(plan.seed)),
            began: Instant::now(),
            plan,
        })
    }

    /// The true time, from which each process's clock differs a little.
    pub fn now(&self) -> Time {
        START + self.began.elapsed()
    }

    /// By how many milliseconds a wrong clock is ahead: the one machine's, or that of some of the functions.
    pub fn clock_error(&self) -> i64 {
        self.clock_error.load(Relaxed)
    }

    pub fn set_clock_error(&self, error: i64) {
        let step = error - self.clock_error.swap(error, Relaxed);
        if self.plan.is_one_process() {
            self.ledger.lock().note_clock_step(step);
        }
        self.note(Fault::ClockStep);
        self.written.notify_one();
    }

    pub async fn wait_out_a_stop(&self) {
        let until = *self.stopped_until.lock();
        if until > self.now() {
            self.sleep_until(until).await;
        }
    }

    pub async fn sleep_until(&self, time: Time) {
        tokio::time::sleep(time.since(self.now())).await;
    }

    /// Waits for `notify`, or until the time if there is one.
    pub async fn wait(&self, notify: &Notify, until: Option<Time>) {
        match until {
            Some(until) => drop(tokio::time::timeout(until.since(self.now()), notify.notified()).await),
            None => notify.notified().await,
        }
    }

    pub fn odds(&self, probability: f64) -> bool {
        probability > 0.0 && self.chance.lock().f64() < probability
    }

    pub fn below(&self, bound: usize) -> usize {
        self.chance.lock().usize(..bound)
    }

    pub fn pick<T: Copy>(&self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub fn millis(&self, least: u64, most: u64) -> Duration {
        Duration::from_millis(self.chance.lock().u64(least..=most))
    }

    pub fn up_to(&self, most: Duration) -> Duration {
        self.millis(0, millis(most))
    }

    pub async fn idle(&self, most: Duration) {
        tokio::time::sleep(self.up_to(most)).await;
    }

    pub fn fill(&self, bytes: &mut [u8]) {
        self.chance.lock().fill(bytes);
    }

    /// Whether this fault happens here.
    pub fn strikes(&self, fault: Fault) -> bool {
        let struck =
            self.odds(self.plan.faults.rate(fault)) && self.now() < START + self.plan.faults.last_for;
        if struck {
            self.note(fault);
        }
        struck
    }

    pub fn note(&self, fault: Fault) {
        self.ledger.lock().note_fault(fault, self.now());
    }

    pub fn fail(&self, check: Check, what: impl std::fmt::Display) {
        self.ledger.lock().fail(check, self.now(), what);
    }

    /// Tokio would swallow a panic in a task that nobody waits for.
    pub fn spawn(self: &Arc<Self>, task: impl Future<Output = ()> + 'static) -> JoinHandle<()> {
        let (world, task) = (self.clone(), Box::pin(task));
        tokio::task::spawn_local(async move {
            if AssertUnwindSafe(task).catch_unwind().await.is_err() {
                world.fail(Check::NoFaults, "a task panicked");
            }
        })
    }
}
