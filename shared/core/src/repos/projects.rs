//! Reading projects with their endpoints.
//!
//! Every change to an endpoint rewrites its project's item in the same transaction, so one small read tells
//! whether a cached snapshot still holds.

use std::sync::Arc;
use std::time::Duration;

use futures::TryStreamExt;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::project::{OPERATOR_PROJECT, Project, Snapshot};
use hookspan_model::time::Time;
use hookspan_model::words::Health;
use hookspan_model::{Error, Result, text};

use crate::ports::{Expect, Index, IndexEntry, IndexKey, ItemKey};
use crate::process::Process;
use crate::store::{Freshness, Leased, Put, Record, Scan, Store, item_keys, range};
use crate::tasks::Waker;
use crate::timing::Timing;

/// A project has so many shards once it has had some 2,000 events a second.
const VERY_BUSY_SHARDS: u8 = 16;

impl Record for Project {
    fn key(&self) -> ItemKey {
        item_keys::project(&self.id)
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        vec![IndexKey { index: Index::Project, key: ItemKey::new(item_keys::ALL_PROJECTS, &self.id) }]
    }
}

impl Record for Endpoint {
    fn key(&self) -> ItemKey {
        item_keys::endpoint(&self.route)
    }

    fn index_keys(&self) -> Vec<IndexKey> {
        // A deleted project's endpoints linger for a while under its id, so the incarnation is in the key.
        let sort = format!("{} {} {}", self.route.project_id, self.id(), self.route.project);
        let mut keys =
            vec![IndexKey { index: Index::Project, key: ItemKey::new(item_keys::ALL_ENDPOINTS, &sort) }];
        if let health @ (Health::Slow | Health::Failing) = self.condition.health() {
            let key = ItemKey::new(item_keys::endpoints_by_health(health.name()), sort);
            keys.push(IndexKey { index: Index::Endpoint, key });
        }
        keys
    }

    /// A release that knows nothing of sealed credentials would send the masks in their place.
    fn format(&self) -> u8 {
        if self.credentials.is_some() { 2 } else { 1 }
    }
}

pub(super) fn lease_of(project: &Project, timing: &Timing) -> Duration {
    if project.shards >= VERY_BUSY_SHARDS { timing.long_lease } else { timing.lease }
}

pub struct Projects {
    pub(super) store: Store,
    pub(super) waker: Waker,
    pub(super) process: Process,
    pub(super) timing: Timing,
    pub(super) cache: Leased<Arc<Snapshot>>,
}

impl Projects {
    pub fn new(store: Store, waker: Waker, process: Process, timing: Timing) -> Self {
        let cache = Leased::new(&store, move |project: &Arc<Snapshot>| lease_of(project, &timing));
        Self { store, waker, process, timing, cache }
    }

    /// The project with every change that has been acknowledged.
    pub async fn get(&self, id: &str) -> Result<Option<Arc<Snapshot>>> {
        if !text::is_name(id) {
            return Ok(None);
        }
        self.cache.get(id, Freshness::Leased, |cached| self.read(id, cached)).await
    }

    pub async fn existing(&self, id: &str) -> Result<Arc<Snapshot>> {
        self.get(id).await?.ok_or_else(|| Error::not_found("project", id))
    }

    /// Like `get`, but returns `None` only if that incarnation is really deleted.
    pub async fn incarnation(&self, id: &str, incarnation: Incarnation) -> Result<Option<Arc<Snapshot>>> {
        match self.get(id).await? {
            Some(project) if project.incarnation != incarnation => self.latest(id, incarnation).await,
            found => Ok(found),
        }
    }

    /// The route's project. If it lacks the route's endpoint, that endpoint is really deleted.
    pub async fn of(&self, route: &Route) -> Result<Option<Arc<Snapshot>>> {
        match self.incarnation(&route.project_id, route.project).await? {
            // A publisher may have seen a new endpoint before this process has.
            Some(project) if project.endpoint_at(route).is_none() => self.latest_of(route).await,
            found => Ok(found),
        }
    }

    /// The project with every change that has been written, acknowledged or not.
    pub async fn latest(&self, id: &str, incarnation: Incarnation) -> Result<Option<Arc<Snapshot>>> {
        let project = self.cache.get(id, Freshness::Latest, |cached| self.read(id, cached)).await?;
        Ok(project.filter(|project| project.incarnation == incarnation))
    }

    pub async fn latest_of(&self, route: &Route) -> Result<Option<Arc<Snapshot>>> {
        self.latest(&route.project_id, route.project).await
    }

    pub async fn latest_endpoint(&self, route: &Route) -> Result<Endpoint> {
        let endpoint = self.latest_of(route).await?.and_then(|project| project.endpoint_at(route).cloned());
        endpoint.ok_or_else(|| Error::not_found("endpoint", &route.endpoint_id))
    }

    /// The copy in memory, if it has the revision that a publisher saw, and the last time at which it surely had
    /// every acknowledged change. It may be past its lease: any change that it lacks came after the
    /// publisher's event, and a change has a second to take hold.
    pub fn cached_at_revision(&self, id: &str, revision: u64) -> Option<(Arc<Snapshot>, Time)> {
        let ((read_at, project), now) = (self.cache.last_read(id)?, self.process.now());
        let current_at = now.min(read_at + lease_of(&project, &self.timing));
        let is_recent = (read_at..read_at + self.timing.long_lease).contains(&now);
        (is_recent && project.revision == revision).then_some((project, current_at))
    }

    /// The ids of the projects that follow `after`, as far as the index knows.
    pub fn listed(&self, after: Option<&str>) -> Scan<IndexEntry> {
        self.store.entries(Index::Project, range(item_keys::ALL_PROJECTS).after(after))
    }

    pub async fn next_id(&self, after: Option<&str>) -> Result<Option<String>> {
        let projects = range(item_keys::ALL_PROJECTS).after(after).first_page(1);
        Ok(self.store.entries(Index::Project, projects).try_next().await?.map(|entry| entry.sort))
    }

    /// The endpoints of all projects, as far as the index knows. It lists the healthy only among all.
    pub fn listed_endpoints(&self, health: Option<Health>, after: Option<&str>) -> Scan<IndexEntry> {
        let (index, partition) = match health {
            None | Some(Health::Healthy) => (Index::Project, item_keys::ALL_ENDPOINTS.to_owned()),
            Some(health) => (Index::Endpoint, item_keys::endpoints_by_health(health.name())),
        };
        self.store.entries(index, range(partition).after(after))
    }

    /// The endpoint that an entry of `listed_endpoints` stands for.
    pub async fn listed_endpoint(&self, entry: &IndexEntry) -> Result<Option<Endpoint>> {
        let Some(project) = self.get(entry.sort.split(' ').next().unwrap_or_default()).await? else {
            return Ok(None);
        };
        Ok(project.endpoint(&entry.key.sort).filter(|endpoint| endpoint.key() == entry.key).cloned())
    }

    /// One project's record alone, with no cache and no endpoints.
    pub async fn record(&self, id: &str) -> Result<Option<Project>> {
        Ok(self.store.get(&item_keys::project(id)).await?.map(|stored| stored.value))
    }

    pub async fn create(&self, project: Project) -> Result<Put<Project>> {
        self.store.put(project, Expect::Absent).await
    }

    async fn read(&self, id: &str, cached: Option<Arc<Snapshot>>) -> Result<Option<Arc<Snapshot>>> {
        let mut stored = self.store.get::<Project>(&item_keys::project(id)).await?;
        if stored.is_none() && id == OPERATOR_PROJECT {
            let project = Project::new(id, Incarnation(self.process.random()), self.process.now());
            stored =
                match self.create(Project { name: Some("Notices to the operator".into()), ..project }).await?
                {
                    Put::Done(made) => Some(made),
                    Put::Lost(other) => other,
                };
        }
        let Some(stored) = stored else { return Ok(None) };
        if let Some(cached) = cached.filter(|cached| cached.revision == stored.revision) {
            return Ok(Some(cached));
        }
        let endpoints = self.store.records(range(item_keys::endpoints(stored.incarnation)));
        let mut endpoints: Vec<Endpoint> = endpoints.map_ok(|stored| stored.value).try_collect().await?;
        endpoints.shrink_to_fit();
        Ok(Some(Arc::new(Snapshot { project: stored.value, revision: stored.revision, endpoints })))
    }
}
