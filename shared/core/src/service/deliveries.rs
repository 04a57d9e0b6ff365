//! Reading, listing and replaying deliveries. Successes are listed from the log, and all else through an index.

use std::cmp::Reverse;
use std::future::ready;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use hookspan_api::{AttemptView, DeliveryQuery, DeliveryView, Page};
use hookspan_model::delivery::{Attempt, Change, Delivery, IndexState, State};
use hookspan_model::endpoint::Endpoint;
use hookspan_model::id::{DeliveryId, EventId};
use hookspan_model::project::{Project, Snapshot};
use hookspan_model::retention::Retention;
use hookspan_model::{Error, ErrorKind, Result};

use super::paging::{Pager, Step};
use super::{Access, Caller, Manage, Reads};
use crate::ports::Order;
use crate::process::Process;
use crate::repos::deliveries::{Deliveries, Owner};
use crate::repos::log::{IdRange, Log, Period};
use crate::repos::log_summaries::{Passage, Term};
use crate::repos::projects::Projects;
use crate::repos::repair_cursors::RepairCursors;

pub struct DeliveryService {
    pub(crate) process: Process,
    pub(crate) projects: Arc<Projects>,
    pub(crate) log: Log,
    pub(crate) cursors: Arc<RepairCursors>,
    pub(crate) deliveries: Arc<Deliveries>,
    pub(crate) retention: Retention,
}

impl DeliveryService {
    pub async fn get(&self, access: &Access<impl Reads>, id: &str) -> Result<DeliveryView> {
        Ok(self.full_view(self.existing(&access.project, id).await?, &access.permit.caller))
    }

    /// Newest first.
    pub async fn list(
        &self,
        access: &Access<impl Reads>,
        query: &DeliveryQuery,
    ) -> Result<Page<DeliveryView>> {
        let (project, pager, period) =
            (&*access.project, Pager::new(&query.paging())?, Period::new(query.since, query.until)?);
        let before = pager
            .position(|position| DeliveryId::from_bare(position).ok())?
            .unwrap_or(DeliveryId::first_of(EventId::MAX));
        let mut ids = period.ids(&self.process).ending_before(before.event.next());
        if let Some(id) = &query.event_id {
            let id: EventId =
                id.trim().parse().map_err(|_| Error::invalid("event_id", "use an id like evt_…"))?;
            ids = ids.starting_at(id).ending_before(id.next());
        }
        let endpoint = query.endpoint_id.as_deref().and_then(|id| project.endpoint(id.trim()));
        let search = Search {
            service: self,
            project,
            query,
            period,
            endpoint,
            before,
            read_ahead: pager.read_ahead(),
        };
        let source = match query.status.and_then(IndexState::of).filter(|_| query.event_id.is_none()) {
            None => search.in_log(ids),
            // Those that have no row yet are all ahead of the repair scan.
            Some(IndexState::Pending) => {
                let scanned = self.cursors.scanned_before(project).await?;
                let older = search.in_index(IndexState::Pending, ids.ending_before(scanned));
                search.in_log(ids.starting_at(scanned)).chain(older).boxed()
            }
            Some(state) => search.in_index(state, ids),
        };
        pager.fill(source).await
    }

    /// A finished delivery starts its schedule anew. One that is still owed is tried now.
    pub async fn replay(&self, access: &Access<Manage>, id: &str) -> Result<DeliveryView> {
        let (project, shown) = (&access.project, self.existing(&access.project, id).await?);
        let refusal =
            |why| Error::new(ErrorKind::Conflict, format!("the delivery cannot be replayed: {why}"));
        if shown.erased {
            return Err(refusal("its event is erased"));
        }
        project
            .endpoint_at(&shown.route)
            .ok_or_else(|| refusal("its endpoint is deleted"))?
            .check_enabled()?;
        let seen = self.deliveries.current(&shown).await?;
        if seen.state == State::Unrecorded {
            self.projects.require_claims(project, seen.event).await?;
        }
        let edited = self.deliveries.apply(seen.clone(), Change::Replay { seen: &seen }).await?;
        let view = self.full_view(edited.row.value.clone(), &access.permit.caller);
        self.process.tolerate("queue a replay", self.deliveries.follow_up(vec![Ok(edited)]).await);
        access.audit("delivery.replay", id);
        Ok(view)
    }

    async fn existing(&self, project: &Project, id: &str) -> Result<Delivery> {
        let missing = || Error::not_found("delivery", id);
        let wanted: DeliveryId = id.parse().map_err(|_| missing())?;
        let (entry, now) = (self.log.entry(project.incarnation, wanted.event).await?, self.process.now());
        let entry = entry.filter(|entry| self.retention.shows(entry, now)).ok_or_else(missing)?;
        self.retention
            .shown_deliveries(project, &entry, now)
            .into_iter()
            .find(|row| row.id() == wanted)
            .ok_or_else(missing)
    }

    fn view(&self, delivery: &Delivery) -> DeliveryView {
        let last = delivery.attempts.last();
        DeliveryView {
            id: delivery.id(),
            event_id: delivery.event,
            event_type: delivery.event_type.clone(),
            endpoint_id: delivery.route.endpoint_id.clone(),
            status: delivery.status(),
            next_attempt_at: delivery.next_attempt_at().map(|at| self.process.show(at)),
            created_at: self.process.show(delivery.event.time()),
            attempt_count: delivery.attempt_count,
            last_status_code: last.and_then(|last| last.status),
            last_error: last.and_then(|last| last.error.clone()),
            reason: delivery.dead_reason(),
            attempts: None,
        }
    }

    fn full_view(&self, delivery: Delivery, caller: &Caller) -> DeliveryView {
        let attempt = |mut attempt: Attempt| {
            // An attempt that an earlier release stored may still hold credentials.
            attempt.mask_url();
            if !caller.may::<Manage>() {
                attempt.hide_unmasked_response();
            }
            let Attempt { at, url, status, ms, error, response, masked: _ } = attempt;
            AttemptView {
                at: self.process.show(at),
                url,
                status_code: status,
                duration_ms: ms,
                error,
                response,
            }
        };
        let view = self.view(&delivery);
        DeliveryView { attempts: Some(delivery.attempts.into_iter().map(attempt).collect()), ..view }
    }
}

type Source<'a> = BoxStream<'a, Result<Step<DeliveryView>>>;

struct Search<'a> {
    service: &'a DeliveryService,
    project: &'a Snapshot,
    query: &'a DeliveryQuery,
    period: Period,
    /// `None` also if the one asked for is deleted: its deliveries are then found by its id alone.
    endpoint: Option<&'a Endpoint>,
    /// Only deliveries before this are wanted.
    before: DeliveryId,
    read_ahead: usize,
}

impl Search<'_> {
    fn wants(&self, row: &Delivery) -> bool {
        let is_to_endpoint = match (self.endpoint, &self.query.endpoint_id) {
            (Some(endpoint), _) => endpoint.route.endpoint == row.route.endpoint,
            (None, id) => id.as_deref().is_none_or(|id| id.trim() == row.route.endpoint_id),
        };
        is_to_endpoint
            && row.id() < self.before
            && self.query.event_type.as_deref().is_none_or(|name| name.trim() == row.event_type)
            && self.query.status.is_none_or(|status| status == row.status())
            && self.period.contains(row.event, &self.service.process)
    }

    fn in_log(&self, ids: IdRange) -> Source<'_> {
        let by_endpoint = self.endpoint.map(|own| Term::Endpoint {
            endpoint: own.route.endpoint,
            backfilled_until: own.backfilled_until,
        });
        let by_type = self.query.event_type.as_ref().map(|name| Term::Type(name.trim().into()));
        let term = by_type.or(by_endpoint).filter(|_| self.query.event_id.is_none());
        let steps = self.service.log.search(self.project, ids, term).map_ok(|passage| {
            let mut end =
                Step { position: DeliveryId::first_of(passage.position()).bare(), found: None, cost: 1 };
            let mut rows = Vec::new();
            if let Passage::Entry(entry) = passage {
                end.cost = entry.items();
                rows =
                    self.service.retention.shown_deliveries(self.project, &entry, self.service.process.now());
                rows.retain(|row| self.wants(row));
                rows.sort_by_key(|row| Reverse(row.id()));
            }
            let found = rows.into_iter().map(|row| Step {
                position: row.id().bare(),
                found: Some(self.service.view(&row)),
                cost: 0,
            });
            stream::iter(found.chain([end]).map(Ok))
        });
        steps.try_flatten().boxed()
    }

    fn in_index(&self, state: IndexState, ids: IdRange) -> Source<'_> {
        let DeliveryService { deliveries, retention, process, .. } = self.service;
        let owner = self
            .endpoint
            .map_or(Owner::Project(self.project.incarnation), |own| Owner::Endpoint(own.route.endpoint));
        let may_be_released =
            self.endpoint.is_some() && matches!(state, IndexState::Pending | IndexState::Retrying);
        let states = if may_be_released { &[state, IndexState::Released][..] } else { &[state] };
        let before = self.before.min(DeliveryId::first_of(ids.before));
        let listed =
            deliveries.indexed(owner, 0..self.project.shards, states, Order::Descending, Some(before));
        let read = move |id: DeliveryId| async move {
            let row = deliveries.row(self.project.incarnation, id).await?;
            let row = row.filter(|row| self.wants(row) && retention.shows_delivery(row, process.now()));
            // Each is a read of its own, which costs more than a step through a range.
            Ok(Step { position: id.bare(), found: row.map(|row| self.service.view(&row)), cost: 5 })
        };
        listed
            .try_take_while(move |id| ready(Ok(id.event >= ids.from)))
            .map_ok(read)
            .try_buffered(self.read_ahead)
            .boxed()
    }
}
