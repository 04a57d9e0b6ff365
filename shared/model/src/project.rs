//! A project: one of the operator's customers.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::endpoint::Endpoint;
use crate::id::{Incarnation, Route};
use crate::json::is_default;
use crate::time::Time;
use crate::{Error, Result};

/// The reserved project, through which the operator is told about the others.
pub const OPERATOR_PROJECT: &str = "hookspan";

#[derive(Clone, Serialize, Deserialize)]
pub struct Project {
    pub id: String,
    pub incarnation: Incarnation,
    pub name: Option<String>,
    pub max_endpoints: Option<u32>,
    pub created_at: Time,
    /// How many partitions its log is spread over. It only grows.
    pub shards: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spread_at: Time,
    /// Deliveries of events up to this time may have rows, so even their first attempts must claim them.
    pub claim_until: Time,
    /// A portal link works while this is the number that it was made under.
    pub portal_epoch: u32,
}

impl Project {
    pub fn new(id: &str, incarnation: Incarnation, now: Time) -> Self {
        Self {
            id: id.to_owned(),
            incarnation,
            name: None,
            max_endpoints: None,
            created_at: now,
            shards: 1,
            spread_at: Time::default(),
            claim_until: Time::default(),
            portal_epoch: 0,
        }
    }

    pub fn is_operator(&self) -> bool {
        self.id == OPERATOR_PROJECT
    }

    pub fn route(&self, endpoint_id: String, endpoint: Incarnation) -> Arc<Route> {
        Arc::new(Route { project_id: self.id.clone(), project: self.incarnation, endpoint_id, endpoint })
    }
}

/// A project with its endpoints, as they were at one moment.
pub struct Snapshot {
    pub project: Project,
    /// Changes with the project, and with any of its endpoints.
    pub revision: u64,
    /// Sorted by id.
    pub endpoints: Vec<Endpoint>,
}

impl Deref for Snapshot {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Snapshot {
    pub fn endpoint(&self, id: &str) -> Option<&Endpoint> {
        let place = self.endpoints.binary_search_by(|endpoint| endpoint.id().cmp(id));
        place.ok().map(|place| &self.endpoints[place])
    }

    pub fn existing_endpoint(&self, id: &str) -> Result<&Endpoint> {
        self.endpoint(id).ok_or_else(|| Error::not_found("endpoint", id))
    }

    /// The very endpoint that the route names, and not a later one with the same id.
    pub fn endpoint_at(&self, route: &Route) -> Option<&Endpoint> {
        self.endpoint(&route.endpoint_id).filter(|endpoint| endpoint.route.endpoint == route.endpoint)
    }
}
