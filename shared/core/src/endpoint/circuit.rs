//! An endpoint's circuit: opened by a run of failures that no success breaks, and closed by one success.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::pace::Cadence;
use super::{Endpoint, EndpointView, Observed};
use crate::access::{Access, Manage};
use crate::delivery::jitter;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::id::EventId;
use crate::message::Route;
use crate::metrics::Counter;
use crate::notice::{EndpointNews, Notice};
use crate::ports::Key;
use crate::project::Snapshot;
use crate::store::{Record, Stored, keys};
use crate::time::{DAY, HOUR, SECOND, Time};

/// The circuit opens when this many deliveries have failed over this long. One payload that a receiver keeps
/// refusing is only one of them, and a success anywhere is reported well within the time.
const FAILED_DELIVERIES: usize = 5;
const FAILING_FOR: Duration = Duration::from_secs(3);

/// It opens at once after so many first attempts, so that they do not all come back together.
const FAILED_FIRST_ATTEMPTS: u32 = 50;

/// With too little traffic to open the circuit, an endpoint is still called failing after this long.
const QUIETLY_FAILING_FOR: Duration = Duration::from_secs(300);

const SUSPECT_FOR: Duration = Duration::from_secs(600);

/// The retry schedule's long waits would leave a receiver that is back unnoticed for a day.
pub(crate) const LONGEST_PROBE_WAIT: Duration = HOUR;

/// What the processes that send to one endpoint tell each other. Only one that fails or is paced has this.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Pulse {
    route: Route,
    touched: Time,
    run: Option<Run>,
    failed_at: Time,
    probes: usize,
    pub probe_at: Time,
    /// The receiver asked for no requests before this.
    pub quiet_until: Time,
    pub next_slot: Cadence,
    /// Requests since the rate last started to rise.
    pub ramped: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct Failure {
    pub event: EventId,
    /// It was the delivery's first attempt.
    pub first: bool,
    /// A 4xx that the endpoint wants dead at once. It never opens the circuit, which would hold the next ones.
    pub refusal: bool,
}

/// Failures with no success among them.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Run {
    since: Time,
    events: Vec<EventId>,
    first_attempts: u32,
}

impl Record for Pulse {
    fn key(&self) -> Key {
        keys::pulse(&self.route)
    }

    fn expires(&self) -> Option<Time> {
        Some(self.touched + 60 * DAY)
    }
}

impl Pulse {
    /// The pulse after an edit, or `None` if the edit changed nothing.
    pub fn edited(
        stored: Option<&Self>,
        route: &Route,
        now: Time,
        edit: impl FnOnce(&mut Self),
    ) -> Option<Self> {
        let before = stored.cloned().unwrap_or_else(|| Self {
            route: route.clone(),
            touched: now,
            run: None,
            failed_at: Time::default(),
            probes: 0,
            probe_at: Time::default(),
            quiet_until: Time::default(),
            next_slot: Cadence::default(),
            ramped: 0,
        });
        let mut after = before.clone();
        edit(&mut after);
        (after != before).then_some(Self { touched: now, ..after })
    }

    fn add_failures(&mut self, failures: &[Failure], now: Time) {
        self.failed_at = now;
        let run = self.run.get_or_insert(Run { since: now, events: Vec::new(), first_attempts: 0 });
        for &Failure { event, first, .. } in failures.iter().filter(|failure| !failure.refusal) {
            run.first_attempts = run.first_attempts.saturating_add(first.into());
            if run.events.len() < FAILED_DELIVERIES && !run.events.contains(&event) {
                run.events.push(event);
            }
        }
    }
}

impl Run {
    fn opens_circuit(&self, now: Time) -> bool {
        self.first_attempts >= FAILED_FIRST_ATTEMPTS
            || (self.events.len() >= FAILED_DELIVERIES && now.since(self.since) >= FAILING_FOR)
    }
}

impl Engine {
    pub(super) async fn edit_pulse(
        &self,
        route: &Route,
        mut edit: impl FnMut(&mut Pulse),
    ) -> Result<Option<Stored<Pulse>>> {
        self.store
            .update(&keys::pulse(route), |pulse| Pulse::edited(pulse, route, self.now(), &mut edit))
            .await
    }

    /// Sets the time of the next probe, on the retry schedule.
    pub(super) fn schedule_probe(&self, pulse: &mut Pulse) {
        let schedule = &self.settings.retry_schedule;
        let wait = schedule[pulse.probes.min(schedule.len() - 1)].min(LONGEST_PROBE_WAIT);
        pulse.probe_at = self.now() + jitter(wait, self.chance());
        pulse.probes += 1;
    }

    pub(crate) async fn note_failure(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        failure: Failure,
    ) -> Result<()> {
        let mut failing_since = endpoint.condition.failing_since;
        if !endpoint.condition.circuit_is_open() {
            {
                let mut recent = observed.recent.lock();
                if self.now().since(recent.success_at) < SECOND {
                    return Ok(());
                }
                recent.failures.push(failure);
            }
            // Whoever has the lock reports for all who are waiting.
            let _reporting = observed.reporting.lock().await;
            let failures = std::mem::take(&mut observed.recent.lock().failures);
            if failures.is_empty() {
                return Ok(());
            }
            failing_since = self.report_failures(project, endpoint, &failures).await?;
        }
        if failing_since.is_some_and(|since| self.now().since(since) >= self.settings.disable_after) {
            let after = humantime::format_duration(self.settings.disable_after);
            self.disable(project, endpoint, &format!("it failed for {after} with no success")).await?;
        }
        Ok(())
    }

    /// Returns since when the endpoint is failing, if it is.
    async fn report_failures(
        &self,
        project: &Snapshot,
        known: &Endpoint,
        failures: &[Failure],
    ) -> Result<Option<Time>> {
        let (route, now) = (&known.route, self.now());
        let pulse = self.edit_pulse(route, |pulse| {
            pulse.add_failures(failures, now);
            if pulse.probes == 0 && pulse.run.as_ref().is_some_and(|run| run.opens_circuit(now)) {
                self.schedule_probe(pulse);
            }
        });
        let Some(run) = pulse.await?.and_then(|pulse| pulse.value.run) else { return Ok(None) };
        let opens = run.opens_circuit(now);
        let failing = opens || now.since(run.since) >= QUIETLY_FAILING_FOR.min(self.settings.disable_after);
        if known.condition.suspect && !opens && failing == known.condition.failing_since.is_some() {
            return Ok(known.condition.failing_since);
        }
        let mut opened = false;
        let change = self.change_endpoint(project, route, |endpoint, change| {
            let before = endpoint.condition.clone();
            endpoint.condition.suspect = true;
            if failing && before.failing_since.is_none() {
                endpoint.condition.failing_since = Some(run.since);
                Notice::give(self, change, route, EndpointNews::Failing, "every recent attempt has failed");
            }
            opened = opens && !before.circuit_is_open();
            if opened {
                endpoint.condition.circuit_opened = Some(now);
                change.start(&self.new_drain(route));
            }
            Ok(endpoint.condition != before && endpoint.has_url_of(known))
        });
        if change.await?.is_some() && opened {
            self.metrics.add(Counter::CircuitsOpened, 1);
            tracing::warn!(project = route.project_id, endpoint_id = route.endpoint_id, "circuit opened");
        }
        Ok(failing.then_some(run.since))
    }

    pub(crate) async fn note_success(
        &self,
        project: &Snapshot,
        known: &Endpoint,
        observed: &Observed,
    ) -> Result<()> {
        let (now, condition) = (self.now(), &known.condition);
        {
            let mut recent = observed.recent.lock();
            recent.success_at = now;
            recent.failures.clear();
            let news = condition.failing_since.is_some() || condition.resume_asked;
            let pause = if news { SECOND / 10 } else { SECOND };
            if !(news || condition.suspect) || now.since(recent.success_reported_at) < pause {
                return Ok(());
            }
            recent.success_reported_at = now;
        }
        Box::pin(self.report_success(project, known)).await
    }

    async fn report_success(&self, project: &Snapshot, known: &Endpoint) -> Result<()> {
        let (route, now) = (&known.route, self.now());
        let pulse = self.edit_pulse(route, |pulse| {
            (pulse.run, pulse.probes) = (None, 0);
            if known.condition.circuit_is_open() {
                pulse.ramped = 0;
            }
        });
        let cleared = pulse.await?.is_none_or(|pulse| now.since(pulse.failed_at) >= SUSPECT_FOR);
        if !cleared && known.condition.failing_since.is_none() && !known.condition.resume_asked {
            return Ok(());
        }
        let change = self.change_endpoint(project, route, |endpoint, change| {
            let (before, condition) = (endpoint.condition.clone(), &mut endpoint.condition);
            condition.suspect &= !cleared;
            if condition.failing_since.take().is_some() {
                Notice::give(self, change, route, EndpointNews::Recovered, "an attempt has succeeded");
            }
            if std::mem::take(&mut condition.resume_asked) {
                condition.resumed_at = Some(now);
            }
            if condition.circuit_opened.take().is_some() || before.resume_asked {
                condition.ramping = true;
                change.start(&self.new_drain(route));
            }
            Ok(*condition != before)
        });
        change.await.map(drop)
    }

    /// The receiver is back: tries one delivery now, and on success sends all that is waiting.
    pub async fn resume_endpoint(&self, access: &Access<Manage>, id: &str) -> Result<EndpointView> {
        let known = access.project.existing_endpoint(id)?;
        known.check_enabled()?;
        let resumed = self.resume(&access.project, &known.route).await?;
        access.audit("endpoint.resume", id);
        self.endpoint_view(&resumed, &access.permit.caller).await
    }

    pub(crate) async fn resume(&self, project: &Snapshot, route: &Route) -> Result<Endpoint> {
        self.edit_pulse(route, |pulse| (pulse.probe_at, pulse.quiet_until) = Default::default()).await?;
        let change = self.change_endpoint(project, route, |endpoint, change| {
            endpoint.condition.resume_asked = true;
            change.start(&self.new_drain(route).probing());
            Ok(true)
        });
        let resumed = change.await?.ok_or_else(|| Error::not_found("endpoint", &route.endpoint_id))?;
        self.outlast_leases(project).await;
        Ok(resumed)
    }
}
