//! A high rate limit is kept as several lanes with a part of it each, since one item takes only about a
//! hundred conditional writes a second.

use std::cmp::min_by_key;
use std::collections::VecDeque;

use futures::future::try_join;
use serde::{Deserialize, Serialize};

use super::Endpoint;
use super::pace::{Cadence, Patience};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::Incarnation;
use crate::ports::Key;
use crate::store::{Record, keys};
use crate::time::{HOUR, Time};

/// The most requests a second in one lane.
const LANE_RATE: f64 = 250.0;

#[derive(Clone, Serialize, Deserialize)]
struct Lane {
    project: Incarnation,
    endpoint: Incarnation,
    number: u64,
    next_slot: Cadence,
}

impl Record for Lane {
    fn key(&self) -> Key {
        keys::lane(self.project, self.endpoint, self.number)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.next_slot.free_at() + HOUR)
    }
}

impl Engine {
    /// The endpoint's rate limit, if it is kept in lanes. The other paces are low enough for the pulse.
    pub(super) fn rate_in_lanes(&self, endpoint: &Endpoint) -> Option<f64> {
        let only_limited = !endpoint.condition.is_slow() && !endpoint.condition.ramping;
        endpoint.rate_limit.filter(|rate| *rate > LANE_RATE && only_limited && !self.timing.one_process)
    }

    /// Takes up to `wanted` slots from `earliest` to `latest` in any one lane, and says when that is free.
    pub(super) async fn take_from_lane(
        &self,
        endpoint: &Endpoint,
        rate: f64,
        wanted: usize,
        earliest: Time,
        patience: Patience,
    ) -> Result<(VecDeque<Time>, Time)> {
        let (route, lanes) = (&endpoint.route, (rate / LANE_RATE).ceil());
        let any = async || {
            let (number, next_slot) = (self.random() % lanes as u64, Cadence::default());
            let blank = Lane { project: route.project, endpoint: route.endpoint, number, next_slot };
            self.store.get::<Lane>(&blank.key()).await.map(|stored| (blank, stored))
        };
        // With one choice, some lanes would stand idle while batches wait in others.
        let (one, other) = try_join(any(), any()).await?;
        let (mut lane, stored) =
            min_by_key(one, other, |(_, stored)| stored.as_ref().map(|lane| lane.next_slot.free_at()));
        let (key, mut slots, latest) = (lane.key(), VecDeque::new(), self.now() + patience.wait);
        let take = |stored: Option<&Lane>| {
            lane.next_slot = stored.map(|stored| stored.next_slot).unwrap_or_default();
            let next = || lane.next_slot.take(earliest.max(self.now()), latest, Some(rate / lanes));
            slots = std::iter::from_fn(next).take(wanted).collect();
            (!slots.is_empty()).then(|| lane.clone())
        };
        self.store.update_within(patience.tries(), &key, stored, take).await?;
        Ok((slots, lane.next_slot.free_at().max(earliest)))
    }
}
