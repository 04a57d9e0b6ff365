//! What one endpoint is owed, as the index lists it, in all of its project's shards or in one.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::Result;
use hookspan_model::delivery::{Change, Delivery, IndexState};
use hookspan_model::id::{DeliveryId, Route};

use crate::ports::Order;
use crate::repos::deliveries::{Deliveries, Owner};

pub(super) const ROWS_A_STEP: usize = 250;

/// An allowance is how many deliveries may be released and not yet attempted: about so many seconds' worth.
pub(super) const ALLOWANCE_SECONDS: usize = 4;

/// The most that one task keeps released.
pub(super) const LARGEST_ALLOWANCE: usize = ALLOWANCE_SECONDS * ROWS_A_STEP;

/// How many deliveries a probe is chosen from.
const PROBE_CANDIDATES: usize = 10;

pub struct Backlog<'a> {
    pub deliveries: &'a Deliveries,
    pub route: &'a Route,
    pub shards: Range<u8>,
}

impl Backlog<'_> {
    /// The allowance, over all shards, of an endpoint that is paced at this rate.
    pub fn allowance_at(rate: Option<f64>) -> usize {
        rate.map_or(usize::MAX, |rate| (rate * ALLOWANCE_SECONDS as f64) as usize)
    }

    /// The first few in these states, oldest first.
    pub async fn oldest(
        &self,
        states: &[IndexState],
        after: Option<DeliveryId>,
        most: usize,
    ) -> Result<Vec<DeliveryId>> {
        let owner = Owner::Endpoint(self.route.endpoint);
        self.deliveries
            .indexed(owner, self.shards.clone(), states, Order::Ascending, after)
            .take(most)
            .try_collect()
            .await
    }

    /// How many more one step may put in this state.
    pub async fn room_in(&self, state: IndexState, allowance: usize) -> Result<usize> {
        let allowance = allowance.clamp(1, LARGEST_ALLOWANCE);
        Ok((allowance - self.oldest(&[state], None, allowance).await?.len()).min(ROWS_A_STEP))
    }

    /// Changes those that are really in one of the states, since the index may lag, and are not being sent.
    /// Returns how many that was.
    pub async fn change(
        &self,
        ids: &[DeliveryId],
        states: &[IndexState],
        change: Change<'_>,
    ) -> Result<usize> {
        let deliveries = self.deliveries;
        let wants = |row: &Delivery| row.is_in(states) && !row.is_claimed(deliveries.process.now());
        let one = |id| async move {
            let Some(row) = deliveries.row(self.route.project, id).await? else { return Ok(None) };
            deliveries.apply_if(row, change, wants).await.map(Some)
        };
        let edits = deliveries.store.each(ids.iter().copied().map(one)).await;
        deliveries.follow_up(edits.into_iter().filter_map(Result::transpose).collect()).await
    }

    /// The least tried of the newest in these states, so that no one payload is always the probe.
    /// A probe that someone `asked` for overrides a `Retry-After`, but never a `deliver_at`.
    pub async fn probe_candidate(&self, states: &[IndexState], asked: bool) -> Result<Option<DeliveryId>> {
        let owner = Owner::Endpoint(self.route.endpoint);
        let newest = self.deliveries.indexed(owner, self.shards.clone(), states, Order::Descending, None);
        let ids: Vec<_> = newest.take(PROBE_CANDIDATES).try_collect().await?;
        let (rows, moment) =
            (self.deliveries.rows(self.route.project, &ids).await?, self.deliveries.moment());
        let is_ready =
            |row: &Delivery| (asked && row.attempt_count > 0) || row.earliest(&moment) <= moment.now;
        let usable = rows.into_iter().filter(|row| row.is_in(states) && is_ready(row));
        Ok(usable.min_by_key(|row| row.attempt_count).map(|row| row.id()))
    }
}
