//! A lock for each key. These only spare a process wasted calls: no promise rests on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

type Lock = Arc<tokio::sync::Mutex<()>>;

pub struct Locks<K>(Mutex<BTreeMap<K, (Lock, usize)>>);

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

pub struct Guard<'a, K: Ord> {
    locks: &'a Locks<K>,
    key: K,
    guard: Option<OwnedMutexGuard<()>>,
}

impl<K: Ord + Clone> Locks<K> {
    pub async fn lock(&self, key: K) -> Guard<'_, K> {
        let lock = {
            let mut locks = self.0.lock();
            let (lock, users) = locks.entry(key.clone()).or_default();
            *users += 1;
            lock.clone()
        };
        // Made before the wait, so that a caller who gives up is counted out too.
        let mut place = Guard { locks: self, key, guard: None };
        place.guard = Some(lock.lock_owned().await);
        place
    }
}

impl<K: Ord> Drop for Guard<'_, K> {
    fn drop(&mut self) {
        let mut locks = self.locks.0.lock();
        match locks.get_mut(&self.key) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(locks.remove(&self.key)),
        }
    }
}
