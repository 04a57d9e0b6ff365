//! A cache whose entries are used for a fixed time after they were read. A change is acknowledged only
//! when that time has passed everywhere, so no caller can see a stale entry afterwards.

use std::future::Future;
use std::sync::Arc;
use std::time::Duration;

use quick_cache::sync::Cache;

use super::Locks;
use crate::engine::memory;
use crate::error::Result;
use crate::ports::{Clock, Ports};
use crate::time::Time;

pub struct Leased<V> {
    entries: Cache<String, (Time, V)>,
    loading: Locks<String>,
    clock: Arc<dyn Clock>,
    lease: Box<dyn Fn(&V) -> Duration + Send + Sync>,
}

/// Gives the time after which an entry with that lease must have been read.
type Since<'a> = &'a (dyn Fn(Duration) -> Time + Sync);

impl<V: Clone> Leased<V> {
    pub fn new(ports: &Ports, lease: Duration) -> Self {
        Self::varying(ports, move |_| lease)
    }

    pub fn varying(ports: &Ports, lease: impl Fn(&V) -> Duration + Send + Sync + 'static) -> Self {
        let (entries, clock) = (memory(), ports.clock.clone());
        Self { entries, loading: Locks::default(), clock, lease: Box::new(lease) }
    }

    /// `load` is given the entry whose lease has ended, if there is one. Absence is never cached.
    pub async fn get<F>(&self, key: &str, load: impl FnOnce(Option<V>) -> F) -> Result<Option<V>>
    where
        F: Future<Output = Result<Option<V>>>,
    {
        let now = self.clock.now();
        let since = |lease| now - lease;
        match self.read_since(key, &since) {
            Some(value) => Ok(Some(value)),
            None => Box::pin(self.load(key, &since, load)).await,
        }
    }

    /// Like `get`, but sees every change that was made before the call.
    pub async fn get_anew<F>(&self, key: &str, load: impl FnOnce(Option<V>) -> F) -> Result<Option<V>>
    where
        F: Future<Output = Result<Option<V>>>,
    {
        let now = self.clock.now();
        Box::pin(self.load(key, &|_| now, load)).await
    }

    /// The entry and when it was read, whatever its lease.
    pub fn last_read(&self, key: &str) -> Option<(Time, V)> {
        self.entries.get(key)
    }

    /// Waits for a load that is under way, which may have read the old value.
    pub async fn forget(&self, key: &str) {
        let _turn = self.loading.lock(key.to_owned()).await;
        self.entries.remove(key);
    }

    fn read_since(&self, key: &str, since: Since<'_>) -> Option<V> {
        let (read_at, value) = self.entries.get(key)?;
        let lease = (self.lease)(&value);
        // An entry from the future means that the clock was set back.
        (read_at > since(lease) && read_at <= since(lease) + lease * 2).then_some(value)
    }

    async fn load<F>(
        &self,
        key: &str,
        since: Since<'_>,
        load: impl FnOnce(Option<V>) -> F,
    ) -> Result<Option<V>>
    where
        F: Future<Output = Result<Option<V>>>,
    {
        let _turn = self.loading.lock(key.to_owned()).await;
        if let Some(value) = self.read_since(key, since) {
            return Ok(Some(value));
        }
        let read_at = self.clock.now();
        let value = load(self.entries.get(key).map(|(_, value)| value)).await?;
        match &value {
            Some(value) => self.entries.insert(key.to_owned(), (read_at, value.clone())),
            None => drop(self.entries.remove(key)),
        }
        Ok(value)
    }
}
