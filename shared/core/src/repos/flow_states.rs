//! Endpoints' flow states: the part of their health and pace that changes often.

use std::sync::Arc;

use hookspan_model::Result;
use hookspan_model::health::FlowState;
use hookspan_model::id::Route;
use hookspan_model::time::{DAY, Time};
use serde::{Deserialize, Serialize};

use crate::ports::{Durability, ItemKey};
use crate::process::Process;
use crate::store::{Expires, Record, Store, Stored, item_keys};

#[derive(Clone, Serialize, Deserialize)]
pub struct FlowRecord {
    route: Arc<Route>,
    touched: Time,
    #[serde(flatten)]
    pub state: FlowState,
}

impl Record for FlowRecord {
    fn key(&self) -> ItemKey {
        item_keys::flow_state(&self.route)
    }

    fn expires(&self) -> Expires {
        Expires::At(self.touched + 60 * DAY)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

#[derive(Clone)]
pub struct FlowStates {
    pub store: Store,
    pub process: Process,
}

impl FlowStates {
    pub async fn record(&self, route: &Route) -> Result<Option<Stored<FlowRecord>>> {
        self.store.get(&item_keys::flow_state(route)).await
    }

    pub async fn get(&self, route: &Route) -> Result<FlowState> {
        Ok(self.record(route).await?.map(|record| record.value.state).unwrap_or_default())
    }

    /// Writes only if `edit` changes something.
    pub async fn update(&self, route: &Arc<Route>, mut edit: impl FnMut(&mut FlowState)) -> Result<()> {
        let key = item_keys::flow_state(route);
        self.store.update(&key, |stored| self.edited(route, stored, &mut edit)).await.map(drop)
    }

    /// Like `update`, but starts from what the caller believes to be there, and makes at most so many writes.
    pub async fn update_from(
        &self,
        route: &Arc<Route>,
        known: Option<Stored<FlowRecord>>,
        tries: u32,
        mut edit: impl FnMut(&mut FlowState),
    ) -> Result<Option<Stored<FlowRecord>>> {
        self.store.update_from(known, tries, |stored| self.edited(route, stored, &mut edit)).await
    }

    fn edited(
        &self,
        route: &Arc<Route>,
        stored: Option<&FlowRecord>,
        edit: impl FnOnce(&mut FlowState),
    ) -> Option<FlowRecord> {
        let before = stored.map(|stored| stored.state.clone()).unwrap_or_default();
        let mut state = before.clone();
        edit(&mut state);
        (state != before).then(|| FlowRecord { route: route.clone(), touched: self.process.now(), state })
    }
}
