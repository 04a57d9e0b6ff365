//! What a process remembers of the table.

use std::hash::Hash;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::time::Time;
pub use quick_cache::sync::Cache;
use quick_cache::{OptionsBuilder, UnitWeighter};

use super::{Locks, Store};
use crate::process::Process;

/// How many projects, and how many endpoints, a process keeps in memory.
const REMEMBERED: usize = 16_384;

/// The number of shards is given because the library would read the machine's cgroups to choose it, at each
/// cold start.
pub fn cache<K: Eq + Hash, V: Clone>() -> Cache<K, V> {
    let mut options = OptionsBuilder::new();
    options.estimated_items_capacity(REMEMBERED).weight_capacity(REMEMBERED as u64).shards(16);
    let options = options.build().expect("both capacities are set");
    Cache::with_options(options, UnitWeighter, Default::default(), Default::default())
}

/// The entry for `key`, which is made empty if there is none.
pub fn entry_of<K: Eq + Hash + Clone, V: Clone + Default>(cache: &Cache<K, V>, key: K) -> V {
    let Ok(entry) = cache.get_or_insert_with(&key, || Ok::<_, std::convert::Infallible>(V::default()));
    entry
}

/// A cache whose entries are used for a fixed time after they were read: their lease. A change is acknowledged
/// only when that time has passed, so no caller can see a stale entry afterwards, in any process.
pub struct Leased<V> {
    entries: Cache<String, (Time, V)>,
    loading: Locks<String>,
    process: Process,
    lease: Box<dyn Fn(&V) -> Duration + Send + Sync>,
    has_other_readers: bool,
}

/// Which entries a read accepts.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Freshness {
    /// Any whose lease has not ended.
    Leased,
    /// Only one that is read after the call began.
    Latest,
}

impl<V: Clone> Leased<V> {
    pub fn new(store: &Store, lease: impl Fn(&V) -> Duration + Send + Sync + 'static) -> Self {
        let (process, has_other_readers) = (store.process.clone(), !store.capabilities.sole_writer);
        Self {
            entries: cache(),
            loading: Locks::default(),
            process,
            lease: Box::new(lease),
            has_other_readers,
        }
    }

    /// `load` is given the entry that is too old, if there is one. Absence is never cached.
    pub async fn get<F>(
        &self,
        key: &str,
        freshness: Freshness,
        load: impl FnOnce(Option<V>) -> F,
    ) -> Result<Option<V>>
    where
        F: Future<Output = Result<Option<V>>>,
    {
        let asked_at = self.process.now();
        let cached = || self.last_read(key).filter(|entry| self.is_fresh(entry, freshness, asked_at));
        if let Some((_, value)) = cached() {
            return Ok(Some(value));
        }
        Box::pin(async {
            let _guard = self.loading.lock(key.to_owned()).await;
            if let Some((_, value)) = cached() {
                return Ok(Some(value));
            }
            let read_at = self.process.now();
            let value = load(self.last_read(key).map(|(_, value)| value)).await?;
            match &value {
                Some(value) => self.entries.insert(key.to_owned(), (read_at, value.clone())),
                None => drop(self.entries.remove(key)),
            }
            Ok(value)
        })
        .await
    }

    /// The entry, whatever its lease, and the time just before it was read.
    pub fn last_read(&self, key: &str) -> Option<(Time, V)> {
        self.entries.get(key)
    }

    /// Drops this process's entry. It waits for a load that is under way, which may have read the old value.
    pub async fn forget(&self, key: &str) {
        let _guard = self.loading.lock(key.to_owned()).await;
        self.entries.remove(key);
    }

    /// Returns once no other process can be using an entry with such a lease that it read before the call.
    pub async fn outlast(&self, lease: impl Future<Output = Duration>) {
        if self.has_other_readers {
            tokio::time::sleep(lease.await + Duration::from_millis(10)).await;
        }
    }

    fn is_fresh(&self, (read_at, value): &(Time, V), freshness: Freshness, asked_at: Time) -> bool {
        let lease = (self.lease)(value);
        let since = if freshness == Freshness::Latest { asked_at } else { asked_at - lease };
        // An entry from far in the future was read under a clock that has been corrected since.
        *read_at > since && *read_at <= since + lease * 2
    }
}
