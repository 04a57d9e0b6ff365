//! The latest report of deliveries that cannot go on through no fault of their receiver's.

use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::reports::Stall;
use hookspan_model::time::{MINUTE, Time};
use tokio::time::Instant;

use crate::ports::{Durability, Expect, ItemKey};
use crate::process::{Counter, Process};
use crate::store::{Cache, Expires, Record, Store, item_keys};

/// A stall that goes on is reported again within this time.
const OVER_AFTER: Duration = Duration::from_mins(7);

impl Record for Stall {
    fn key(&self) -> ItemKey {
        item_keys::last_stall()
    }

    fn expires(&self) -> Expires {
        Expires::AtWallTime(Time::from(self.at) + OVER_AFTER)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

pub struct Stalls {
    pub store: Store,
    pub process: Process,
    /// By endpoint.
    pub logged_at: Cache<Incarnation, Instant>,
}

impl Stalls {
    pub async fn recent(&self) -> Result<Option<Stall>> {
        let last = self.store.get::<Stall>(&item_keys::last_stall()).await?.map(|last| last.value);
        Ok(last.filter(|last| Time::from(last.at) + OVER_AFTER > self.process.wall_time()))
    }

    /// Counts one delivery. An endpoint may be owed a great many, so it is logged only once a minute.
    pub async fn report(&self, route: &Route, reason: &str) {
        self.process.metrics.add(Counter::DeliveriesStalled, 1);
        if self.logged_at.get(&route.endpoint).is_some_and(|at| at.elapsed() < MINUTE) {
            return;
        }
        self.logged_at.insert(route.endpoint, Instant::now());
        let (project, endpoint_id) = (route.project_id.clone(), route.endpoint_id.clone());
        tracing::error!(project, endpoint_id, reason, "deliveries are stalled");
        let stall =
            Stall { project, endpoint_id, reason: reason.to_owned(), at: self.process.wall_time().into() };
        self.process.tolerate("record a stall", self.store.put(stall, Expect::Anything).await);
    }
}
