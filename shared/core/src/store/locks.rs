//! A lock for each key. Correctness between processes never rests on these: they spare wasted calls.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

type Slot = Arc<tokio::sync::Mutex<()>>;

pub struct Locks<K>(Mutex<BTreeMap<K, (Slot, usize)>>);

impl<K> Default for Locks<K> {
    fn default() -> Self {
        Self(Mutex::new(BTreeMap::new()))
    }
}

pub struct Held<'a, K: Ord> {
    locks: &'a Locks<K>,
    key: K,
    guard: Option<OwnedMutexGuard<()>>,
}

impl<K: Ord + Clone> Locks<K> {
    pub async fn lock(&self, key: K) -> Held<'_, K> {
        let slot = {
            let mut slots = self.0.lock();
            let (slot, users) = slots.entry(key.clone()).or_default();
            *users += 1;
            slot.clone()
        };
        // Made before the wait, so that a caller who gives up is counted out too.
        let mut held = Held { locks: self, key, guard: None };
        held.guard = Some(slot.lock_owned().await);
        held
    }
}

impl<K: Ord> Drop for Held<'_, K> {
    fn drop(&mut self) {
        let mut slots = self.locks.0.lock();
        match slots.get_mut(&self.key) {
            Some((_, users)) if *users > 1 => *users -= 1,
            _ => drop(slots.remove(&self.key)),
        }
    }
}
