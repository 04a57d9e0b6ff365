//! Whose turn it is: round-robin across projects and across a project's endpoints, under caps on what is open.
//!
//! Nothing here reads a clock or iterates in hash order, so the same calls always give the same turns.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use hashlink::{LinkedHashSet, LruCache};

use crate::id::Incarnation;
use crate::ports::Contact;

/// How many idle endpoints keep the window that they earned.
const REMEMBERED: usize = 4096;
/// Silence shrinks a window no further, so that one payload that hangs cannot stop its endpoint.
const LEAST_WINDOW: usize = 4;
/// A quick receiver gains nothing from a wide window, which would only fill the run queue ahead of others.
const QUICK_WINDOW: usize = 32;
/// Four open requests for each millisecond that one takes are enough for 4,000 a second.
const TIME_A_PLACE: Duration = Duration::from_micros(250);

/// Limits on open turns, each at least 1. An endpoint with nothing open is exempt from `project` and
/// `total`, so that endpoints that hang cannot shut it out. Twice `total` is the hard limit.
#[derive(Clone, Copy, Debug)]
pub struct Caps {
    /// The window of an endpoint that has not answered yet.
    pub first: usize,
    /// The widest that an endpoint's window grows.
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
    ring: Ring,
    idle: LruCache<Incarnation, Window>,
    open: usize,
    waiting: usize,
}

impl<T> Turns<T> {
    pub fn new(caps: Caps) -> Self {
        let idle = LruCache::new(REMEMBERED);
        Self { caps, projects: HashMap::new(), ring: Ring::default(), idle, open: 0, waiting: 0 }
    }

    pub fn push(&mut self, project: Incarnation, endpoint: Incarnation, work: T) {
        let tenant = self.projects.entry(project).or_insert_with(Project::new);
        let lane = tenant.lanes.entry(endpoint).or_insert_with(|| {
            let window = self.idle.remove(&endpoint).unwrap_or(Window::new(self.caps));
            Lane { waiting: VecDeque::new(), open: 0, window }
        });
        lane.waiting.push_back(work);
        self.waiting += 1;
        tenant.ring.place(endpoint, lane.claim());
        self.ring.place(project, tenant.claim(self.caps));
    }

    /// The next piece of work, unless all that waits is at a cap.
    pub fn start(&mut self) -> Option<(Turn, T)> {
        if self.open >= self.caps.total.saturating_mul(2) {
            return None;
        }
        let full = self.open >= self.caps.total;
        let project = self.ring.next(full)?;
        let tenant = self.projects.get_mut(&project)?;
        let endpoint = tenant.ring.next(full || tenant.open >= self.caps.project)?;
        let lane = tenant.lanes.get_mut(&endpoint)?;
        let work = lane.waiting.pop_front()?;
        lane.open += 1;
        tenant.open += 1;
        self.open += 1;
        self.waiting -= 1;
        tenant.ring.place(endpoint, lane.claim());
        self.ring.place(project, tenant.claim(self.caps));
        Some((Turn { project, endpoint }, work))
    }

    pub fn finish(&mut self, turn: Turn, took: Duration, contact: Contact) {
        let Turn { project, endpoint } = turn;
        let Some(tenant) = self.projects.get_mut(&project) else { return };
        let Some(lane) = tenant.lanes.get_mut(&endpoint) else { return };
        match contact {
            Contact::Answered => {
                let in_use = lane.open + lane.waiting.len() >= lane.window.size;
                lane.window.answered(took, in_use, self.caps);
            }
            Contact::Silent => lane.window.silent(),
            Contact::None => {}
        }
        lane.open -= 1;
        tenant.open -= 1;
        self.open -= 1;
        tenant.ring.place(endpoint, lane.claim());
        if lane.open == 0 && lane.waiting.is_empty() {
            self.idle.insert(endpoint, lane.window);
            tenant.lanes.remove(&endpoint);
        }
        self.ring.place(project, tenant.claim(self.caps));
        if tenant.lanes.is_empty() {
            self.projects.remove(&project);
        }
    }

    /// How much has been pushed and not started.
    pub fn waiting(&self) -> usize {
        self.waiting
    }
}

struct Project<T> {
    lanes: HashMap<Incarnation, Lane<T>>,
    ring: Ring,
    open: usize,
}

impl<T> Project<T> {
    fn new() -> Self {
        Self { lanes: HashMap::new(), ring: Ring::default(), open: 0 }
    }

    fn claim(&self, caps: Caps) -> Claim {
        if !self.ring.exempt.is_empty() {
            Claim::Exempt
        } else if !self.ring.all.is_empty() && self.open < caps.project {
            Claim::Capped
        } else {
            Claim::None
        }
    }
}

/// One endpoint's work.
struct Lane<T> {
    waiting: VecDeque<T>,
    open: usize,
    window: Window,
}

impl<T> Lane<T> {
    fn claim(&self) -> Claim {
        if self.waiting.is_empty() || self.open >= self.window.size {
            Claim::None
        } else if self.open == 0 {
            Claim::Exempt
        } else {
            Claim::Capped
        }
    }
}

/// How many turns an endpoint may have open.
#[derive(Clone, Copy)]
struct Window {
    size: usize,
    smoothed: Option<Duration>,
}

impl Window {
    fn new(caps: Caps) -> Self {
        Self { size: caps.first.min(caps.endpoint), smoothed: None }
    }

    /// One more for each answer doubles the window in each round trip.
    fn answered(&mut self, took: Duration, in_use: bool, caps: Caps) {
        let smoothed = self.smoothed.map_or(took, |before| before - before / 8 + took / 8);
        let needed = smoothed.div_duration_f32(TIME_A_PLACE) as usize;
        self.size = (self.size + usize::from(in_use)).min(needed.max(QUICK_WINDOW)).min(caps.endpoint);
        self.smoothed = Some(smoothed);
    }

    fn silent(&mut self) {
        self.size = (self.size / 2).max(LEAST_WINDOW).min(self.size);
    }
}

/// Whether a project or endpoint could use a turn, and whether the shared caps apply to it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Claim {
    None,
    Capped,
    Exempt,
}

/// Those who could use a turn, longest waiting first.
#[derive(Default)]
struct Ring {
    all: LinkedHashSet<Incarnation>,
    exempt: LinkedHashSet<Incarnation>,
}

impl Ring {
    /// A member that is already in line keeps its place.
    fn place(&mut self, member: Incarnation, claim: Claim) {
        for (line, belongs) in
            [(&mut self.all, claim != Claim::None), (&mut self.exempt, claim == Claim::Exempt)]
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
        self.place(member, Claim::None);
        Some(member)
    }
}

#[cfg(test)]
mod tests;
