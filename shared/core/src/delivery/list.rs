//! Listing deliveries, newest first. Successes are read from the log, and all else through an index.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Delivery, DeliveryView, Shelf, Status};
use crate::access::{Access, Reads};
use crate::endpoint::Endpoint;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::event::{Passage, Term, Window};
use crate::id::{DeliveryId, EventId};
use crate::page::{Page, Seen, paged};
use crate::ports::Order;
use crate::project::Snapshot;

paged! {
    pub struct DeliveryQuery {
        pub status: Option<Status>,
        pub endpoint_id: Option<String>,
        pub event_id: Option<String>,
        #[serde(rename = "type")]
        pub event_type: Option<String>,
        /// Of events created at or after this.
        pub since: Option<Timestamp>,
        /// Of events created before this.
        pub until: Option<Timestamp>,
    }
}

type Source<'a> = BoxStream<'a, Result<Seen<DeliveryView>>>;

struct Search<'a> {
    engine: &'a Engine,
    project: &'a Snapshot,
    query: &'a DeliveryQuery,
    /// `None` also if the one asked for is deleted: its deliveries are then found by its id alone.
    endpoint: Option<&'a Endpoint>,
    /// Only deliveries before this are wanted.
    before: DeliveryId,
}

impl Engine {
    pub async fn list_deliveries(
        &self,
        access: &Access<impl Reads>,
        query: &DeliveryQuery,
    ) -> Result<Page<DeliveryView>> {
        let (project, paging) = (&*access.project, query.paging());
        let position = paging.position(|position| DeliveryId::from_bare(position).ok())?;
        let mut window =
            Window::of(query.since, query.until, &self.clock)?.not_from(position.map(|id| id.event.next()));
        if let Some(id) = &query.event_id {
            let id: EventId =
                id.trim().parse().map_err(|_| Error::invalid("event_id", "use an id like evt_…"))?;
            window = window.not_before(id).not_from(Some(id.next()));
        }
        let endpoint = query.endpoint_id.as_deref().and_then(|id| project.endpoint(id.trim()));
        let before = position.unwrap_or(DeliveryId::first_of(EventId::MAX));
        let search = Search { engine: self, project, query, endpoint, before };
        let source = match query.status.and_then(Shelf::of).filter(|_| query.event_id.is_none()) {
            None => search.in_log(window),
            // Those that have no row yet are all ahead of the audit.
            Some(Shelf::Pending) => {
                let audited = self.audited_before(project).await?;
                let older = search.on_shelf(Shelf::Pending, window.not_from(Some(audited)));
                search.in_log(window.not_before(audited)).chain(older).boxed()
            }
            Some(shelf) => search.on_shelf(shelf, window),
        };
        paging.fill(source).await
    }
}

impl Search<'_> {
    fn wants(&self, row: &Delivery) -> bool {
        let endpoint = match (self.endpoint, &self.query.endpoint_id) {
            (Some(endpoint), _) => endpoint.route.endpoint == row.route.endpoint,
            (None, id) => id.as_deref().is_none_or(|id| id.trim() == row.route.endpoint_id),
        };
        endpoint
            && self.query.event_type.as_deref().is_none_or(|name| name.trim() == row.event_type)
            && row.id() < self.before
            && self.query.status.is_none_or(|status| status == row.status())
    }

    fn in_log(&self, window: Window) -> Source<'_> {
        let by_endpoint = self.endpoint.map(|endpoint| Term::Endpoint {
            endpoint: endpoint.route.endpoint,
            backfilled_until: endpoint.backfilled_until,
        });
        let by_type = self.query.event_type.as_ref().map(|name| Term::Type(name.trim().into()));
        let term = by_type.or(by_endpoint).filter(|_| self.query.event_id.is_none());
        let steps = self.engine.log_with(self.project, window, term).map_ok(|passage| {
            let mut end =
                Seen { position: DeliveryId::first_of(passage.position()).bare(), found: None, cost: 1 };
            let mut rows = Vec::new();
            if let Passage::Entry(entry) = passage {
                end.cost = entry.items();
                rows = self.engine.deliveries_of(self.project, &entry);
                rows.retain(|row| self.wants(row));
                rows.sort_by_key(|row| std::cmp::Reverse(row.id()));
            }
            let found = rows.into_iter().map(|row| Seen {
                position: row.id().bare(),
                found: Some(row.view(&self.engine.clock)),
                cost: 0,
            });
            stream::iter(found.chain([end]).map(Ok))
        });
        steps.try_flatten().boxed()
    }

    fn on_shelf(&self, shelf: Shelf, window: Window) -> Source<'_> {
        let endpoint = self.endpoint.map(|endpoint| endpoint.route.endpoint);
        let may_be_released = endpoint.is_some() && matches!(shelf, Shelf::Pending | Shelf::Retrying);
        let shelves = if may_be_released { &[shelf, Shelf::Released][..] } else { &[shelf] };
        let before = self.before.min(DeliveryId::first_of(window.before));
        let ids = self.engine.shelved(self.project, endpoint, shelves, Order::Descending, Some(before));
        let ids = ids.try_take_while(move |id| std::future::ready(Ok(id.event >= window.from)));
        let read = move |id: DeliveryId| async move {
            let row = self.engine.delivery_row(self.project, id).await?;
            let row = row.filter(|row| self.wants(row) && self.engine.is_row_retained(row));
            // Each is a read of its own, which costs more than a step through a range.
            Ok(Seen { position: id.bare(), found: row.map(|row| row.view(&self.engine.clock)), cost: 5 })
        };
        ids.map_ok(read).try_buffered(self.query.paging().read_ahead()).boxed()
    }
}
