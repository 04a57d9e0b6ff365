//! Starting, reading and cancelling replay jobs. Their steps are in `jobs::replay`.

use std::sync::Arc;

use futures::TryStreamExt;
use hookspan_api::{Include, JobStatus, JobView, NewReplay, Page, Paging};
use hookspan_model::health::Observation;
use hookspan_model::id::Incarnation;
use hookspan_model::{Error, Result};

use super::paging::{Pager, Step};
use super::{Access, Manage, Reads};
use crate::flow::HealthTracker;
use crate::jobs::replay::Job;
use crate::ports::{Expect, ItemKey, Order};
use crate::process::Process;
use crate::repos::event_ids::EventIds;
use crate::repos::log::Period;
use crate::repos::project_editor::Edit;
use crate::repos::projects::Projects;
use crate::store::{Store, Stored, item_keys, range};
use crate::tasks::Waker;

pub struct ReplayService {
    pub(crate) store: Store,
    pub(crate) waker: Waker,
    pub(crate) process: Process,
    pub(crate) projects: Arc<Projects>,
    pub(crate) ids: Arc<EventIds>,
    pub(crate) health: Arc<HealthTracker>,
}

fn job_key<R>(access: &Access<R>, id: &str) -> Result<ItemKey> {
    let number = id.strip_prefix("job_").and_then(|number| number.parse().ok());
    Ok(item_keys::job(access.project.incarnation, number.ok_or_else(|| Error::not_found("job", id))?))
}

impl ReplayService {
    pub async fn start(&self, access: &Access<Manage>, endpoint_id: &str, new: NewReplay) -> Result<JobView> {
        let (project, endpoint, now) =
            (&access.project, access.project.existing_endpoint(endpoint_id)?, self.process.now());
        let (include, dry_run) = (new.include.unwrap_or(Include::Dead), new.dry_run.unwrap_or(false));
        let ids = Period::new(new.since, new.until)?.ids(&self.process).ending_before(self.ids.present());
        if !dry_run {
            endpoint.check_enabled()?;
            // A replay says that the receiver is back, so an open circuit is tried at once.
            if endpoint.condition.circuit_is_open() {
                self.health.observe(project, endpoint, Observation::ResumeAsked).await?;
            }
            if include != Include::Dead {
                let backfill =
                    self.projects.edit(project).without_waiting().endpoint(&endpoint.route, |endpoint, _| {
                        endpoint.backfilled_until = endpoint.backfilled_until.max(ids.before.time());
                        Ok(Edit::Save)
                    });
                backfill.await?;
            }
        }

        let number = Incarnation(now.0 << 20 | self.process.random() >> 44);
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
            created_at: self.process.show(now),
            finished_at: None,
        };
        let (route, from, before) = (endpoint.route.clone(), ids.from, ids.before);
        let job = Job { number, route, view, from, before, due: Some(now), finished_at: None };
        let job = self
            .waker
            .start(job, Expect::Absent)
            .await?
            .done()
            .ok_or_else(|| Error::unavailable("two jobs drew the same id"))?;
        access.audit("replay.start", &job.view.id);
        Ok(job.value.view)
    }

    pub async fn get(&self, access: &Access<impl Reads>, id: &str) -> Result<JobView> {
        let job = self.store.get::<Job>(&job_key(access, id)?).await?;
        job.map(|job| job.value.view).ok_or_else(|| Error::not_found("job", id))
    }

    /// What the job has already handed to the endpoint, a few seconds' worth, is still sent.
    pub async fn cancel(&self, access: &Access<Manage>, id: &str) -> Result<JobView> {
        let cancel = |job: Option<&Job>| {
            Some(job.filter(|job| job.due.is_some())?.clone().ended(JobStatus::Cancelled, &self.process))
        };
        let job = self
            .store
            .update(&job_key(access, id)?, cancel)
            .await?
            .ok_or_else(|| Error::not_found("job", id))?;
        access.audit("replay.cancel", id);
        Ok(job.value.view)
    }

    pub async fn list(&self, access: &Access<impl Reads>, paging: &Paging) -> Result<Page<JobView>> {
        let pager = Pager::new(paging)?;
        let all = range(item_keys::jobs(access.project.incarnation)).in_order(Order::Descending);
        let step = |job: Stored<Job>| Step {
            position: job.number.to_string(),
            found: Some(job.value.view),
            cost: 1,
        };
        pager.fill(self.store.records(all.after(pager.after.as_deref())).map_ok(step)).await
    }
}
