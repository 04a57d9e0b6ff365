//! Summaries of stretches of the log, which let a search for a rare type or endpoint jump over the rest.
//! The repair scan writes one for every few hundred events, so publishing needs no index.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use hookspan_model::event::Entry;
use hookspan_model::id::{EventId, Incarnation};
use hookspan_model::project::Project;
use hookspan_model::time::Time;
use hookspan_model::{Error, Result};
use serde::{Deserialize, Serialize};

use super::log::{IdRange, Log};
use crate::ports::{Durability, ItemKey, Order};
use crate::store::{Expires, Record, Scan, Stored, item_keys, merge};

/// A summary ends at the first of these that it reaches.
const MOST_ITEMS: usize = 2000;
const MOST_TYPES: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct LogSummary {
    project: Incarnation,
    shard: u8,
    from: EventId,
    before: EventId,
    items: usize,
    types: BTreeSet<String>,
    endpoints: BTreeSet<Incarnation>,
    kept_until: Time,
}

impl Record for LogSummary {
    fn key(&self) -> ItemKey {
        ItemKey::new(item_keys::log_summaries(self.project, self.shard), self.from.bare().to_string())
    }

    fn expires(&self) -> Expires {
        Expires::At(self.kept_until)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

impl LogSummary {
    pub fn starting_at(project: Incarnation, shard: u8, from: EventId) -> Self {
        let (types, endpoints) = Default::default();
        Self { project, shard, from, before: from, items: 0, types, endpoints, kept_until: Time::default() }
    }

    /// Returns the summary once it is full, and becomes the next one.
    pub fn add(&mut self, entry: &Entry) -> Option<Self> {
        let event = &entry.event;
        if !self.types.contains(&event.facts.event_type) {
            self.types.insert(event.facts.event_type.clone());
        }
        self.endpoints.extend(event.facts.targets.iter().map(|target| target.endpoint));
        self.before = event.id.next();
        self.items += entry.items();
        self.kept_until = self.kept_until.max(event.kept_until);
        let full = self.items >= MOST_ITEMS || self.types.len() >= MOST_TYPES;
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

/// What a search is for.
#[derive(Clone)]
pub enum Term {
    Type(String),
    Endpoint { endpoint: Incarnation, backfilled_until: Time },
}

/// One step of a search through the log.
pub enum Passage {
    Entry(Box<Entry>),
    /// The search has jumped over all events down to this one.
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

impl Log {
    /// The project's log, newest first, without the stretches that are known to lack the term.
    pub fn search(&self, project: &Project, ids: IdRange, term: Option<Term>) -> Scan<Passage> {
        let shard = |shard| self.search_shard(project.incarnation, shard, ids, term.clone());
        merge((0..project.shards).map(shard), Order::Descending, Passage::position)
    }

    fn search_shard(
        &self,
        project: Incarnation,
        shard: u8,
        ids: IdRange,
        term: Option<Term>,
    ) -> Scan<Passage> {
        let log = self.clone();
        let read = move |ids: IdRange| {
            let entries = (ids.from < ids.before).then(|| log.shard(project, shard, ids, Order::Descending));
            stream::iter(entries).flatten().map_ok(|entry| Passage::Entry(Box::new(entry))).boxed()
        };
        let Some(term) = term else { return read(ids) };
        let summaries = IdRange::ALL.ending_before(ids.before);
        let summaries = summaries.within(item_keys::log_summaries(project, shard), Order::Descending);
        let summaries =
            self.store.records(summaries.first_page(8)).map_ok(Some).chain(stream::iter([Ok(None)]));
        // Summaries may be missing or expired, so whatever none of them rules out is read.
        let pieces =
            summaries.scan(ids, move |left: &mut IdRange, summary: Result<Option<Stored<LogSummary>>>| {
                let piece = (left.from < left.before).then(|| {
                    let Some(summary) = summary? else { return Ok(read(*left)) };
                    let piece = if summary.lacks(&term) {
                        let jump = stream::iter([Ok(Passage::Jumped(summary.from))]);
                        read(left.starting_at(summary.before)).chain(jump).boxed()
                    } else {
                        read(left.starting_at(summary.from))
                    };
                    *left = left.ending_before(summary.from);
                    Ok::<_, Error>(piece)
                });
                std::future::ready(piece)
            });
        pieces.try_flatten().boxed()
    }
}
