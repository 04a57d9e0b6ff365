//! One chore, like one partition, releases only a few hundred deliveries a second. So a large backlog in a
//! project that has been spread gets a chore for each shard. They only add speed: the drain does what they leave.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::backlog::{Backlog, WIDEST_WINDOW, WINDOW_SECONDS};
use super::{Endpoint, EndpointState};
use crate::delivery::Shelf;
use crate::engine::Engine;
use crate::error::Result;
use crate::message::Route;
use crate::ports::{Expect, Key, Listing};
use crate::store::{Record, keys};
use crate::sweep::{Chore, Step};
use crate::time::{SECOND, Time};

/// Each takes three of the 1,000 writes a second of its partition, and publishers need the rest.
const ROWS_A_SECOND: usize = 200;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct ShardDrain {
    route: Arc<Route>,
    shard: u8,
    due: Time,
    window: usize,
}

impl Record for ShardDrain {
    fn key(&self) -> Key {
        keys::shard_drain(&self.route, self.shard)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for ShardDrain {
    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let due = engine.now() + SECOND;
        let Some(project) = engine.project_of(&self.route).await? else { return Ok(Step::Finished) };
        let takes = |endpoint: &&Endpoint| {
            endpoint.state == EndpointState::Active && !endpoint.condition.circuit_is_open()
        };
        let Some(endpoint) = project.endpoint_at(&self.route).filter(takes) else {
            return Ok(Step::Finished);
        };
        let backlog =
            Backlog { shards: self.shard..self.shard + 1, ..Backlog::of(engine, &project, &self.route) };
        let (paced, shards) = (backlog.paced_window(endpoint).await?, usize::from(project.shards));
        if paced <= WIDEST_WINDOW {
            return Ok(Step::Finished);
        }
        let window = self.window.max(WIDEST_WINDOW / shards).min(paced / shards);
        let room = backlog.room_on(Shelf::Released, window).await?;
        if backlog.release_held(room.min(ROWS_A_SECOND)).await?.is_none() {
            return Ok(Step::Finished);
        }
        // The room is what was sent since the last step. Following it keeps the rate rising gently, and keeps
        // the queue short for other projects if the receiver or the functions are the limit.
        let window = (room * WINDOW_SECONDS).clamp(window * 3 / 4, window * 5 / 4);
        Ok(Step::Next(Self { due, window, ..self }))
    }
}

impl Backlog<'_> {
    /// Those that are running go on as they are.
    pub(super) async fn start_shard_drains(&self) -> Result<()> {
        let (engine, route) = (self.engine, &Arc::new(self.route.clone()));
        let start = |shard| async move {
            let drain = ShardDrain { route: route.clone(), shard, due: engine.now(), window: 0 };
            if let Some(stored) = engine.store.put(drain, Expect::Absent).await?.done() {
                engine.wake(&stored, 0).await;
            }
            Ok(())
        };
        engine.try_each(self.shards.clone().map(start)).await.map(drop)
    }
}
