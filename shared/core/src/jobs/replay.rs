//! A replay job: an endpoint's deliveries over a stretch of time, sent again. It only moves them into the
//! endpoint's backlog, a few seconds' worth at a time, so the drain keeps it within the pace and the circuit.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::Result;
use hookspan_model::delivery::{Change, Delivery, IndexState};
use hookspan_model::endpoint::{Endpoint, PayloadFields};
use hookspan_model::event::{Entry, Target};
use hookspan_model::id::{DeliveryId, EventId, Incarnation, Route};
use hookspan_model::project::Snapshot;
use hookspan_model::reports::JobView;
use hookspan_model::time::{DAY, SECOND, Time};
use hookspan_model::words::{EndpointState, Include, JobStatus};
use serde::{Deserialize, Serialize};

use crate::flow::{Backlog, Pacer};
use crate::ports::{ItemKey, Order};
use crate::process::Process;
use crate::repos::deliveries::{Deliveries, Owner};
use crate::repos::events::Events;
use crate::repos::log::{IdRange, Log, Period};
use crate::repos::projects::Projects;
use crate::store::{Expires, Record, item_keys};
use crate::tasks::{Progress, Task};

const EVENTS_A_STEP: usize = 1000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    /// Starts with the time, so that jobs sort by it.
    pub number: Incarnation,
    pub route: Arc<Route>,
    pub view: JobView,
    /// The events that are left.
    pub from: EventId,
    pub before: EventId,
    pub due: Option<Time>,
    /// By the engine's time, unlike the view's.
    #[serde(default)]
    pub finished_at: Option<Time>,
}

impl Record for Job {
    fn key(&self) -> ItemKey {
        item_keys::job(self.route.project, self.number)
    }

    fn due(&self) -> Option<Time> {
        self.due
    }

    fn expires(&self) -> Expires {
        self.finished_at.map_or(Expires::Never, |at| Expires::At(at + 30 * DAY))
    }
}

impl Job {
    pub fn ended(mut self, status: JobStatus, process: &Process) -> Self {
        let now = process.now();
        (self.view.status, self.view.finished_at) = (status, Some(process.show(now)));
        Self { due: None, finished_at: Some(now), ..self }
    }
}

/// What one step found.
#[derive(Default)]
struct Found {
    deliveries: Vec<Delivery>,
    scanned: usize,
    /// Where the next step starts, if anything may be left.
    rest: Option<EventId>,
}

pub struct Replayer {
    pub process: Process,
    pub projects: Arc<Projects>,
    pub log: Log,
    pub events: Events,
    pub deliveries: Arc<Deliveries>,
    pub pacer: Arc<Pacer>,
}

impl Task for Replayer {
    type Record = Job;

    const KINDS: &[&str] = &["jobs"];

    async fn step(&self, mut job: Job) -> Result<Progress<Job>> {
        let (now, dry_run) = (self.process.now(), job.view.dry_run);
        let Some(project) = self.projects.of(&job.route).await? else { return Ok(Progress::Finished) };
        let endpoint = project.endpoint_at(&job.route);
        let Some(endpoint) = endpoint.filter(|endpoint| dry_run || endpoint.state != EndpointState::Disabled)
        else {
            return Ok(Progress::Next(job.ended(JobStatus::Cancelled, &self.process)));
        };
        let room = if dry_run { EVENTS_A_STEP } else { self.room(&project, endpoint).await? };
        let mut found = match job.view.include {
            Include::Dead => self.dead_letters(&job, &project, room).await?,
            Include::Missed | Include::All => self.search_log(&job, &project, endpoint, room).await?,
        };
        let period = Period::new(job.view.since, job.view.until)?;
        found.deliveries.retain(|delivery| period.contains(delivery.event, &self.process));
        job.view.scanned += found.scanned as u64;
        job.view.matched += found.deliveries.len() as u64;
        if !dry_run {
            let replays = found.deliveries.iter().map(|seen| self.replay(job.number, seen));
            let rows = self.deliveries.store.try_each(replays).await?;
            // This counts what the job replayed before a crash, too.
            job.view.replayed +=
                rows.iter().filter(|row| row.replayed_by.contains(&job.number)).count() as u64;
        }

        let Some(rest) = found.rest else {
            return Ok(Progress::Next(job.ended(JobStatus::Done, &self.process)));
        };
        let wait = match room {
            0 if endpoint.state == EndpointState::Paused || endpoint.condition.circuit_is_open() => {
                5 * SECOND
            }
            0 => SECOND,
            _ => Duration::ZERO,
        };
        Ok(Progress::Next(Job { from: rest, due: Some(now + wait), ..job }))
    }
}

impl Replayer {
    /// How many more the endpoint's backlog may be given.
    async fn room(&self, project: &Snapshot, endpoint: &Endpoint) -> Result<usize> {
        let flow = self.pacer.flow_states.get(&endpoint.route).await?;
        let backlog =
            Backlog { deliveries: &self.deliveries, route: &endpoint.route, shards: 0..project.shards };
        backlog
            .room_in(IndexState::Held, Backlog::allowance_at(self.pacer.rate(project, endpoint, &flow)))
            .await
    }

    async fn dead_letters(&self, job: &Job, project: &Snapshot, room: usize) -> Result<Found> {
        let (owner, after, before) =
            (Owner::Endpoint(job.route.endpoint), DeliveryId::first_of(job.from), job.before);
        let ids = self.deliveries.indexed(
            owner,
            0..project.shards,
            &[IndexState::Dead],
            Order::Ascending,
            Some(after),
        );
        let mut ids: Vec<_> =
            ids.try_take_while(|id| ready(Ok(id.event < before))).take(room + 1).try_collect().await?;
        let rest = ids.split_off(room.min(ids.len())).first().map(|id| id.event);
        let wanted = |row: &Delivery| {
            (row.dead_reason().is_some() || row.replayed_by.contains(&job.number))
                && !row.erased
                && self.deliveries.retention.shows_delivery(row, self.process.now())
        };
        let rows = self.deliveries.rows(project.incarnation, &ids).await?;
        Ok(Found {
            deliveries: rows.into_iter().map(|row| row.value).filter(wanted).collect(),
            scanned: ids.len(),
            rest,
        })
    }

    async fn search_log(
        &self,
        job: &Job,
        project: &Snapshot,
        endpoint: &Endpoint,
        room: usize,
    ) -> Result<Found> {
        let mut entries =
            self.log.entries(project, IdRange { from: job.from, before: job.before }, Order::Ascending);
        let mut found = Found::default();
        while let Some(entry) = entries.try_next().await? {
            let wanted = self.wanted(job, project, endpoint, &entry).await?;
            if found.scanned == EVENTS_A_STEP || (wanted.is_some() && found.deliveries.len() == room) {
                return Ok(Found { rest: Some(entry.event.id), ..found });
            }
            found.scanned += 1;
            found.deliveries.extend(wanted);
        }
        Ok(found)
    }

    /// The entry's delivery to the endpoint, if the job is to send it.
    async fn wanted(
        &self,
        job: &Job,
        project: &Snapshot,
        endpoint: &Endpoint,
        entry: &Entry,
    ) -> Result<Option<Delivery>> {
        let (event, own, retention, now) =
            (&entry.event, endpoint.route.endpoint, &self.deliveries.retention, self.process.now());
        if event.facts.erased || event.facts.test {
            return Ok(None);
        }
        if let Some(row) = entry.row(own) {
            let is_finished =
                job.view.include == Include::All && !row.is_owed() && retention.shows_delivery(row, now);
            return Ok((is_finished || row.replayed_by.contains(&job.number)).then(|| row.clone()));
        }
        // A delivery that the event lists, and that has no row, is on its way already.
        if now.since(event.start()) >= retention.period
            || event.lists(own)
            || !endpoint.subscribes_to(&event.facts.event_type)
        {
            return Ok(None);
        }
        if !endpoint.filter.is_empty() {
            let payload = self.events.payload_of(event).await?;
            if !payload.is_some_and(|payload| endpoint.filter.passes(&mut PayloadFields::new(&payload))) {
                return Ok(None);
            }
        }
        Ok(Some(event.unrecorded(project, &Target::new(own, endpoint.id()))))
    }

    async fn replay(&self, job: Incarnation, seen: &Delivery) -> Result<Delivery> {
        let current = self.deliveries.current(seen).await?;
        Ok(self.deliveries.apply(current, Change::ReplayByJob { job, seen: &seen.state }).await?.row.value)
    }
}
