//! Whose turn it is: round-robin across projects and across a project's endpoints, under caps on what is open.
//!
//! Nothing here reads a clock or iterates in hash order, so the same calls always give the same turns.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use hashlink::{LinkedHashSet, LruCache};

use crate::ports::Contact;
use hookspan_model::id::Incarnation;

/// How many idle endpoints keep the concurrency that they earned.
const REMEMBERED: usize = 4096;
/// Silence shrinks concurrency no further, so that one payload that hangs cannot stop its endpoint.
const LEAST_CONCURRENCY: usize = 4;
/// A quick receiver gains nothing from high concurrency, which would only fill the run queue ahead of others.
const QUICK_CONCURRENCY: usize = 32;
/// Four open requests for each millisecond that one takes are enough for 4,000 a second.
const TIME_A_PLACE: Duration = Duration::from_micros(250);

/// Limits on open turns, each at least 1. An endpoint with nothing open is exempt from `project` and
/// `total`, so that endpoints that hang cannot shut it out. Twice `total` is the hard limit.
#[derive(Clone, Copy, Debug)]
pub struct Caps {
    /// The concurrency of an endpoint that has not answered yet.
    pub first: usize,
    /// The most that an endpoint's concurrency grows.
    pub endpoint: usize,
    pub project: usize,
    pub total: usize,
}

/// Counts as open until it is given to `Turns::finish`.
#[derive(Debug)]
#[must_use]
pub struct Turn {
    project: Incarnation,
    endpoint: Incarnation,
}

pub struct Turns<T> {
    caps: Caps,
    projects: HashMap<Incarnation, Project<T>>,
    line: Line,
    idle: LruCache<Incarnation, Concurrency>,
    open: usize,
    waiting: usize,
}

impl<T> Turns<T> {
    pub fn new(caps: Caps) -> Self {
        let idle = LruCache::new(REMEMBERED);
        Self { caps, projects: HashMap::new(), line: Line::default(), idle, open: 0, waiting: 0 }
    }

    pub fn push(&mut self, project: Incarnation, endpoint: Incarnation, work: T) {
        let owner = self.projects.entry(project).or_insert_with(Project::new);
        let own = owner.endpoints.entry(endpoint).or_insert_with(|| {
            let concurrency = self.idle.remove(&endpoint).unwrap_or(Concurrency::new(self.caps));
            Endpoint { waiting: VecDeque::new(), open: 0, concurrency }
        });
        own.waiting.push_back(work);
        self.waiting += 1;
        owner.line.place(endpoint, own.need());
        self.line.place(project, owner.need(self.caps));
    }

    /// The next piece of work, unless all that waits is at a cap.
    pub fn start(&mut self) -> Option<(Turn, T)> {
        if self.open >= self.caps.total.saturating_mul(2) {
            return None;
        }
        let full = self.open >= self.caps.total;
        let project = self.line.next(full)?;
        let owner = self.projects.get_mut(&project)?;
        let endpoint = owner.line.next(full || owner.open >= self.caps.project)?;
        let own = owner.endpoints.get_mut(&endpoint)?;
        let work = own.waiting.pop_front()?;
        own.open += 1;
        owner.open += 1;
        self.open += 1;
        self.waiting -= 1;
        owner.line.place(endpoint, own.need());
        self.line.place(project, owner.need(self.caps));
        Some((Turn { project, endpoint }, work))
    }

    pub fn finish(&mut self, turn: Turn, took: Duration, contact: Contact) {
        let Turn { project, endpoint } = turn;
        let Some(owner) = self.projects.get_mut(&project) else { return };
        let Some(own) = owner.endpoints.get_mut(&endpoint) else { return };
        match contact {
            Contact::Answered => {
                let in_use = own.open + own.waiting.len() >= own.concurrency.size;
                own.concurrency.answered(took, in_use, self.caps);
            }
            Contact::Silent => own.concurrency.silent(),
            Contact::None => {}
        }
        own.open -= 1;
        owner.open -= 1;
        self.open -= 1;
        owner.line.place(endpoint, own.need());
        if own.open == 0 && own.waiting.is_empty() {
            self.idle.insert(endpoint, own.concurrency);
            owner.endpoints.remove(&endpoint);
        }
        self.line.place(project, owner.need(self.caps));
        if owner.endpoints.is_empty() {
            self.projects.remove(&project);
        }
    }

    /// How much has been pushed and not started.
    pub fn waiting(&self) -> usize {
        self.waiting
    }
}

struct Project<T> {
    endpoints: HashMap<Incarnation, Endpoint<T>>,
    line: Line,
    open: usize,
}

impl<T> Project<T> {
    fn new() -> Self {
        Self { endpoints: HashMap::new(), line: Line::default(), open: 0 }
    }

    fn need(&self, caps: Caps) -> Need {
        if !self.line.exempt.is_empty() {
            Need::Exempt
        } else if !self.line.all.is_empty() && self.open < caps.project {
            Need::Capped
        } else {
            Need::None
        }
    }
}

/// One endpoint's work.
struct Endpoint<T> {
    waiting: VecDeque<T>,
    open: usize,
    concurrency: Concurrency,
}

impl<T> Endpoint<T> {
    fn need(&self) -> Need {
        if self.waiting.is_empty() || self.open >= self.concurrency.size {
            Need::None
        } else if self.open == 0 {
            Need::Exempt
        } else {
            Need::Capped
        }
    }
}

/// How many turns an endpoint may have open.
#[derive(Clone, Copy)]
struct Concurrency {
    size: usize,
    smoothed: Option<Duration>,
}

impl Concurrency {
    fn new(caps: Caps) -> Self {
        Self { size: caps.first.min(caps.endpoint), smoothed: None }
    }

    /// One more for each answer doubles the concurrency in each round trip.
    fn answered(&mut self, took: Duration, in_use: bool, caps: Caps) {
        let smoothed = self.smoothed.map_or(took, |before| before - before / 8 + took / 8);
        let needed = smoothed.div_duration_f32(TIME_A_PLACE) as usize;
        self.size = (self.size + usize::from(in_use)).min(needed.max(QUICK_CONCURRENCY)).min(caps.endpoint);
        self.smoothed = Some(smoothed);
    }

    fn silent(&mut self) {
        self.size = (self.size / 2).max(LEAST_CONCURRENCY).min(self.size);
    }
}

/// Whether a project or endpoint could use a turn, and whether the shared caps apply to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Need {
    None,
    Capped,
    Exempt,
}

/// Those who could use a turn, longest waiting first.
#[derive(Default)]
struct Line {
    all: LinkedHashSet<Incarnation>,
    exempt: LinkedHashSet<Incarnation>,
}

impl Line {
    /// A member that is already in line keeps its place.
    fn place(&mut self, member: Incarnation, need: Need) {
        for (line, belongs) in [(&mut self.all, need != Need::None), (&mut self.exempt, need == Need::Exempt)]
        {
            if belongs {
                line.replace(member);
            } else {
                line.remove(&member);
            }
        }
    }

    fn next(&mut self, full: bool) -> Option<Incarnation> {
        let member = *if full { self.exempt.front() } else { self.all.front() }?;
        self.place(member, Need::None);
        Some(member)
    }
}

#[cfg(test)]
mod tests;
