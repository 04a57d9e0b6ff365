//! Deliveries. One has no row until something happens to it; from then on its row is the truth, and a
//! message only asks dispatch to look at it.

mod attempt;
mod batch;
mod budget;
mod dead_letter;
mod dispatch;
mod list;
mod masking;
mod outcome;
mod replay;
mod request;
mod rows;
mod stall;
mod stored;
mod transition;
mod view;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub(crate) use budget::{ENDPOINT_PAYLOAD_BYTES, Parking, PayloadBudget};
pub use list::DeliveryQuery;
pub(crate) use outcome::jitter;
pub(crate) use rows::Edited;
pub use stall::Stall;
pub use view::{AttemptView, DeliveryView};

use crate::clock::Timebase;
use crate::id::{DeliveryId, EventId, Incarnation};
use crate::json::{is_default, words};
use crate::message::{DeadReason, Route};
use crate::ports::{Index, Key, Listing};
use crate::store::{Record, keys};
use crate::time::Time;

/// A row keeps this many attempts, and this much of their responses, so that it always fits one item.
const KEPT_ATTEMPTS: usize = 64;
const KEPT_RESPONSE_BYTES: usize = 32 * 1024;

words! {
    pub enum Status {
        Pending = "pending",
        Retrying = "retrying",
        Held = "held",
        Succeeded = "succeeded",
        Dead = "dead",
        Cancelled = "cancelled",
    }
}

#[derive(Clone, PartialEq)]
pub(crate) struct Delivery {
    pub route: Arc<Route>,
    pub event: EventId,
    pub event_type: String,
    pub state: State,
    /// Counts replays. An attempt's outcome decides the state only in its own generation and step.
    pub generation: u32,
    /// How many waits of the retry schedule are used up.
    pub step: usize,
    pub attempt_count: u32,
    pub attempts: Vec<Attempt>,
    /// The event is known to be in the table until then.
    pub kept_until: Time,
    pub deliver_at: Option<Time>,
    /// From `deliver_at` or `Retry-After`.
    pub not_before: Option<Time>,
    pub held_since: Option<Time>,
    /// The last jobs that replayed it, so that one which repeats a step does not replay it again.
    pub replayed_by: Vec<Incarnation>,
    pub erased: bool,
}

/// `due` is when the sweep must look at it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum State {
    Queued(Queued),
    /// Its next attempt is too far off to wait in a queue.
    Waiting {
        at: Time,
        due: Time,
    },
    /// It waits for its endpoint's drain.
    Held {
        due: Time,
    },
    Succeeded,
    /// It is due until its dead letter has been sent.
    Dead {
        reason: DeadReason,
        at: Time,
        due: Option<Time>,
    },
    Cancelled,
}

/// A message for it is on its way.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Queued {
    pub at: Time,
    pub due: Time,
    pub carrier: u32,
    pub sent_at: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// How often the sweep has sent it again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: u32,
    /// An attempt may be under way until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimed_until: Option<Time>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    #[default]
    Normal,
    /// Let out of a backlog: it goes before new deliveries.
    Released,
    /// Passes an open circuit, and its failure uses up none of the schedule.
    Probe,
    /// Someone asked for it: passes an open circuit.
    Forced,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    #[serde(rename = "t")]
    pub at: Time,
    #[serde(rename = "u")]
    pub url: String,
    #[serde(rename = "s", default, skip_serializing_if = "is_default")]
    pub status: Option<u16>,
    #[serde(rename = "d")]
    pub ms: u64,
    #[serde(default, skip_serializing_if = "is_default")]
    pub error: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub response: Option<String>,
    /// The credentials that were sent are known to be masked in `response`. Earlier releases did not mask them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

/// Where a row is listed for its endpoint: by status, except that what a drain has let out stands apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Shelf {
    Pending,
    Retrying,
    Held,
    Released,
    Dead,
    Cancelled,
}

impl Shelf {
    pub const OWED: [Self; 4] = [Self::Pending, Self::Retrying, Self::Held, Self::Released];

    fn of(status: Status) -> Option<Self> {
        match status {
            Status::Pending => Some(Self::Pending),
            Status::Retrying => Some(Self::Retrying),
            Status::Held => Some(Self::Held),
            Status::Succeeded => None,
            Status::Dead => Some(Self::Dead),
            Status::Cancelled => Some(Self::Cancelled),
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Pending => "pending",
            Self::Retrying => "retrying",
            Self::Held => "held",
            Self::Released => "released",
            Self::Dead => "dead",
            Self::Cancelled => "cancelled",
        }
    }
}

impl Delivery {
    pub fn id(&self) -> DeliveryId {
        DeliveryId { event: self.event, endpoint: self.route.endpoint }
    }

    pub fn status(&self) -> Status {
        match self.state {
            State::Queued(_) | State::Waiting { .. } if self.step == 0 => Status::Pending,
            State::Queued(_) | State::Waiting { .. } => Status::Retrying,
            State::Held { .. } => Status::Held,
            State::Succeeded => Status::Succeeded,
            State::Dead { .. } => Status::Dead,
            State::Cancelled => Status::Cancelled,
        }
    }

    pub fn shelf(&self) -> Option<Shelf> {
        match self.queued().map(|queued| queued.mode) {
            Some(Mode::Released | Mode::Probe) => Some(Shelf::Released),
            _ => Shelf::of(self.status()),
        }
    }

    pub fn queued(&self) -> Option<&Queued> {
        match &self.state {
            State::Queued(queued) => Some(queued),
            _ => None,
        }
    }

    pub fn is_owed(&self) -> bool {
        matches!(self.state, State::Queued(_) | State::Waiting { .. } | State::Held { .. })
    }

    pub fn is_claimed(&self, now: Time) -> bool {
        self.queued().is_some_and(|queued| queued.claimed_until > Some(now))
    }

    pub fn next_attempt_at(&self) -> Option<Time> {
        match self.state {
            State::Queued(Queued { at, .. }) | State::Waiting { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn due(&self) -> Option<Time> {
        match self.state {
            State::Queued(Queued { due, .. }) | State::Waiting { due, .. } | State::Held { due } => Some(due),
            State::Dead { due, .. } => due,
            State::Succeeded | State::Cancelled => None,
        }
    }

    /// When it was first due.
    pub fn start(&self) -> Time {
        self.deliver_at.unwrap_or_default().max(self.event.time())
    }

    /// `deliver_at` is by the wall clock, so it moves when that is set back.
    pub fn earliest(&self, clock: &Timebase) -> Time {
        match self.not_before {
            Some(at) if self.not_before == self.deliver_at => clock.of_wall(at),
            at => at.unwrap_or_default(),
        }
    }

    fn add_attempt(&mut self, attempt: Attempt) {
        let place = self.attempts.partition_point(|earlier| earlier.at <= attempt.at);
        self.attempts.insert(place, attempt);
        self.attempt_count += 1;
        if self.attempts.len() > KEPT_ATTEMPTS {
            // The first attempt stays, since it shows when the trouble began.
            self.attempts.remove(1);
        }
        let mut bytes = 0;
        for attempt in self.attempts.iter_mut().rev() {
            bytes += attempt.response.as_ref().map_or(0, String::len);
            attempt.response.take_if(|_| self.erased || bytes > KEPT_RESPONSE_BYTES);
        }
    }
}

impl Record for Delivery {
    fn key(&self) -> Key {
        keys::delivery(self.route.project, self.id())
    }

    /// A success is in no index, so it costs one write.
    fn listings(&self) -> Vec<Listing> {
        let (Some(status), Some(shelf)) = (Shelf::of(self.status()), self.shelf()) else { return Vec::new() };
        let listing = |index, owner, shelf: Shelf| {
            let partition = keys::deliveries_in(owner, shelf.name(), self.event.shard());
            Listing { index, key: Key::new(partition, self.id().bare()) }
        };
        let owners = [
            listing(Index::Project, self.route.project, status),
            listing(Index::Endpoint, self.route.endpoint, shelf),
        ];
        owners.into_iter().chain(self.due().map(|due| keys::due(&self.key(), due))).collect()
    }

    fn expires(&self) -> Option<Time> {
        self.due().is_none().then_some(self.kept_until)
    }
}
