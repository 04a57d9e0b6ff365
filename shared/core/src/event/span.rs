//! Summaries of stretches of the log, which let a search for a rare type or endpoint jump over the rest.
//! The audit writes one for every few hundred events, so publishing needs no index.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

use super::{Entry, Window};
use crate::engine::Engine;
use crate::id::{EventId, Incarnation};
use crate::ports::{Key, Order};
use crate::project::Project;
use crate::store::{Record, Scan, Stored, keys, merge};
use crate::time::Time;

const SPAN_ITEMS: usize = 2000;
const SPAN_TYPES: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Span {
    project: Incarnation,
    shard: u8,
    from: EventId,
    before: EventId,
    items: usize,
    types: BTreeSet<String>,
    endpoints: BTreeSet<Incarnation>,
    kept_until: Time,
}

impl Record for Span {
    fn key(&self) -> Key {
        Key::new(keys::spans(self.project, self.shard), self.from.bare().to_string())
    }

    fn expires(&self) -> Option<Time> {
        Some(self.kept_until)
    }
}

impl Span {
    pub fn starting_at(project: Incarnation, shard: u8, from: EventId) -> Self {
        let (types, endpoints) = Default::default();
        Self { project, shard, from, before: from, items: 0, types, endpoints, kept_until: Time::default() }
    }

    /// Returns the span once it is full, and starts the next.
    pub fn add(&mut self, entry: &Entry) -> Option<Self> {
        let event = &entry.event;
        if !self.types.contains(&event.facts.event_type) {
            self.types.insert(event.facts.event_type.clone());
        }
        self.endpoints.extend(event.facts.targets.iter().map(|target| target.endpoint));
        self.before = event.id.next();
        self.items += entry.items();
        self.kept_until = self.kept_until.max(event.kept_until);
        let full = self.items >= SPAN_ITEMS || self.types.len() >= SPAN_TYPES;
        full.then(|| std::mem::replace(self, Self::starting_at(self.project, self.shard, event.id.next())))
    }

    fn lacks(&self, term: &Term) -> bool {
        match term {
            Term::Type(name) => !self.types.contains(name),
            Term::Endpoint { endpoint, backfilled_until } => {
                !self.endpoints.contains(endpoint) && self.from.time() > *backfilled_until
            }
        }
    }
}

#[derive(Clone)]
pub(crate) enum Term {
    Type(String),
    Endpoint { endpoint: Incarnation, backfilled_until: Time },
}

pub(crate) enum Passage {
    Entry(Box<Entry>),
    /// Nothing from here up is wanted.
    Jumped(EventId),
}

impl Passage {
    pub fn position(&self) -> EventId {
        match self {
            Self::Entry(entry) => entry.event.id,
            Self::Jumped(id) => *id,
        }
    }
}

impl Engine {
    /// The project's log, in `order`.
    pub(crate) fn log(&self, project: &Project, window: Window, order: Order) -> Scan<Entry> {
        let shards =
            (0..project.shards).map(|shard| self.shard_log(project.incarnation, shard, window, order));
        merge(shards, order, |entry| entry.event.id)
    }

    /// The project's log, newest first, less stretches that are known to lack the term.
    pub(crate) fn log_with(&self, project: &Project, window: Window, term: Option<Term>) -> Scan<Passage> {
        let shard = |shard| self.shard_log_with(project.incarnation, shard, window, term.clone());
        merge((0..project.shards).map(shard), Order::Descending, Passage::position)
    }

    fn shard_log_with(
        &self,
        project: Incarnation,
        shard: u8,
        window: Window,
        term: Option<Term>,
    ) -> Scan<Passage> {
        let engine = self.clone();
        let read = move |window: Window| match window.from < window.before {
            true => {
                let entries = engine.shard_log(project, shard, window, Order::Descending);
                entries.map_ok(|entry| Passage::Entry(Box::new(entry))).boxed()
            }
            false => stream::empty().boxed(),
        };
        let Some(term) = term else { return read(window) };
        let spans =
            Window { from: EventId::MIN, ..window }.range(keys::spans(project, shard), Order::Descending);
        let spans =
            self.store.records::<Span>(spans.first_page(8)).map_ok(Some).chain(stream::iter([Ok(None)]));
        // Spans may be missing or expired, so whatever none of them rules out is read.
        let pieces =
            spans.scan(window, move |left: &mut Window, span: crate::Result<Option<Stored<Span>>>| {
                let piece = (left.from < left.before).then(|| {
                    let Some(span) = span? else { return Ok(read(*left)) };
                    let piece = match span.lacks(&term) {
                        true => read(left.not_before(span.before))
                            .chain(stream::iter([Ok(Passage::Jumped(span.from))]))
                            .boxed(),
                        false => read(left.not_before(span.from)),
                    };
                    *left = left.not_from(Some(span.from));
                    Ok::<_, crate::Error>(piece)
                });
                std::future::ready(piece)
            });
        pieces.try_flatten().boxed()
    }
}
