//! A replay's progress. It only moves deliveries into the endpoint's backlog, a few seconds' worth at a time,
//! so the endpoint's drain keeps it within the rate limit, the circuit and fairness.

use futures::{StreamExt, TryStreamExt};

use super::{Include, Job, JobStatus};
use crate::delivery::{Delivery, Shelf, State};
use crate::endpoint::{Backlog, Endpoint, EndpointState, PayloadFields};
use crate::engine::Engine;
use crate::error::Result;
use crate::event::{Entry, Target, Window};
use crate::id::{DeliveryId, EventId};
use crate::ports::Order;
use crate::project::Snapshot;
use crate::sweep::{Chore, Step};
use crate::time::{SECOND, Time};

const EVENTS_A_STEP: usize = 1000;

/// What one step found.
#[derive(Default)]
struct Found {
    deliveries: Vec<Delivery>,
    scanned: usize,
    /// Where the next step starts, if anything may be left.
    rest: Option<EventId>,
}

impl Chore for Job {
    fn due(&self) -> Option<Time> {
        self.due
    }

    async fn step(mut self, engine: &Engine) -> Result<Step<Self>> {
        let now = engine.now();
        let Some(project) = engine.project_of(&self.route).await? else { return Ok(Step::Finished) };
        let endpoint = project.endpoint_at(&self.route);
        let Some(endpoint) =
            endpoint.filter(|endpoint| self.view.dry_run || endpoint.state != EndpointState::Disabled)
        else {
            return Ok(Step::Next(self.ended(JobStatus::Cancelled, engine)));
        };
        let room = if self.view.dry_run {
            EVENTS_A_STEP
        } else {
            let backlog = Backlog::of(engine, &project, &self.route);
            backlog.room_on(Shelf::Held, backlog.paced_window(endpoint).await?).await?
        };
        let found = match self.view.include {
            Include::Dead => self.dead_letters(engine, &project, room).await?,
            Include::Missed | Include::All => self.events(engine, &project, endpoint, room).await?,
        };
        self.view.scanned += found.scanned as u64;
        self.view.matched += found.deliveries.len() as u64;
        if !self.view.dry_run {
            let replays = found.deliveries.into_iter().map(|known| self.replay(engine, &project, known));
            self.view.replayed +=
                engine.try_each(replays).await?.into_iter().filter(|replayed| *replayed).count() as u64;
        }
        let Some(rest) = found.rest else { return Ok(Step::Next(self.ended(JobStatus::Done, engine))) };
        let stopped = endpoint.state == EndpointState::Paused || endpoint.condition.circuit_is_open();
        let wait = if room > 0 {
            0
        } else if stopped {
            5
        } else {
            1
        };
        Ok(Step::Next(Self { from: rest, due: Some(now + wait * SECOND), ..self }))
    }
}

impl Job {
    async fn dead_letters(&self, engine: &Engine, project: &Snapshot, room: usize) -> Result<Found> {
        let (after, before) = (DeliveryId::first_of(self.from), self.before);
        let ids =
            engine.shelved(project, Some(self.route.endpoint), &[Shelf::Dead], Order::Ascending, Some(after));
        let ids = ids.try_take_while(|id| std::future::ready(Ok(id.event < before)));
        let mut ids: Vec<_> = ids.take(room + 1).try_collect().await?;
        let rest = ids.split_off(room.min(ids.len())).first().map(|id| id.event);
        let rows = engine.try_each(ids.iter().map(|id| engine.delivery_row(project, *id))).await?;
        let wanted = |row: &Delivery| {
            (matches!(row.state, State::Dead { .. }) || row.replayed_by.contains(&self.number))
                && !row.erased
                && engine.is_row_retained(row)
        };
        let deliveries = rows.into_iter().flatten().map(|row| row.value).filter(wanted).collect();
        Ok(Found { deliveries, scanned: ids.len(), rest })
    }

    async fn events(
        &self,
        engine: &Engine,
        project: &Snapshot,
        endpoint: &Endpoint,
        room: usize,
    ) -> Result<Found> {
        let mut entries =
            engine.log(project, Window { from: self.from, before: self.before }, Order::Ascending);
        let mut found = Found::default();
        while let Some(entry) = entries.try_next().await? {
            let wanted = self.wanted(engine, project, endpoint, &entry).await?;
            if found.scanned == EVENTS_A_STEP || (wanted.is_some() && found.deliveries.len() == room) {
                return Ok(Found { rest: Some(entry.event.id), ..found });
            }
            found.scanned += 1;
            found.deliveries.extend(wanted);
        }
        Ok(found)
    }

    async fn wanted(
        &self,
        engine: &Engine,
        project: &Snapshot,
        endpoint: &Endpoint,
        entry: &Entry,
    ) -> Result<Option<Delivery>> {
        let (event, own) = (&entry.event, endpoint.route.endpoint);
        if event.facts.erased || event.facts.test {
            return Ok(None);
        }
        if let Some(row) = entry.row(own) {
            let finished = self.view.include == Include::All && !row.is_owed() && engine.is_row_retained(row);
            return Ok((finished || row.replayed_by.contains(&self.number)).then(|| row.clone()));
        }
        if engine.now().since(event.start()) >= engine.settings.retention {
            return Ok(None);
        }
        // One that the event lists, and that has no row, is on its way already.
        if event.facts.targets.iter().any(|target| target.endpoint == own)
            || !endpoint.subscribes_to(&event.facts.event_type)
        {
            return Ok(None);
        }
        if !endpoint.filter.is_empty() {
            let payload = engine.payload_of(event).await?;
            if !payload.is_some_and(|payload| endpoint.filter.passes(&mut PayloadFields::new(&payload))) {
                return Ok(None);
            }
        }
        Ok(Some(engine.blank_delivery(project, event, &Target::new(own, endpoint.id()))))
    }

    /// Says whether this job has replayed it, now or before a crash.
    async fn replay(&self, engine: &Engine, project: &Snapshot, known: Delivery) -> Result<bool> {
        let mut ours = false;
        let replay = |row: Option<&Delivery>| {
            ours = row.is_some_and(|row| row.replayed_by.contains(&self.number));
            let row = match row {
                None => known.clone(),
                Some(row) if ours || row.is_owed() || row.erased || row.state != known.state => return None,
                Some(row) => row.clone().anew(),
            };
            ours = true;
            Some(engine.held(row.by_job(self.number)))
        };
        engine.edit_delivery(engine.delivery_row(project, known.id()).await?, replay).await?;
        Ok(ours)
    }
}
