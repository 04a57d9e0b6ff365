//! Reading, finding and erasing events, and the feed.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use hookspan_api::{EventDelivery, EventQuery, EventView, FeedQuery, Page, Skipped};
use hookspan_model::delivery::{Change, Delivery};
use hookspan_model::endpoint::Endpoint;
use hookspan_model::event::Entry;
use hookspan_model::id::EventId;
use hookspan_model::project::Project;
use hookspan_model::retention::Retention;
use hookspan_model::words::SkipReason;
use hookspan_model::{Error, Result};

use super::paging::{self, Pager, Step, cost_of_bytes};
use super::{Access, Administer, Reads};
use crate::ports::Order;
use crate::process::Process;
use crate::repos::deliveries::Deliveries;
use crate::repos::event_ids::EventIds;
use crate::repos::events::Events;
use crate::repos::log::{Log, Period};
use crate::repos::log_summaries::{Passage, Term};
use crate::repos::projects::Projects;
use crate::store::Store;

/// Marks a feed's cursor, which runs the other way from a list's.
const FEED: &str = "feed ";

pub struct EventService {
    pub(crate) store: Store,
    pub(crate) process: Process,
    pub(crate) projects: Arc<Projects>,
    pub(crate) ids: Arc<EventIds>,
    pub(crate) log: Log,
    pub(crate) events: Events,
    pub(crate) deliveries: Arc<Deliveries>,
    pub(crate) retention: Retention,
}

impl EventService {
    pub async fn get(&self, access: &Access<impl Reads>, id: &str) -> Result<EventView> {
        let entry = self.existing(&access.project, id).await?;
        let skipped =
            access.project.endpoints.iter().filter_map(|endpoint| skipped(&entry, endpoint)).collect();
        Ok(EventView { skipped: Some(skipped), ..self.view(&access.project, entry).await? })
    }

    /// Newest first.
    pub async fn list(&self, access: &Access<impl Reads>, query: &EventQuery) -> Result<Page<EventView>> {
        let (project, pager, period) =
            (&access.project, Pager::new(&query.paging())?, Period::new(query.since, query.until)?);
        let position = pager.position(|position| EventId::from_bare(position).ok())?;
        let ids = period.ids(&self.process).ending_before(position.unwrap_or(EventId::MAX));
        let (event_type, tag) =
            (query.event_type.as_deref().map(str::trim), query.tag.as_deref().map(str::trim));
        let look_up = |id: EventId| async move {
            let entry = self.log.entry(project.incarnation, id).await?;
            Ok(entry.map_or(Passage::Jumped(id), |entry| Passage::Entry(Box::new(entry))))
        };
        let passages = match (&query.idempotency_key, tag) {
            (Some(key), _) => {
                let id = self
                    .events
                    .reservation(project.incarnation, key.trim())
                    .await?
                    .map(|reservation| reservation.event);
                stream::iter(id.filter(|id| ids.contains(*id))).then(look_up).boxed()
            }
            (None, Some(tag)) => {
                self.log.tagged(project, tag, ids).map_ok(look_up).try_buffered(pager.read_ahead()).boxed()
            }
            (None, None) => self.log.search(project, ids, event_type.map(|name| Term::Type(name.into()))),
        };
        let steps = passages.map_ok(|passage| {
            let position = passage.position().bare().to_string();
            let Passage::Entry(entry) = passage else { return Step { position, found: None, cost: 1 } };
            let facts = &entry.event.facts;
            let is_match = event_type.is_none_or(|name| name == facts.event_type)
                && tag.is_none_or(|tag| facts.tags.iter().any(|own| own == tag));
            self.step(position, *entry, is_match.then_some(&period))
        });
        self.with_payloads(project, pager.fill(steps).await?).await
    }

    /// Oldest first, and only behind the horizon, so that no event can appear behind a cursor.
    pub async fn feed(&self, access: &Access<impl Reads>, query: &FeedQuery) -> Result<Page<EventView>> {
        let (project, pager, period) =
            (&access.project, Pager::new(&query.paging())?, Period::new(query.since, None)?);
        let position = pager.position(|position| EventId::from_bare(position.strip_prefix(FEED)?).ok())?;
        let ids = period
            .ids(&self.process)
            .starting_at(position.unwrap_or(EventId::MIN))
            .ending_before(self.ids.horizon());
        let from = |id: EventId| format!("{FEED}{}", id.bare());
        // A reader with a cursor gets all that follows it, even what a clock that was set back dates before `since`.
        let period = if position.is_some() { Period::new(None, None)? } else { period };
        // A cursor goes no further than the events that were read, so it rests on no clock.
        let mut next = ids.from;
        let steps = self.log.entries(project, ids, Order::Ascending).map_ok(|entry| {
            next = entry.event.id.next();
            let is_real = !entry.event.facts.test;
            self.step(from(next), entry, is_real.then_some(&period))
        });
        let mut page = self.with_payloads(project, pager.fill(steps).await?).await?;
        page.data.retain(|event| !event.erased);
        page.next_cursor.get_or_insert_with(|| paging::cursor(&from(next)));
        Ok(page)
    }

    /// What is left says that the event happened. Each step can be repeated, so a request that fails half way
    /// can be sent again.
    pub async fn erase(&self, access: &Access<Administer>, id: &str) -> Result<()> {
        let (project, entry) = (&access.project, self.existing(&access.project, id).await?);
        // A first attempt carries the payload in its message, and must now find that it is cancelled.
        self.projects.require_claims(project, entry.event.id).await?;
        let mut deliveries = self.retention.shown_deliveries(project, &entry, self.process.now());
        // Rows that are past retention are not shown, but still hold responses.
        deliveries.retain(|delivery| entry.row(delivery.route.endpoint).is_none());
        deliveries.extend(entry.rows.iter().cloned());
        let erase = |seen: Delivery| async move {
            self.deliveries.apply(self.deliveries.current(&seen).await?, Change::Erase).await
        };
        self.store.try_each(deliveries.into_iter().map(erase)).await?;
        self.events.delete_attachments(&entry.event).await?;
        self.events.leave_tombstone(&entry.event).await?;
        access.audit("event.erase", id);
        Ok(())
    }

    async fn existing(&self, project: &Project, id: &str) -> Result<Entry> {
        let missing = || Error::not_found("event", id);
        let entry = self.log.entry(project.incarnation, id.parse().map_err(|_| missing())?).await?;
        entry.filter(|entry| self.retention.shows(entry, self.process.now())).ok_or_else(missing)
    }

    /// The entry is found if it is `wanted_in` some period, and is in it.
    fn step(&self, position: String, entry: Entry, wanted_in: Option<&Period>) -> Step<Entry> {
        let is_found = wanted_in.is_some_and(|period| period.contains(entry.event.id, &self.process))
            && self.retention.shows(&entry, self.process.now());
        let bytes = if is_found { entry.event.facts.payload_bytes } else { 0 };
        let cost = entry.items() + entry.unrecorded().count() + cost_of_bytes(bytes);
        Step { position, cost, found: is_found.then_some(entry) }
    }

    async fn with_payloads(&self, project: &Project, page: Page<Entry>) -> Result<Page<EventView>> {
        let data = self.store.try_each(page.data.into_iter().map(|entry| self.view(project, entry))).await?;
        Ok(Page { data, next_cursor: page.next_cursor })
    }

    async fn view(&self, project: &Project, entry: Entry) -> Result<EventView> {
        let delivery = |row: Delivery| EventDelivery {
            id: row.id(),
            endpoint_id: row.route.endpoint_id.clone(),
            status: row.status(),
        };
        let shown = self.retention.shown_deliveries(project, &entry, self.process.now());
        let mut deliveries: Vec<_> = shown.into_iter().map(delivery).collect();
        deliveries.sort_by(|one, other| one.endpoint_id.cmp(&other.endpoint_id));
        let payload = self.events.payload_of(&entry.event).await?;
        let (id, facts) = (entry.event.id, entry.event.facts);
        Ok(EventView {
            id,
            event_type: facts.event_type,
            created_at: self.process.show(id.time()),
            erased: payload.is_none(),
            payload,
            tags: facts.tags,
            idempotency_key: facts.idempotency_key.filter(|_| !facts.erased),
            deliver_at: facts.deliver_at.map(Into::into),
            test: facts.test,
            deliveries,
            skipped: None,
        })
    }
}

/// Only the rarer reasons are stored, so that they cost other events nothing.
fn skipped(entry: &Entry, endpoint: &Endpoint) -> Option<Skipped> {
    let (event, own) = (&entry.event, endpoint.route.endpoint);
    if event.facts.test || entry.row(own).is_some() || event.lists(own) {
        return None;
    }
    let reason = match event.facts.skipped.iter().find(|(skipped, _)| *skipped == own) {
        Some((_, reason)) => *reason,
        None if endpoint.created_at >= event.id.time() => SkipReason::CreatedLater,
        None => SkipReason::NotSubscribed,
    };
    Some(Skipped { endpoint_id: endpoint.id().to_owned(), reason })
}
