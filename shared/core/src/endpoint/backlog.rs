//! What one endpoint is owed, as the index lists it, in all of its project's shards or in one.

use std::ops::Range;

use futures::{StreamExt, TryStreamExt};

use super::Endpoint;
use super::circuit::Pulse;
use crate::delivery::{Delivery, Mode, Shelf};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::DeliveryId;
use crate::message::Route;
use crate::ports::{Index, Order};
use crate::project::Snapshot;
use crate::store::{Stored, keys};

pub(super) const ROWS_A_STEP: usize = 250;

/// A window is how many deliveries may be released and not yet attempted: about so many seconds' worth.
pub(super) const WINDOW_SECONDS: usize = 4;

/// The widest that one chore keeps.
pub(super) const WIDEST_WINDOW: usize = WINDOW_SECONDS * ROWS_A_STEP;

pub(crate) struct Backlog<'a> {
    pub(super) engine: &'a Engine,
    pub(super) project: &'a Snapshot,
    pub(super) route: &'a Route,
    pub(super) shards: Range<u8>,
}

impl<'a> Backlog<'a> {
    pub fn of(engine: &'a Engine, project: &'a Snapshot, route: &'a Route) -> Self {
        Self { engine, project, route, shards: 0..project.shards }
    }

    pub(super) async fn ids(
        &self,
        shelves: &[Shelf],
        order: Order,
        after: Option<DeliveryId>,
        most: usize,
    ) -> Result<Vec<DeliveryId>> {
        let owner = (Index::Endpoint, self.route.endpoint);
        self.engine
            .shelved_in(owner, self.shards.clone(), shelves, order, after)
            .take(most)
            .try_collect()
            .await
    }

    pub(super) async fn pulse(&self) -> Result<Option<Stored<Pulse>>> {
        self.engine.store.get(&keys::pulse(self.route)).await
    }

    /// The window that the endpoint's pace allows, over all shards.
    pub async fn paced_window(&self, endpoint: &Endpoint) -> Result<usize> {
        Ok(self.window_by(endpoint, self.pulse().await?.as_deref()))
    }

    pub(super) fn window_by(&self, endpoint: &Endpoint, pulse: Option<&Pulse>) -> usize {
        let rate = self.engine.rate(self.project, endpoint, pulse);
        rate.map_or(usize::MAX, |rate| (rate * WINDOW_SECONDS as f64) as usize)
    }

    /// How many more one step may put on `shelf`.
    pub async fn room_on(&self, shelf: Shelf, window: usize) -> Result<usize> {
        let window = window.clamp(1, WIDEST_WINDOW);
        let there = self.ids(&[shelf], Order::Ascending, None, window).await?;
        Ok((window - there.len()).min(ROWS_A_STEP))
    }

    /// Edits those that are really on one of the shelves, since the index may lag, and are not being sent.
    pub(super) async fn edit(
        &self,
        ids: &[DeliveryId],
        shelves: &[Shelf],
        edit: impl Fn(Delivery) -> Option<Delivery> + Sync,
    ) -> Result<usize> {
        let edit = |row: &Delivery| {
            let on_shelf = row.shelf().is_some_and(|shelf| shelves.contains(&shelf));
            (on_shelf && !row.is_claimed(self.engine.now())).then(|| edit(row.clone())).flatten()
        };
        self.engine.edit_deliveries(self.project, ids, edit).await
    }

    /// Releases the oldest that are held. `None` says that none is.
    pub(super) async fn release_held(&self, room: usize) -> Result<Option<usize>> {
        let (engine, ids) =
            (self.engine, self.ids(&[Shelf::Held], Order::Ascending, None, room.max(1)).await?);
        if ids.is_empty() {
            return Ok(None);
        }
        let release = |row| Some(engine.queued(row, engine.now(), Mode::Released));
        self.edit(&ids[..room.min(ids.len())], &[Shelf::Held], release).await.map(Some)
    }
}
