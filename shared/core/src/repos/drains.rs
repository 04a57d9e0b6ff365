//! The record of a drain: the task that probes an endpoint and releases its held deliveries.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::id::{DeliveryId, Incarnation, Route};
use hookspan_model::time::Time;
use serde::{Deserialize, Serialize};

use crate::ports::{Durability, Expect, ItemKey};
use crate::process::Process;
use crate::store::{Cache, Record, Store, cache, item_keys};
use crate::tasks::Waker;

/// How long a drain keeps looking after it was last asked to.
pub const POLLS_FOR: Duration = Duration::from_secs(30);

/// A drain that stops looking within this time may miss a delivery, whose write and index entry must land first.
const LAST_CALL: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub struct Drain {
    pub route: Arc<Route>,
    /// The one shard that it serves. Without one it serves them all, as an endpoint's main drain does.
    #[serde(default)]
    pub shard: Option<u8>,
    pub due: Time,
    /// It looks every second until then, even if it finds nothing.
    #[serde(default)]
    pub until: Time,
    /// It is to probe even though the circuit is closed.
    #[serde(default)]
    pub probe: bool,
    /// The last of the deliveries waiting for a retry that it has brought forward.
    #[serde(default)]
    pub resumed: Option<DeliveryId>,
    /// It ends if it finds nothing this time.
    #[serde(default)]
    pub last_look: bool,
    #[serde(default)]
    pub shards_started: Time,
    /// How many deliveries one shard's drain keeps released and not yet attempted.
    #[serde(default, rename = "window")]
    pub allowance: usize,
}

impl Drain {
    pub fn new(route: &Arc<Route>, now: Time) -> Self {
        Self {
            route: route.clone(),
            shard: None,
            due: now,
            until: now + POLLS_FOR,
            probe: false,
            resumed: None,
            last_look: false,
            shards_started: Time::default(),
            allowance: 0,
        }
    }
}

impl Record for Drain {
    fn key(&self) -> ItemKey {
        item_keys::drain(&self.route, self.shard)
    }

    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

pub struct Drains {
    store: Store,
    waker: Waker,
    process: Process,
    /// Until when each endpoint's drain is known to be looking.
    looking_until: Cache<Incarnation, Time>,
}

impl Drains {
    pub fn new(store: Store, waker: Waker, process: Process) -> Self {
        Self { store, waker, process, looking_until: cache() }
    }

    /// Makes sure that a drain will find a delivery that is about to be held.
    pub async fn ensure(&self, route: &Arc<Route>) -> Result<()> {
        let is_in_time = |until: Time| self.process.now() + LAST_CALL < until;
        let is_known = || self.looking_until.get(&route.endpoint).is_some_and(is_in_time);
        if is_known() {
            return Ok(());
        }
        let key = item_keys::drain(route, None);
        let _guard = self.store.lock(&key).await;
        if is_known() {
            return Ok(());
        }
        let began = self.process.now();
        let until = match self.store.get::<Drain>(&key).await? {
            Some(drain) if is_in_time(drain.until) => drain.until,
            ending => {
                let (probe, resumed) = ending.map_or((false, None), |drain| (drain.probe, drain.resumed));
                let drain = Drain { probe, resumed, ..Drain::new(route, self.process.now()) };
                let until = drain.until;
                self.waker.start(drain, Expect::Anything).await?;
                until
            }
        };
        // A change to the endpoint starts the drain anew, which may end a longer look sooner.
        self.looking_until.insert(route.endpoint, until.min(began + POLLS_FOR));
        Ok(())
    }
}
