//! A delivery: one event to one endpoint. It has no row until something happens to it. From then on its row
//! is the truth, and a message only asks dispatch to look at it.

mod life;
mod masking;
mod outcome;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use life::{Applied, Attempted, Change, Moment, Overdue, RetryPolicy};
pub use outcome::{Next, Outcome};

use crate::id::{DeliveryId, EventId, Incarnation, Route};
use crate::json::is_default;
use crate::time::Time;
use crate::words::{DeadReason, Status};

/// The token of the message that a publisher sends. All later messages for a delivery have random ones.
pub const FIRST_TOKEN: u32 = 0;

#[derive(Clone, Debug, PartialEq)]
pub struct Delivery {
    pub route: Arc<Route>,
    pub event: EventId,
    pub event_type: String,
    pub state: State,
    /// Counts replays.
    pub generation: u32,
    /// How many waits of the retry schedule are used up.
    pub step: usize,
    pub attempt_count: u32,
    pub attempts: Vec<Attempt>,
    /// The event is known to be in the table until then.
    pub kept_until: Time,
    /// By the wall clock, as the publisher gave it.
    pub deliver_at: Option<Time>,
    /// From `deliver_at` or `Retry-After`.
    pub not_before: Option<Time>,
    pub held_since: Option<Time>,
    /// The last jobs that replayed it, so that a job which repeats a step does not replay it again.
    pub replayed_by: Vec<Incarnation>,
    pub erased: bool,
}

/// Each `due` is when the sweep must look at the delivery, should nothing else have happened to it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// It has no row. Its event lists it, and the publisher's message is on its way.
    #[serde(skip)]
    Unrecorded,
    Queued(Queued),
    /// Its next attempt is too far off to wait in a queue.
    Waiting {
        at: Time,
        due: Time,
    },
    /// It waits for its endpoint's drain to release it.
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

/// A message for the delivery is on its way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Queued {
    /// When the attempt is to be made.
    pub at: Time,
    pub due: Time,
    /// Names the one message that waits for that time. Copies with other tokens are dropped.
    #[serde(rename = "carrier")]
    pub token: u32,
    pub sent_at: Time,
    #[serde(default, skip_serializing_if = "is_default")]
    pub mode: Mode,
    /// How often the sweep has sent the message again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub repairs: u32,
    /// An attempt may be under way until then.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claimed_until: Option<Time>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    #[default]
    Normal,
    /// A drain let it out of a backlog, so it goes before new deliveries.
    Released,
    /// It passes an open circuit, and its failure uses up none of the retry schedule.
    Probe,
    /// Someone asked for it, so it passes an open circuit.
    Forced,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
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
    /// The credentials that were sent are known to be masked in `response`. Release 0.1 did not mask them.
    #[serde(default, skip_serializing_if = "is_default")]
    pub masked: bool,
}

/// The state under which the indexes list a delivery. It is the status, except that a success is not listed,
/// and that an endpoint's index keeps what a drain has released apart, so that the drain can count it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum IndexState {
    Pending,
    Retrying,
    Held,
    Released,
    Dead,
    Cancelled,
}

impl IndexState {
    pub const OWED: [Self; 4] = [Self::Pending, Self::Retrying, Self::Held, Self::Released];

    pub fn of(status: Status) -> Option<Self> {
        match status {
            Status::Pending => Some(Self::Pending),
            Status::Retrying => Some(Self::Retrying),
            Status::Held => Some(Self::Held),
            Status::Succeeded => None,
            Status::Dead => Some(Self::Dead),
            Status::Cancelled => Some(Self::Cancelled),
        }
    }
}

impl Delivery {
    pub fn unrecorded(route: Arc<Route>, event: EventId, event_type: String, kept_until: Time) -> Self {
        Self {
            route,
            event,
            event_type,
            state: State::Unrecorded,
            generation: 0,
            step: 0,
            attempt_count: 0,
            attempts: Vec::new(),
            kept_until,
            deliver_at: None,
            not_before: None,
            held_since: None,
            replayed_by: Vec::new(),
            erased: false,
        }
    }

    pub fn id(&self) -> DeliveryId {
        DeliveryId { event: self.event, endpoint: self.route.endpoint }
    }

    pub fn status(&self) -> Status {
        match self.state {
            State::Unrecorded | State::Queued(_) | State::Waiting { .. } if self.step == 0 => Status::Pending,
            State::Unrecorded | State::Queued(_) | State::Waiting { .. } => Status::Retrying,
            State::Held { .. } => Status::Held,
            State::Succeeded => Status::Succeeded,
            State::Dead { .. } => Status::Dead,
            State::Cancelled => Status::Cancelled,
        }
    }

    /// Whether its endpoint's index lists it under one of these.
    pub fn is_in(&self, states: &[IndexState]) -> bool {
        self.index_state().is_some_and(|own| states.contains(&own))
    }

    pub fn index_state(&self) -> Option<IndexState> {
        match self.mode() {
            Mode::Released | Mode::Probe => Some(IndexState::Released),
            Mode::Normal | Mode::Forced => IndexState::of(self.status()),
        }
    }

    pub fn queued(&self) -> Option<&Queued> {
        match &self.state {
            State::Queued(queued) => Some(queued),
            _ => None,
        }
    }

    pub fn mode(&self) -> Mode {
        self.queued().map_or(Mode::Normal, |queued| queued.mode)
    }

    pub fn dead_reason(&self) -> Option<DeadReason> {
        match self.state {
            State::Dead { reason, .. } => Some(reason),
            _ => None,
        }
    }

    pub fn is_owed(&self) -> bool {
        !matches!(self.state, State::Succeeded | State::Dead { .. } | State::Cancelled)
    }

    pub fn is_claimed(&self, now: Time) -> bool {
        self.queued().is_some_and(|queued| queued.claimed_until > Some(now))
    }

    pub fn next_attempt_at(&self) -> Option<Time> {
        match self.state {
            State::Unrecorded => Some(self.start()),
            State::Queued(Queued { at, .. }) | State::Waiting { at, .. } => Some(at),
            _ => None,
        }
    }

    pub fn due(&self) -> Option<Time> {
        match self.state {
            State::Queued(Queued { due, .. }) | State::Waiting { due, .. } | State::Held { due } => Some(due),
            State::Dead { due, .. } => due,
            State::Unrecorded | State::Succeeded | State::Cancelled => None,
        }
    }

    /// When its first attempt was due.
    pub fn start(&self) -> Time {
        self.deliver_at.unwrap_or_default().max(self.event.time())
    }
}
