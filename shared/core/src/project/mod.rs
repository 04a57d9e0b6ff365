//! Projects. A project's item is the version of all its configuration: every change to an endpoint rewrites
//! it in the same transaction, so one small read tells whether a cached copy still holds.

mod change;
mod erase;
mod manage;

use std::ops::Deref;
use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};

pub(crate) use change::ProjectChange;
pub(crate) use erase::Erasure;
pub use manage::{NewProject, ProjectFields, ProjectView};

use crate::endpoint::Endpoint;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::id::Incarnation;
use crate::json::is_default;
use crate::message::{Route, Task};
use crate::ports::{Expect, Index, Key, Listing};
use crate::store::{Put, Record, Stored, keys, range};
use crate::text;
use crate::time::Time;
use crate::timing::Timing;

/// The reserved project, through which the operator is told about the others.
pub const OPERATOR_PROJECT: &str = "hookspan";

/// A project has so many shards once it has had some 2,000 events a second.
const VERY_BUSY_SHARDS: u8 = 16;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Project {
    pub id: String,
    pub incarnation: Incarnation,
    pub name: Option<String>,
    pub max_endpoints: Option<u32>,
    pub created_at: Time,
    /// How many partitions its log is spread over. It only grows.
    pub shards: u8,
    #[serde(default, skip_serializing_if = "is_default")]
    pub spread_at: Time,
    /// Deliveries of events up to this time have rows that a first attempt must read.
    pub claim_until: Time,
    pub portal_epoch: u32,
}

impl Record for Project {
    fn key(&self) -> Key {
        keys::project(&self.id)
    }

    fn listings(&self) -> Vec<Listing> {
        vec![Listing { index: Index::Project, key: Key::new(keys::ALL_PROJECTS, &self.id) }]
    }
}

impl Project {
    pub fn is_operator(&self) -> bool {
        self.id == OPERATOR_PROJECT
    }

    pub fn lease(&self, timing: &Timing) -> Duration {
        if self.shards >= VERY_BUSY_SHARDS { timing.long_lease } else { timing.lease }
    }
}

/// A project with its endpoints, which are sorted by id.
pub(crate) struct Snapshot {
    pub stored: Stored<Project>,
    pub endpoints: Vec<Endpoint>,
}

impl Deref for Snapshot {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.stored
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

    /// Not a later endpoint with the same id.
    pub fn endpoint_at(&self, route: &Route) -> Option<&Endpoint> {
        self.endpoint(&route.endpoint_id).filter(|endpoint| endpoint.route.endpoint == route.endpoint)
    }

    pub fn route(&self, endpoint_id: String, endpoint: Incarnation) -> Arc<Route> {
        Arc::new(Route { project_id: self.id.clone(), project: self.incarnation, endpoint_id, endpoint })
    }
}

impl Engine {
    pub(crate) async fn project(&self, id: &str) -> Result<Option<Arc<Snapshot>>> {
        if !text::is_name(id) {
            return Ok(None);
        }
        self.projects.get(id, |cached| self.read_project(id, cached)).await
    }

    pub(crate) async fn existing_project(&self, id: &str) -> Result<Arc<Snapshot>> {
        self.project(id).await?.ok_or_else(|| Error::not_found("project", id))
    }

    /// `None` only if that incarnation is really deleted.
    pub(crate) async fn project_as(
        &self,
        id: &str,
        incarnation: Incarnation,
    ) -> Result<Option<Arc<Snapshot>>> {
        match self.project(id).await? {
            Some(project) if project.incarnation != incarnation => self.project_anew(id, incarnation).await,
            found => Ok(found),
        }
    }

    /// The route's project. If it lacks the route's endpoint, that endpoint is really deleted.
    pub(crate) async fn project_of(&self, route: &Route) -> Result<Option<Arc<Snapshot>>> {
        match self.project_as(&route.project_id, route.project).await? {
            // A publisher may have seen a new endpoint before this process has.
            Some(project) if project.endpoint_at(route).is_none() => {
                self.project_anew(&route.project_id, route.project).await
            }
            found => Ok(found),
        }
    }

    /// The copy in memory, if it is the one that a publisher saw: its event is then older than any change that
    /// the copy lacks, and such a change has a second to take hold. Also gives a time at which it lacked none.
    pub(crate) fn project_as_published(&self, task: &Task) -> Option<(Arc<Snapshot>, Time)> {
        let (read_at, project) = self.projects.last_read(&task.route.project_id)?;
        let (now, lease) = (self.now(), project.lease(&self.timing));
        let recent = (read_at..read_at + self.timing.long_lease).contains(&now);
        (recent && task.revision == Some(project.stored.revision))
            .then(|| (project, now.min(read_at + lease)))
    }

    pub(crate) async fn project_anew(
        &self,
        id: &str,
        incarnation: Incarnation,
    ) -> Result<Option<Arc<Snapshot>>> {
        let project = self.projects.get_anew(id, |cached| self.read_project(id, cached)).await?;
        Ok(project.filter(|project| project.incarnation == incarnation))
    }

    async fn read_project(&self, id: &str, cached: Option<Arc<Snapshot>>) -> Result<Option<Arc<Snapshot>>> {
        let mut stored = self.store.get::<Project>(&keys::project(id)).await?;
        if stored.is_none() && id == OPERATOR_PROJECT {
            let project = Project { name: Some("Notices to the operator".into()), ..self.blank_project(id) };
            stored = match self.synced.put(project, Expect::Absent).await? {
                Put::Done(made) => Some(made),
                Put::Lost(other) => other,
            };
        }
        let Some(stored) = stored else { return Ok(None) };
        if let Some(cached) = cached.filter(|cached| cached.stored.revision == stored.revision) {
            return Ok(Some(cached));
        }
        let endpoints = self.store.records(range(keys::endpoints(stored.incarnation)));
        let mut endpoints: Vec<Endpoint> = endpoints.map_ok(|stored| stored.value).try_collect().await?;
        endpoints.shrink_to_fit();
        Ok(Some(Arc::new(Snapshot { stored, endpoints })))
    }

    fn blank_project(&self, id: &str) -> Project {
        Project {
            id: id.to_owned(),
            incarnation: Incarnation(self.random()),
            name: None,
            max_endpoints: None,
            created_at: self.now(),
            shards: 1,
            spread_at: Time::default(),
            claim_until: Time::default(),
            portal_epoch: 0,
        }
    }
}
