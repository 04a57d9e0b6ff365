//! A high rate limit is kept in several items with a part of it each, since one item of DynamoDB takes only
//! about a hundred conditional writes a second.

use std::cmp::min_by_key;
use std::collections::VecDeque;

use futures::future::try_join;
use hookspan_model::Result;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::health::Cadence;
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::time::{HOUR, Time};
use serde::{Deserialize, Serialize};

use super::{Pacer, Patience};
use crate::ports::{Durability, ItemKey};
use crate::store::{Expires, Record, item_keys};

/// The most requests a second in one shard.
const SHARD_RATE: f64 = 250.0;

#[derive(Clone, Serialize, Deserialize)]
struct RateShard {
    project: Incarnation,
    endpoint: Incarnation,
    number: u64,
    next_slot: Cadence,
}

impl Record for RateShard {
    fn key(&self) -> ItemKey {
        item_keys::rate_shard(self.project, self.endpoint, self.number)
    }

    fn expires(&self) -> Expires {
        Expires::At(self.next_slot.free_at() + HOUR)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

impl Pacer {
    /// The endpoint's rate limit, if it is kept in shards. The other paces are low enough for one item.
    pub(super) fn sharded_rate(&self, endpoint: &Endpoint) -> Option<f64> {
        let only_limited = !endpoint.condition.is_slow() && !endpoint.condition.ramping;
        endpoint
            .rate_limit
            .filter(|rate| *rate > SHARD_RATE && only_limited && !self.store.capabilities.unlimited_item_rate)
    }

    /// Takes up to `wanted` slots from `earliest` on in any one shard, and says when that shard is free.
    pub(super) async fn take_from_shard(
        &self,
        route: &Route,
        rate: f64,
        wanted: usize,
        earliest: Time,
        patience: Patience,
    ) -> Result<(VecDeque<Time>, Time)> {
        let shards = (rate / SHARD_RATE).ceil();
        let any = async || {
            let (number, next_slot) = (self.process.random() % shards as u64, Cadence::default());
            let blank = RateShard { project: route.project, endpoint: route.endpoint, number, next_slot };
            self.store.get::<RateShard>(&blank.key()).await.map(|stored| (blank, stored))
        };
        // With one choice, some shards would stand idle while batches wait in others.
        let (one, other) = try_join(any(), any()).await?;
        let (mut shard, stored) =
            min_by_key(one, other, |(_, stored)| stored.as_ref().map(|shard| shard.next_slot.free_at()));
        let (mut slots, latest) = (VecDeque::new(), self.process.now() + patience.wait);
        let take = |stored: Option<&RateShard>| {
            shard.next_slot = stored.map(|stored| stored.next_slot).unwrap_or_default();
            let next = || shard.next_slot.take(earliest.max(self.process.now()), latest, Some(rate / shards));
            slots = std::iter::from_fn(next).take(wanted).collect();
            (!slots.is_empty()).then(|| shard.clone())
        };
        self.store.update_from(stored, patience.tries(), take).await?;
        Ok((slots, shard.next_slot.free_at().max(earliest)))
    }
}
