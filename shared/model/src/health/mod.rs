//! An endpoint's health, as a state machine. docs/architecture.md has its diagram.
//!
//! Every change of health is an `Observation` given to `HealthState::observe`, which returns the effects that
//! must follow. `RecentRequests` picks the observations that are worth a write from a process's requests.

mod flow;
mod recent;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use flow::{Cadence, Failure, FlowState};
pub use recent::{RecentRequests, SLOW};

use crate::json::is_default;
use crate::time::{HOUR, Time, jitter};
use crate::words::{EndpointState, Health};

/// With too little traffic to open the circuit, an endpoint is still called failing after this long.
const QUIETLY_FAILING_FOR: Duration = Duration::from_mins(5);

/// An endpoint is no longer suspect after this long without a failure.
const SUSPECT_FOR: Duration = Duration::from_mins(10);

/// The retry schedule's long waits would leave a receiver that is back unnoticed for a day.
pub const LONGEST_PROBE_WAIT: Duration = HOUR;

/// One `Retry-After` must not stop a whole endpoint for a day. The delivery that got it still waits in full.
const LONGEST_QUIET: Duration = Duration::from_mins(15);

/// The replies to requests that were open together ask for times that differ by less than this.
const RETRY_AFTER_TOLERANCE: Duration = Duration::from_millis(250);

/// It is stored in two parts. What seldom changes is on the endpoint's record, so that a healthy endpoint
/// costs no read. What changes often is an item of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct HealthState {
    pub state: EndpointState,
    pub condition: Condition,
    pub flow: FlowState,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Condition {
    /// It has failed lately, so its successes are worth a write too.
    #[serde(skip_serializing_if = "is_default")]
    pub suspect: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub failing_since: Option<Time>,
    /// While the circuit is open, deliveries are held and only probes are sent.
    #[serde(skip_serializing_if = "is_default")]
    pub circuit_opened: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub slow_since: Option<Time>,
    /// It is sent to at a rising rate.
    #[serde(skip_serializing_if = "is_default")]
    pub ramping: bool,
    /// Someone said that the receiver is back, and no success has shown it yet.
    #[serde(skip_serializing_if = "is_default")]
    pub resume_asked: bool,
    /// Deliveries that last failed before this do not wait for their schedule.
    #[serde(skip_serializing_if = "is_default")]
    pub resumed_at: Option<Time>,
}

impl Condition {
    pub fn health(&self) -> Health {
        match (self.failing_since, self.slow_since) {
            (Some(_), _) => Health::Failing,
            (None, Some(_)) => Health::Slow,
            (None, None) => Health::Healthy,
        }
    }

    pub fn circuit_is_open(&self) -> bool {
        self.circuit_opened.is_some()
    }

    pub fn is_slow(&self) -> bool {
        self.slow_since.is_some()
    }
}

#[derive(Clone)]
pub struct HealthPolicy {
    /// The waits between probes, before their cap.
    pub schedule: Vec<Duration>,
    pub disable_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Observation<'a> {
    Failed(&'a [Failure]),
    Succeeded,
    /// The receiver answered 410.
    Gone,
    /// The receiver sent `Retry-After`, which speaks for all of its deliveries.
    AskedToWait(Duration),
    Slow,
    Quick,
    /// Someone says that the receiver is back.
    ResumeAsked,
    /// The drain has a delivery that it could probe with.
    ProbeReady,
    /// The rising rate has reached its end.
    RampComplete,
    /// The drain has nothing left to release.
    BacklogEmpty,
    /// Someone has saved the endpoint. `moved` says that its URL is another.
    Reconfigured {
        state: EndpointState,
        moved: bool,
        rate_changed: bool,
    },
}

impl Observation<'_> {
    /// Whether the flow state is read or changed. If not, the caller need not fetch it.
    pub fn needs_flow(&self, condition: &Condition) -> bool {
        match self {
            Self::Failed(_) => !condition.circuit_is_open(),
            Self::Succeeded | Self::AskedToWait(_) | Self::ResumeAsked | Self::ProbeReady => true,
            _ => false,
        }
    }

    /// What a request showed says nothing once the endpoint has another URL.
    pub fn is_of_a_request(&self) -> bool {
        use Observation::*;
        matches!(self, Failed(_) | Succeeded | Gone | AskedToWait(_) | Slow | Quick)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum News {
    Failing,
    Recovered,
    Disabled,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    /// Tell the operator, with the reason.
    Notify(News, String),
    CircuitOpened,
    /// Have the drain look at what the endpoint is owed.
    Drain,
    /// The same, starting with one probe whether or not the circuit is open.
    ProbeAndDrain,
    /// The caller has the right to send the next probe.
    SendProbe,
    /// Delete the flow state.
    ForgetFlow,
}

impl HealthState {
    /// `chance` is from 0 up to 1.
    pub fn observe(
        &mut self,
        seen: Observation<'_>,
        policy: &HealthPolicy,
        now: Time,
        chance: f64,
    ) -> Vec<Effect> {
        let (condition, flow) = (&mut self.condition, &mut self.flow);
        let mut effects = Vec::new();
        match seen {
            Observation::Failed(failures) => self.failed(failures, policy, now, chance, &mut effects),
            Observation::Succeeded => self.succeeded(now, &mut effects),
            Observation::Gone => self.disable("it answered 410 Gone".into(), &mut effects),
            Observation::AskedToWait(wait) => {
                let until = now + wait.min(LONGEST_QUIET);
                if until > flow.quiet_until + RETRY_AFTER_TOLERANCE {
                    (flow.quiet_until, flow.ramped) = (until, 0);
                }
                effects.extend((!condition.ramping).then_some(Effect::Drain));
                condition.ramping = true;
            }
            Observation::Slow => condition.slow_since = condition.slow_since.or(Some(now)),
            Observation::Quick => condition.slow_since = None,
            Observation::ResumeAsked => {
                (flow.probe_at, flow.quiet_until) = Default::default();
                condition.resume_asked = true;
                effects.push(Effect::ProbeAndDrain);
            }
            Observation::ProbeReady if flow.next_probe() <= now => {
                self.schedule_probe(policy, now, chance);
                effects.push(Effect::SendProbe);
            }
            Observation::ProbeReady => {}
            Observation::RampComplete | Observation::BacklogEmpty if condition.circuit_is_open() => {}
            Observation::RampComplete => condition.ramping = false,
            Observation::BacklogEmpty => {
                (condition.ramping, condition.resume_asked, condition.resumed_at) = (false, false, None);
            }
            Observation::Reconfigured { state, moved, rate_changed } => {
                self.reconfigured(state, moved, rate_changed, &mut effects);
            }
        }
        effects
    }

    fn failed(
        &mut self,
        failures: &[Failure],
        policy: &HealthPolicy,
        now: Time,
        chance: f64,
        effects: &mut Vec<Effect>,
    ) {
        let mut since = self.condition.failing_since;
        if !self.condition.circuit_is_open() {
            let run = self.flow.add_failures(failures, now);
            let (opens, run_since) = (run.opens_circuit(now), run.since);
            self.condition.suspect = true;
            if since.is_none()
                && (opens || now.since(run_since) >= QUIETLY_FAILING_FOR.min(policy.disable_after))
            {
                self.condition.failing_since = Some(run_since);
                effects.push(Effect::Notify(News::Failing, "every recent attempt has failed".into()));
            }
            if opens {
                self.condition.circuit_opened = Some(now);
                effects.extend([Effect::CircuitOpened, Effect::Drain]);
                if self.flow.probes == 0 {
                    self.schedule_probe(policy, now, chance);
                }
            }
            // A success that ended an earlier run may not have reached the endpoint's record yet.
            since = self.condition.failing_since.map(|since| since.max(run_since));
        }
        if since.is_some_and(|since| now.since(since) >= policy.disable_after) {
            let after = humantime::format_duration(policy.disable_after);
            self.disable(format!("it failed for {after} with no success"), effects);
        }
    }

    fn succeeded(&mut self, now: Time, effects: &mut Vec<Effect>) {
        let (condition, flow) = (&mut self.condition, &mut self.flow);
        flow.end_run();
        condition.suspect &= now.since(flow.failed_at) < SUSPECT_FOR;
        if condition.failing_since.take().is_some() {
            effects.push(Effect::Notify(News::Recovered, "an attempt has succeeded".into()));
        }
        let (was_open, was_asked) = (condition.circuit_opened.take().is_some(), condition.resume_asked);
        if was_open {
            flow.ramped = 0;
        }
        if was_asked {
            (condition.resume_asked, condition.resumed_at) = (false, Some(now));
        }
        if was_open || was_asked {
            condition.ramping = true;
            effects.push(Effect::Drain);
        }
    }

    fn disable(&mut self, reason: String, effects: &mut Vec<Effect>) {
        if self.state != EndpointState::Disabled {
            self.state = EndpointState::Disabled;
            effects.retain(|effect| *effect != Effect::Drain);
            effects.extend([Effect::Notify(News::Disabled, reason), Effect::Drain]);
        }
    }

    fn reconfigured(
        &mut self,
        state: EndpointState,
        moved: bool,
        rate_changed: bool,
        effects: &mut Vec<Effect>,
    ) {
        let (was, was_open) = (std::mem::replace(&mut self.state, state), self.condition.circuit_is_open());
        // What was learnt of another address, or before it was disabled, says nothing now.
        let starts_afresh = moved || (was == EndpointState::Disabled && state != was);
        if starts_afresh {
            self.condition = Condition::default();
        }
        if starts_afresh || (rate_changed && !was_open) {
            self.flow = FlowState::default();
            effects.push(Effect::ForgetFlow);
        }
        let unpaused = (was, state) == (EndpointState::Paused, EndpointState::Active);
        self.condition.ramping |= unpaused || (was_open && starts_afresh);
        effects.extend((state != was || moved || rate_changed).then_some(Effect::Drain));
    }

    fn schedule_probe(&mut self, policy: &HealthPolicy, now: Time, chance: f64) {
        let wait = policy.schedule[self.flow.probes.min(policy.schedule.len() - 1)].min(LONGEST_PROBE_WAIT);
        self.flow.probe_at = now + jitter(wait, chance);
        self.flow.probes += 1;
    }
}

#[cfg(test)]
mod tests;
