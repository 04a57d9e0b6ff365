//! The registry of tasks, and the loop that steps one.

use std::time::Duration;

use async_trait::async_trait;
use hookspan_model::Result;
use hookspan_model::time::Time;

use super::{Progress, Task, Waker};
use crate::ports::{Item, ItemKey};
use crate::process::Process;
use crate::store::{Put, Record, Store, Stored, TRIES, item_keys, unreadable};

/// How long one task goes on before others get a chance.
const TIME_SLICE: Duration = Duration::from_secs(2);

/// Why a task is being run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    /// The due index lists it. The index lags, so the task may no longer be due.
    Sweep,
    /// The queues are known to be lost.
    Recovery,
    /// A wake names it. That is void once the record has another revision, so that wakes cannot multiply.
    Wake { revision: u64, hops: u32 },
}

/// Whether the caller of a step is still the one to keep the task going.
enum Custody {
    Kept,
    /// It is finished, or someone else has changed it.
    Passed,
}

pub struct Runner {
    store: Store,
    waker: Waker,
    process: Process,
    registry: Vec<Box<dyn Registered>>,
}

impl Runner {
    pub fn new(store: Store, waker: Waker, process: Process) -> Self {
        Self { store, waker, process, registry: Vec::new() }
    }

    pub fn register(mut self, task: impl Task) -> Self {
        self.registry.push(Box::new(task));
        self
    }

    pub async fn start_what_is_needed(&self) {
        for task in &self.registry {
            self.process.tolerate(&format!("start the task {}", task.kinds()[0]), task.start().await);
        }
    }

    pub async fn run(&self, key: &ItemKey, trigger: Trigger, deadline: Time) -> Result<()> {
        let Some(item) = self.store.table.get(key).await? else { return Ok(()) };
        if matches!(trigger, Trigger::Wake { revision, .. } if revision != item.revision) {
            return Ok(());
        }
        let task = self.registry.iter().find(|task| task.kinds().contains(&item_keys::kind(key)));
        let task =
            task.ok_or_else(|| unreadable(key, "it is due, and is no task that this release knows"))?;
        task.run(self, &item, trigger, deadline).await
    }

    /// Keeps `record` as it is stored.
    async fn step_while_due<T: Task>(
        &self,
        task: &T,
        record: &mut Stored<T::Record>,
        mut due_by: Time,
        deadline: Time,
    ) -> Result<Custody> {
        let stop = if T::SWEEP_ONLY { deadline } else { deadline.min(self.process.now() + TIME_SLICE) };
        while is_due(&record.value, due_by) && self.process.now() < stop {
            let Progress::Next(next) = task.step(record.value.clone()).await? else {
                return self.store.tidy(record.key(), record.unchanged()).await.map(|()| Custody::Passed);
            };
            let stored = match self.store.put(next.clone(), record.unchanged()).await? {
                Put::Done(stored) => Some(stored),
                Put::Lost(current) => {
                    let mut merged = false;
                    let merge = |current: Option<&T::Record>| {
                        let next = current.and_then(|current| T::merge(&next, current));
                        merged = next.is_some();
                        next
                    };
                    self.store.update_from(current, TRIES, merge).await?.filter(|_| merged)
                }
            };
            let Some(stored) = stored else { return Ok(Custody::Passed) };
            (*record, due_by) = (stored, self.process.now());
        }
        Ok(Custody::Kept)
    }
}

fn is_due(record: &impl Record, by: Time) -> bool {
    record.due().is_some_and(|due| due <= by)
}

/// A `Task` with its record's type hidden, so that the registry can hold all kinds.
#[async_trait]
trait Registered: Send + Sync {
    fn kinds(&self) -> &'static [&'static str];

    async fn start(&self) -> Result<()>;

    async fn run(&self, runner: &Runner, item: &Item, trigger: Trigger, deadline: Time) -> Result<()>;
}

#[async_trait]
impl<T: Task> Registered for T {
    fn kinds(&self) -> &'static [&'static str] {
        T::KINDS
    }

    async fn start(&self) -> Result<()> {
        self.start_if_needed().await
    }

    async fn run(&self, runner: &Runner, item: &Item, trigger: Trigger, deadline: Time) -> Result<()> {
        let mut record = Stored::<T::Record>::read(item)?;
        let due_by =
            if T::RECOVERS && trigger == Trigger::Recovery { Time::END } else { runner.process.now() };
        let hops = match trigger {
            Trigger::Wake { hops, .. } => hops + 1,
            _ if is_due(&record.value, due_by) => 0,
            _ => return Ok(()),
        };
        let stepped = runner.step_while_due(self, &mut record, due_by, deadline).await;
        let needs_wake = match stepped {
            Ok(Custody::Kept) => true,
            Ok(Custody::Passed) => false,
            // The wake that led here comes back, but it is void once an earlier step was stored.
            Err(_) => record.revision != item.revision,
        };
        if needs_wake && !T::SWEEP_ONLY {
            runner.waker.wake(&record, hops).await;
        }
        stepped.map(drop)
    }
}
