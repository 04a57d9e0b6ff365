//! What clients were told and what receivers saw, and the checks of one against the other.

mod at_rest;
mod publication;
mod requests;
mod timeline;

use std::collections::BTreeMap;
use std::fmt;
use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use hookspan_core::ports::{DeadLetter, Item};
use hookspan_model::id::{DeliveryId, EventId, Incarnation, Route};
use hookspan_model::time::{MINUTE, Time};
use hookspan_model::words::DeadReason;
use hookspan_signature::Scheme;
use serde::Deserialize;
use url::Url;

pub use publication::{Publication, TYPES, number_in};
pub use requests::{Arrival, ON_TIME};
pub use timeline::Timeline;

use crate::backend::{QueueName, Receipt};
use crate::fault::Fault;
use crate::plan::Plan;
use crate::receiver::{self, Behaviour};
use crate::workload::Upheaval;
use crate::world::START;

/// In every payload, custom header and response.
pub const CANARY: &str = "canary";

/// Probes are at most an hour apart, with jitter.
const PROBED_WITHIN: Duration = Duration::from_secs(90 * 60);

/// What secrets and keys start with.
const CREDENTIALS: [&str; 2] = ["whsec_", "hsk_"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Check {
    /// Promise 1: what is owed is answered with 2xx or becomes a dead letter, also after a replay.
    Delivered,
    /// Promise 1: an attempt comes at most 15 minutes after its time or the last fault.
    Repaired,
    /// Promise 2: nothing is sent again after a 2xx, except on request or after a crash or a duplicate.
    Once,
    /// Promise 2: an idempotency key makes one event.
    OneEvent,
    /// Promise 3: recorded attempts were made, and a schedule is spent before its delivery is exhausted.
    Attempts,
    /// Promise 4: without a fault, a healthy endpoint's attempts are on time whatever the others do.
    Isolated,
    /// Promise 5: an acknowledged change governs events, attempts and keys.
    Changes,
    /// Promise 6: the published bytes arrive.
    Bytes,
    /// Promise 7: no request leaves for a URL that was refused.
    Guarded,
    /// Promise 7: no secret, key, header value or payload is in a log, an error or a dead letter.
    NoLeaks,
    /// Promise 1: a dead letter can be found for the whole retention.
    Kept,
    /// The feed has each event once, in order.
    Feed,
    /// Nothing is sent before `deliver_at` or `Retry-After`.
    NotEarly,
    /// A delivery's status agrees with what its receiver saw.
    Status,
    /// What was erased or deleted is gone from the table and the vault.
    Erased,
    /// AWS would accept every call.
    Limits,
    /// Nothing panics, goes to the faults queue or is refused without cause.
    NoFaults,
    /// Once faults end, the queues empty and nothing stays due.
    ComesToRest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Violation {
    pub check: Check,
    at: Duration,
    what: String,
}

impl fmt::Display for Violation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?} at {:.3} s: {}", self.check, self.at.as_secs_f64(), self.what)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Absent,
    Active,
    Paused,
    Disabled,
}

/// The secrets that must sign, and those that must not.
#[derive(Clone, Default)]
pub struct Signing {
    pub live: Vec<String>,
    pub ended: Vec<String>,
}

pub struct Project {
    pub id: String,
    pub endpoints: Vec<usize>,
    /// When each deletion was first tried and when it was acknowledged.
    pub deletions: Vec<(Time, Time)>,
    /// The events that its reader got, and when. `None` if nobody reads it.
    pub feed: Option<Vec<(EventId, Time)>>,
}

/// What an endpoint is made with.
#[derive(Clone)]
pub struct Setup {
    pub id: String,
    pub behaviour: Behaviour,
    pub scheme: Scheme,
    pub raw: bool,
    /// It subscribes to the first of the types alone.
    pub narrow: bool,
    pub rate_limit: Option<f64>,
    /// Nothing of its own doing can make its attempts late.
    pub punctual: bool,
}

pub struct Endpoint {
    pub project: usize,
    pub setup: Setup,
    pub state: Timeline<State>,
    pub url: Timeline<usize>,
    pub signing: Timeline<Signing>,
    pub incarnation: Option<Incarnation>,
    /// How many jobs may have replayed its successes.
    pub full_replays: u32,
    /// Someone has asked for attempts ahead of their time.
    pub resumed: bool,
    /// Deliveries that a replay job must see settled after a time, and when the job began.
    pub job_debts: Vec<(DeliveryId, Time, Time)>,
    /// The engine has opened its circuit or slowed it down.
    pub restrained: bool,
    pub circuit_opened: bool,
    /// From when the engine has cause to disable it.
    may_be_disabled_from: Time,
    /// When each request came, and whether it got a 2xx.
    pub requests: Vec<(Time, bool)>,
    pub latest_first_attempt: Duration,
    pub latest_retry: Duration,
}

#[derive(Default)]
pub struct Delivery {
    /// It must succeed or be dead-lettered at or after this.
    pub owed_from: Option<Time>,
    pub requests: u32,
    pub successes: u32,
    pub replays: u32,
    /// When the last reply ended.
    replied_at: Time,
    not_before: Time,
    succeeded_at: Option<Time>,
    pub dead_at: Option<Time>,
}

#[derive(Default)]
pub struct Ledger {
    pub projects: Vec<Project>,
    pub endpoints: Vec<Endpoint>,
    pub publications: Vec<Publication>,
    pub deliveries: BTreeMap<DeliveryId, Delivery>,
    pub faults: BTreeMap<Fault, u64>,
    pub violations: Vec<Violation>,
    /// Of every write and request, with its time.
    pub trace: DefaultHasher,
    /// Prints every write, request and fault.
    pub verbose: bool,
    pub by_incarnation: BTreeMap<Incarnation, usize>,
    pub last_fault: Time,
    last_cause_to_repeat: Time,
    settings: hookspan_core::settings::Settings,
    /// The most that a time which the engine gives, such as an id's, may differ from the true one.
    skew: Duration,
    has_wrong_clocks: bool,
    /// How many milliseconds the one machine's clock is ahead, if it was ever stepped.
    clock_error: Option<i64>,
}

impl Ledger {
    pub fn new(plan: &Plan) -> Self {
        let has_wrong_clocks = plan.upheavals.iter().any(|one| matches!(one, Upheaval::WrongClock { .. }));
        Self { settings: plan.settings.clone(), skew: plan.skew, has_wrong_clocks, ..Self::default() }
    }

    pub fn fail(&mut self, check: Check, now: Time, what: impl fmt::Display) {
        self.tell(now, format_args!("VIOLATION {check:?}: {what}"));
        self.violations.push(Violation { check, at: now.since(START), what: what.to_string() });
    }

    pub fn tell(&self, now: Time, what: fmt::Arguments<'_>) {
        if self.verbose {
            println!("{:10.3} {what}", now.since(START).as_secs_f64());
        }
    }

    pub fn add_endpoint(&mut self, project: usize, setup: Setup, secret: String) -> usize {
        self.projects[project].endpoints.push(self.endpoints.len());
        self.endpoints.push(Endpoint {
            project,
            setup,
            state: Timeline::new(State::Absent),
            url: Timeline::new(0),
            signing: Timeline::new(Signing { live: vec![secret], ended: Vec::new() }),
            incarnation: None,
            full_replays: 0,
            resumed: false,
            job_debts: Vec::new(),
            restrained: false,
            circuit_opened: false,
            may_be_disabled_from: Time::END,
            requests: Vec::new(),
            latest_first_attempt: Duration::ZERO,
            latest_retry: Duration::ZERO,
        });
        self.endpoints.len() - 1
    }

    pub fn note_fault(&mut self, fault: Fault, now: Time) {
        self.tell(now, format_args!("fault {fault:?}"));
        *self.faults.entry(fault).or_default() += 1;
        self.last_fault = now;
        if fault.may_repeat() {
            self.last_cause_to_repeat = now;
        }
    }

    pub fn note_clock_step(&mut self, step: i64) {
        *self.clock_error.get_or_insert(0) += step;
        self.skew += Duration::from_millis(step.unsigned_abs());
    }

    /// What is owed, and has been neither answered with 2xx nor dead-lettered.
    pub fn unsettled(&self) -> impl Iterator<Item = DeliveryId> {
        let unsettled = |own: &Delivery| own.succeeded_at.max(own.dead_at) < own.owed_from;
        self.deliveries.iter().filter(move |(_, own)| unsettled(own)).map(|(id, _)| *id)
    }

    /// For text that leaves the engine for an operator's eyes.
    pub fn note_text(&mut self, text: &str, now: Time) {
        self.tell(now, format_args!("{}", text.trim_end()));
        if CREDENTIALS.iter().chain([&CANARY]).any(|mark| text.contains(mark)) {
            self.fail(Check::NoLeaks, now, text.trim_end());
        }
    }

    /// No reply names an endpoint's incarnation or its circuit, so these two are read off its item.
    pub fn note_item(&mut self, item: &Item, now: Time) {
        #[derive(Deserialize)]
        struct Stored {
            route: Route,
            url: Url,
            condition: BTreeMap<String, serde::de::IgnoredAny>,
        }
        (now, item.revision).hash(&mut self.trace);
        self.tell(now, format_args!("put {} {} {}", item.key.partition, item.key.sort, item.body));
        if CREDENTIALS.iter().any(|mark| item.body.contains(mark)) {
            self.fail(Check::NoLeaks, now, format_args!("{:?} holds a secret or key in clear", item.key));
        }
        if !item.key.partition.starts_with("endpoints#") {
            return;
        }
        if item.body.contains(CANARY) {
            self.fail(Check::NoLeaks, now, format_args!("{:?} holds a header's value in clear", item.key));
        }
        let stored: Stored = serde_json::from_str(&item.body).expect("an endpoint's item has these fields");
        let Some((number, _)) = receiver::addressed(&stored.url) else {
            return self.fail(Check::Guarded, now, format_args!("{} was stored", stored.url));
        };
        self.by_incarnation.insert(stored.route.endpoint, number);
        let endpoint = &mut self.endpoints[number];
        endpoint.incarnation = Some(stored.route.endpoint);
        endpoint.circuit_opened |= stored.condition.contains_key("circuit_opened");
        endpoint.restrained |= stored.condition.keys().any(|name| name != "suspect");
    }

    pub fn note_dead_letter(&mut self, letter: &DeadLetter, now: Time) {
        self.note_text(&letter.encode(), now);
        let (id, settings) = (letter.delivery_id, &self.settings);
        let (delivery, endpoint) =
            (self.deliveries.entry(id).or_default(), &self.endpoints[self.by_incarnation[&id.endpoint]]);
        delivery.dead_at = Some(now);
        let schedule: Duration = settings.retry_schedule.iter().sum();
        let has_cause = match letter.reason {
            DeadReason::Exhausted => delivery.requests as usize > settings.retry_schedule.len(),
            DeadReason::CircuitOpen => {
                let lately = now - PROBED_WITHIN;
                let probed = endpoint.requests.last().is_some_and(|(at, _)| *at >= lately)
                    // A schedule of seconds can be up before an index shows the delivery to its drain.
                    || schedule < MINUTE
                    || self.last_fault.max(delivery.not_before) >= lately
                    || endpoint.state.possible(lately, now).any(|state| *state != State::Active);
                probed
                    && endpoint.circuit_opened
                    && now.since(id.event.time()) + self.skew >= schedule.mul_f64(0.8)
            }
            DeadReason::Gone | DeadReason::ClientError => delivery.requests > 0,
            DeadReason::Expired => false,
            DeadReason::EndpointDisabled => endpoint.may_be_disabled(id.event.time() - self.skew, now),
        };
        if !has_cause || letter.attempts > delivery.requests {
            let what = format!("{id} is dead after {} requests: {}", delivery.requests, letter.encode());
            self.fail(Check::Attempts, now, what);
        }
    }

    /// Only an intake message for a project that is deleted may go to the faults queue.
    pub fn note_refusal(&mut self, receipt: &Receipt, reason: &str, now: Time) {
        self.note_text(reason, now);
        match number_in(receipt.body.as_bytes()).filter(|_| receipt.queue_name == QueueName::Intake) {
            Some(number) if self.was_deleted(&self.publications[number]) => {
                self.publications[number].ended = true
            }
            _ => {
                self.fail(Check::NoFaults, now, format_args!("a message went to the faults queue: {reason}"))
            }
        }
    }
}

impl Endpoint {
    pub fn may_be_disabled(&self, from: Time, to: Time) -> bool {
        self.may_be_disabled_from <= to
            || self.state.possible(from, to).any(|state| *state == State::Disabled)
    }
}
