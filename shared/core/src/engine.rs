//! The engine: the ports, and what a process remembers between calls.

use std::future::Future;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, UnitWeighter};

use crate::clock::{SteadyClock, Timebase};
use crate::delivery::{Parking, PayloadBudget};
use crate::endpoint::Observed;
use crate::error::{Error, Result};
use crate::event::EventIds;
use crate::id::Incarnation;
use crate::metrics::{Counter, Metrics};
use crate::ports::{Clock, Durability, Expect, Ports};
use crate::project::Snapshot;
use crate::settings::{Hosting, SecretStorage, Settings};
use crate::store::{Leased, Store, Stored, keys};
use crate::time::Time;
use crate::timing::Timing;
use crate::{event_type, key, secret};

/// How many projects, and how many endpoints, a process keeps in memory.
pub(crate) const REMEMBERED: usize = 16_384;

/// A cache of that size. Left to choose its shards, it would read the machine's cgroups at each cold start.
pub(crate) fn memory<K: Eq + Hash, V: Clone>() -> Cache<K, V> {
    let mut options = OptionsBuilder::new();
    options.estimated_items_capacity(REMEMBERED).weight_capacity(REMEMBERED as u64).shards(16);
    let options = options.build().expect("both capacities are set");
    Cache::with_options(options, UnitWeighter, Default::default(), Default::default())
}

/// Every use case is a method of this. Clones share their state.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

pub struct Shared {
    pub(crate) ports: Ports,
    pub(crate) settings: Settings,
    pub(crate) hosting: Hosting,
    pub(crate) timing: Timing,
    pub(crate) started: Time,
    pub(crate) clock: Timebase,
    pub(crate) metrics: Metrics,
    /// For the engine's own records, which it can make again after a power cut.
    pub(crate) store: Store,
    /// For what a caller is told is done.
    pub(crate) synced: Store,
    pub(crate) event_ids: EventIds,
    pub(crate) projects: Leased<Arc<Snapshot>>,
    pub(crate) event_types: Leased<Arc<event_type::EventType>>,
    pub(crate) keys: key::Known,
    pub(crate) secrets: secret::Known,
    /// Until when each shard of a project's log is known to be watched.
    pub(crate) watched: Cache<(Incarnation, u8), Time>,
    pub(crate) observed: Cache<Incarnation, Arc<Observed>>,
    pub(crate) parking: Parking,
    pub(crate) payload_budget: PayloadBudget,
}

impl Deref for Engine {
    type Target = Shared;

    fn deref(&self) -> &Shared {
        &self.0
    }
}

impl Engine {
    /// For one of many functions. It makes no call.
    pub fn for_function(ports: Ports, settings: Settings, storage: SecretStorage) -> Self {
        let clock = Timebase::Wall(ports.clock.clone());
        Self::new(ports, clock, settings, Hosting::Functions(storage))
    }

    /// For the one process that owns the table. Its time goes on from where the last run's ended.
    pub async fn for_one_process(ports: Ports, settings: Settings) -> Result<Self> {
        let clock = SteadyClock::new(ports.clock.clone());
        if let Some(item) = ports.table.get(&keys::clock()).await? {
            clock.resume(Stored::read(&item)?.value).await;
        }
        Ok(Self::new(ports, Timebase::Steady(Arc::new(clock)), settings, Hosting::OneProcess))
    }

    fn new(ports: Ports, clock: Timebase, settings: Settings, hosting: Hosting) -> Self {
        let ports = Ports { clock: Arc::new(clock.clone()), ..ports };
        let timing = Timing::new(&settings, hosting);
        let store = Store::new(&ports, clock.clone());
        Self(Arc::new(Shared {
            started: clock.now(),
            clock,
            metrics: Metrics::default(),
            synced: store.with(Durability::Synced),
            store,
            event_ids: EventIds::default(),
            projects: Leased::varying(&ports, move |project: &Arc<Snapshot>| project.lease(&timing)),
            event_types: Leased::new(&ports, timing.long_lease),
            keys: key::Known::new(&ports, &settings),
            secrets: secret::Known::default(),
            watched: memory(),
            observed: memory(),
            parking: Parking::default(),
            payload_budget: PayloadBudget::default(),
            ports,
            settings,
            hosting,
            timing,
        }))
    }

    pub fn metrics(&self) -> &Metrics {
        &self.metrics
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    /// The present as callers see it.
    pub fn wall_time(&self) -> Time {
        self.clock.to_wall(self.now())
    }

    /// Logs and counts a failure that is Hookspan's own.
    pub fn report(&self, doing: &str, error: &Error) {
        if error.is_ours() {
            self.metrics.add(Counter::Errors, 1);
            tracing::error!(%error, "could not {doing}");
        }
    }

    /// For a step whose failure the sweep, or the next such step, makes good.
    pub(crate) fn tolerate<T>(&self, doing: &str, result: Result<T, impl Into<Error>>) -> Option<T> {
        result.map_err(|error| self.report(doing, &error.into())).ok()
    }

    pub(crate) fn random(&self) -> u64 {
        self.store.random()
    }

    pub(crate) fn random_bytes<const N: usize>(&self) -> [u8; N] {
        let mut bytes = [0; N];
        self.ports.random.fill(&mut bytes);
        bytes
    }

    /// From 0 up to 1.
    pub(crate) fn chance(&self) -> f64 {
        (self.random() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Returns once no other process can be using what it read before a change.
    pub(crate) async fn outlast(&self, lease: Duration) {
        if !self.timing.one_process {
            tokio::time::sleep(lease + Duration::from_millis(10)).await;
        }
    }

    /// Makes every earlier write survive a power cut. On DynamoDB they already do.
    pub(crate) async fn sync(&self) -> Result<()> {
        if self.timing.one_process {
            self.synced
                .put_item(self.store.item(keys::sync_mark(), "{}".into(), None, None), Expect::Anything)
                .await?;
        }
        Ok(())
    }

    /// Runs the calls a few at a time, and gives their results in order.
    pub(crate) fn each<F: Future, I: IntoIterator<Item = F>>(
        &self,
        calls: I,
    ) -> impl Future<Output = Vec<F::Output>> + use<F, I> {
        let calls: Vec<F> = calls.into_iter().collect();
        futures::stream::iter(calls).buffered(self.timing.concurrency).collect()
    }

    /// Like `each`. All the calls are made even if one fails.
    pub(crate) fn try_each<T, F: Future<Output = Result<T>>, I: IntoIterator<Item = F>>(
        &self,
        calls: I,
    ) -> impl Future<Output = Result<Vec<T>>> + use<T, F, I> {
        let results = self.each(calls);
        async { results.await.into_iter().collect() }
    }
}
