//! Finding events, and the feed.

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::Deserialize;
use utoipa::IntoParams;

use super::{Entry, EventView, Passage, Term, Window};
use crate::access::{Access, Reads};
use crate::engine::Engine;
use crate::error::Result;
use crate::id::EventId;
use crate::page::{self, Page, Seen, paged};
use crate::ports::Order;
use crate::project::Snapshot;
use crate::store::{keys, merge};

paged! {
    pub struct EventQuery {
        #[serde(rename = "type")]
        pub event_type: Option<String>,
        pub tag: Option<String>,
        pub idempotency_key: Option<String>,
        /// Created at or after this.
        pub since: Option<Timestamp>,
        /// Created before this.
        pub until: Option<Timestamp>,
    }
}

paged! {
    pub struct FeedQuery {
        /// Where to start when there is no cursor yet.
        pub since: Option<Timestamp>,
    }
}

/// Marks a feed's cursor, which runs the other way from a list's.
const FEED: &str = "feed ";

/// Large payloads end a page early, which keeps it inside a function's reply.
fn seen(position: String, entry: Entry, wanted: bool) -> Seen<Entry> {
    let bytes = if wanted { entry.event.facts.payload_bytes } else { 0 };
    Seen {
        position,
        cost: entry.items() + entry.rowless().count() + bytes / 512,
        found: wanted.then_some(entry),
    }
}

impl EventQuery {
    fn wants(&self, entry: &Entry) -> bool {
        let facts = &entry.event.facts;
        self.event_type.as_deref().is_none_or(|name| name.trim() == facts.event_type)
            && self.tag.as_deref().is_none_or(|tag| facts.tags.iter().any(|own| own == tag.trim()))
    }
}

impl Engine {
    pub async fn list_events(
        &self,
        access: &Access<impl Reads>,
        query: &EventQuery,
    ) -> Result<Page<EventView>> {
        let (project, paging) = (&access.project, query.paging());
        let position = paging.position(|position| EventId::from_bare(position).ok())?;
        let window = Window::of(query.since, query.until, &self.clock)?.not_from(position);
        let look_up = |id: EventId| async move {
            let entry = self.entry(project.incarnation, id).await?;
            Ok(entry.map_or(Passage::Jumped(id), |entry| Passage::Entry(Box::new(entry))))
        };
        let passages = match (&query.idempotency_key, &query.tag) {
            (Some(key), _) => {
                let id = self
                    .reservation(project.incarnation, key.trim())
                    .await?
                    .map(|reservation| reservation.event);
                stream::iter(id.filter(|id| window.contains(*id))).then(look_up).boxed()
            }
            (None, Some(tag)) => self
                .tagged(project, tag.trim(), window)
                .map_ok(look_up)
                .try_buffered(paging.read_ahead())
                .boxed(),
            (None, None) => self.log_with(
                project,
                window,
                query.event_type.as_ref().map(|name| Term::Type(name.trim().into())),
            ),
        };
        let seen = passages.map_ok(|passage| {
            let position = passage.position().bare().to_string();
            let Passage::Entry(entry) = passage else { return Seen { position, found: None, cost: 1 } };
            let wanted = query.wants(&entry) && self.is_retained(&entry);
            seen(position, *entry, wanted)
        });
        self.with_payloads(project, paging.fill(seen).await?).await
    }

    /// Oldest first, and only behind the horizon, so that no event can appear behind a cursor.
    pub async fn feed(&self, access: &Access<impl Reads>, query: &FeedQuery) -> Result<Page<EventView>> {
        let (project, paging) = (&access.project, query.paging());
        let position = paging.position(|position| EventId::from_bare(position.strip_prefix(FEED)?).ok())?;
        let window = Window::of(query.since, None, &self.clock)?.not_before(position.unwrap_or(EventId::MIN));
        let window = window.not_from(Some(self.horizon()));
        let from = |id: EventId| format!("{FEED}{}", id.bare());
        // A cursor goes no further than the events that were read, so it rests on no clock.
        let mut next = window.from;
        let seen = self.log(project, window, Order::Ascending).map_ok(|entry| {
            next = entry.event.id.next();
            let wanted = !entry.event.facts.test && self.is_retained(&entry);
            seen(from(next), entry, wanted)
        });
        let mut page = self.with_payloads(project, paging.fill(seen).await?).await?;
        page.data.retain(|event| !event.erased);
        page.next_cursor.get_or_insert_with(|| page::cursor(&from(next)));
        Ok(page)
    }

    fn tagged(&self, project: &Snapshot, tag: &str, window: Window) -> crate::store::Scan<EventId> {
        let shard = |shard| {
            let marks =
                self.store.items(window.range(keys::tag(project.incarnation, shard, tag), Order::Descending));
            marks
                .try_filter_map(|mark| std::future::ready(Ok(EventId::from_bare(&mark.key.sort).ok())))
                .boxed()
        };
        merge((0..project.shards).map(shard), Order::Descending, |id| *id)
    }

    async fn with_payloads(&self, project: &Snapshot, page: Page<Entry>) -> Result<Page<EventView>> {
        let data = self.try_each(page.data.into_iter().map(|entry| self.event_view(project, entry))).await?;
        Ok(Page { data, next_cursor: page.next_cursor })
    }
}
