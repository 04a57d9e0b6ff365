//! Replay jobs: an endpoint's deliveries over a stretch of time, sent again.

mod step;

use std::sync::Arc;

use futures::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::access::{Access, Manage, Reads};
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::event::Window;
use crate::id::{EventId, Incarnation};
use crate::json::words;
use crate::message::Route;
use crate::page::{Page, Paging, Seen};
use crate::ports::{Expect, Key, Listing, Order};
use crate::store::{Record, Stored, keys, range};
use crate::sweep::Chore;
use crate::time::{DAY, Time};

words! {
    pub enum Include {
        Dead = "dead",
        /// Events that match the endpoint and got no delivery.
        Missed = "missed",
        All = "all",
    }
}

words! {
    pub enum JobStatus {
        Running = "running",
        Done = "done",
        Cancelled = "cancelled",
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewReplay {
    /// Events created at or after this. Absent means all that are kept.
    pub since: Option<Timestamp>,
    /// Events created before this. Absent means up to now.
    pub until: Option<Timestamp>,
    /// Only counts.
    pub dry_run: Option<bool>,
    pub include: Option<Include>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Job)]
pub struct JobView {
    pub id: String,
    pub endpoint_id: String,
    pub include: Include,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub dry_run: bool,
    pub status: JobStatus,
    /// Events or dead letters looked at so far.
    pub scanned: u64,
    /// Those of them that are to be sent.
    pub matched: u64,
    /// Those handed to the endpoint's backlog. A dry run has none.
    pub replayed: u64,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    /// Starts with the time, so that jobs sort by it.
    number: Incarnation,
    route: Arc<Route>,
    view: JobView,
    /// The events that are left.
    from: EventId,
    before: EventId,
    due: Option<Time>,
    /// By the engine's time, unlike the view's.
    #[serde(default)]
    finished_at: Option<Time>,
}

impl Record for Job {
    fn key(&self) -> Key {
        Key::new(keys::jobs(self.route.project), self.number.to_string())
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }

    fn expires(&self) -> Option<Time> {
        self.finished_at.map(|at| at + 30 * DAY)
    }
}

impl Job {
    fn ended(mut self, status: JobStatus, engine: &Engine) -> Self {
        let now = engine.now();
        (self.view.status, self.view.finished_at) = (status, Some(engine.clock.show(now)));
        (self.due, self.finished_at) = (None, Some(now));
        self
    }
}

fn job_key<R>(access: &Access<R>, id: &str) -> Result<Key> {
    let number = id.strip_prefix("job_").and_then(|number| number.parse::<Incarnation>().ok());
    let number = number.ok_or_else(|| Error::not_found("job", id))?;
    Ok(Key::new(keys::jobs(access.project.incarnation), number.to_string()))
}

impl Engine {
    pub async fn start_replay(
        &self,
        access: &Access<Manage>,
        endpoint_id: &str,
        new: NewReplay,
    ) -> Result<JobView> {
        let (endpoint, now) = (access.project.existing_endpoint(endpoint_id)?, self.now());
        let (include, dry_run) = (new.include.unwrap_or(Include::Dead), new.dry_run.unwrap_or(false));
        let window = Window::of(new.since, new.until, &self.clock)?.not_from(Some(self.present()));
        if !dry_run {
            endpoint.check_enabled()?;
            // A replay says that the receiver is back, so an open circuit is tried at once.
            if endpoint.condition.circuit_is_open() {
                self.resume(&access.project, &endpoint.route).await?;
            }
            if include != Include::Dead {
                let backfill = self.change_endpoint(&access.project, &endpoint.route, |endpoint, _| {
                    endpoint.backfilled_until = endpoint.backfilled_until.max(window.before.time());
                    Ok(true)
                });
                backfill.await?;
            }
        }
        let number = Incarnation(now.0 << 20 | self.random() >> 44);
        let view = JobView {
            id: format!("job_{number}"),
            endpoint_id: endpoint_id.to_owned(),
            include,
            since: new.since,
            until: new.until,
            dry_run,
            status: JobStatus::Running,
            scanned: 0,
            matched: 0,
            replayed: 0,
            created_at: self.clock.show(now),
            finished_at: None,
        };
        let job = Job {
            number,
            route: endpoint.route.clone(),
            view,
            from: window.from,
            before: window.before,
            due: Some(now),
            finished_at: None,
        };
        let job = self.synced.put(job, Expect::Absent).await?.done();
        let job = job.ok_or_else(|| Error::unavailable("two jobs drew the same id"))?;
        self.wake(&job, 0).await;
        access.audit("replay.start", &job.view.id);
        Ok(job.value.view)
    }

    pub async fn get_job(&self, access: &Access<impl Reads>, id: &str) -> Result<JobView> {
        let job = self.store.get::<Job>(&job_key(access, id)?).await?;
        job.map(|job| job.value.view).ok_or_else(|| Error::not_found("job", id))
    }

    /// What the job has already handed to the endpoint, a few seconds' worth, is still sent.
    pub async fn cancel_job(&self, access: &Access<Manage>, id: &str) -> Result<JobView> {
        let cancel = |job: Option<&Job>| {
            Some(job.filter(|job| job.due.is_some())?.clone().ended(JobStatus::Cancelled, self))
        };
        let job = self
            .synced
            .update(&job_key(access, id)?, cancel)
            .await?
            .ok_or_else(|| Error::not_found("job", id))?;
        access.audit("replay.cancel", id);
        Ok(job.value.view)
    }

    pub async fn list_jobs(&self, access: &Access<impl Reads>, paging: &Paging) -> Result<Page<JobView>> {
        let all = range(keys::jobs(access.project.incarnation)).in_order(Order::Descending);
        let jobs = self.store.records(all.after(paging.after()?.as_deref()));
        let seen = |job: Stored<Job>| Seen {
            position: job.number.to_string(),
            found: Some(job.value.view),
            cost: 1,
        };
        paging.fill(jobs.map_ok(seen)).await
    }
}
