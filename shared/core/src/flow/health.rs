//! Feeds what happens to an endpoint to its health state machine, stores the result and carries out the effects.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::health::{
    Effect, Failure, FlowState, HealthPolicy, HealthState, News, Observation, RecentRequests,
};
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::project::Project;
use hookspan_model::time::Time;
use parking_lot::Mutex;

use crate::process::{Counter, Process};
use crate::repos::drains::Drain;
use crate::repos::flow_states::FlowStates;
use crate::repos::notices::Notice;
use crate::repos::project_editor::{Edit, Transaction};
use crate::repos::projects::Projects;
use crate::store::{Cache, entry_of, item_keys};

/// What this process has seen of one endpoint.
#[derive(Default)]
pub struct Local {
    recent: Mutex<RecentRequests>,
    /// Held while this process writes what it has seen.
    reporting: tokio::sync::Mutex<()>,
}

pub struct HealthTracker {
    pub process: Process,
    pub projects: Arc<Projects>,
    pub flow_states: FlowStates,
    pub policy: HealthPolicy,
    pub delivery_timeout: Duration,
    pub local: Cache<Incarnation, Arc<Local>>,
}

impl HealthTracker {
    /// Called while the request still hangs, so that others leave the deliveries queue before its timeout.
    pub async fn request_hangs(&self, project: &Project, known: &Endpoint) -> Result<()> {
        let local = self.local(&known.route);
        let seen = local.recent.lock().hanging(self.delivery_timeout, &known.condition, self.process.now());
        self.report_speed(project, known, &local, seen).await
    }

    /// `failure` is `None` if the request succeeded.
    pub async fn request_ended(
        &self,
        project: &Project,
        known: &Endpoint,
        failure: Option<Failure>,
        took: Duration,
    ) -> Result<()> {
        let (local, now) = (self.local(&known.route), self.process.now());
        if let Some(failure) = failure {
            local.recent.lock().failed(failure, &known.condition, now);
            Box::pin(self.report_failures(project, known, &local)).await?;
        } else {
            let seen = local.recent.lock().succeeded(&known.condition, now);
            if let Some(seen) = seen {
                Box::pin(self.observe(project, known, seen)).await?;
            }
        }
        let seen = local.recent.lock().ended(took, &known.condition, now);
        self.report_speed(project, known, &local, seen).await
    }

    /// How long this process's requests take, if one has ended since then.
    pub fn latency_since(&self, route: &Route, since: Time) -> Option<Duration> {
        self.local(route).recent.lock().latency_since(since)
    }

    /// Returns the effects, of which only `SendProbe` is left to the caller.
    ///
    /// The state is stored in two items, so the machine runs twice: on the flow state, and then, only if that
    /// shows something to change there, on the endpoint's record.
    pub async fn observe(
        &self,
        project: &Project,
        known: &Endpoint,
        seen: Observation<'_>,
    ) -> Result<Vec<Effect>> {
        let (now, chance) = (self.process.now(), self.process.chance());
        let run = |endpoint: &Endpoint, flow: &FlowState| {
            let mut health = state_of(endpoint, flow.clone());
            let effects = health.observe(seen, &self.policy, now, chance);
            (health, effects)
        };
        let mut flow_before = FlowState::default();
        if seen.needs_flow(&known.condition) {
            let advance =
                |flow: &mut FlowState| flow_before = std::mem::replace(flow, run(known, flow).0.flow);
            self.flow_states.update(&known.route, advance).await?;
        }
        let (health, mut effects) = run(known, &flow_before);
        if !changes_record(known, &health, &effects) {
            return Ok(effects);
        }

        let editor = self.projects.edit(project);
        let editor = if seen == Observation::ResumeAsked { editor } else { editor.without_waiting() };
        let saved = editor.endpoint(&known.route, |endpoint, transaction| {
            let health;
            (health, effects) = run(endpoint, &flow_before);
            if !changes_record(endpoint, &health, &effects)
                || (seen.is_of_a_request() && !endpoint.has_url_of(known))
            {
                return Ok(Edit::Discard);
            }
            self.carry_out(health, &effects, endpoint, transaction);
            Ok(Edit::Save)
        });
        if saved.await?.is_some() && effects.contains(&Effect::CircuitOpened) {
            self.process.metrics.add(Counter::CircuitsOpened, 1);
            tracing::warn!(project = project.id, endpoint_id = known.id(), "circuit opened");
        }
        Ok(effects)
    }

    /// For the transaction in which someone changes an endpoint from `before`.
    pub fn reconfigured(
        &self,
        before: &Endpoint,
        endpoint: &mut Endpoint,
        transaction: &mut Transaction<'_>,
    ) {
        let (moved, rate_changed) = (!endpoint.has_url_of(before), endpoint.rate_limit != before.rate_limit);
        let seen = Observation::Reconfigured { state: endpoint.state, moved, rate_changed };
        let mut health = state_of(before, FlowState::default());
        let effects = health.observe(seen, &self.policy, self.process.now(), self.process.chance());
        self.carry_out(health, &effects, endpoint, transaction);
    }

    fn carry_out(
        &self,
        health: HealthState,
        effects: &[Effect],
        endpoint: &mut Endpoint,
        transaction: &mut Transaction<'_>,
    ) {
        (endpoint.state, endpoint.condition) = (health.state, health.condition);
        let drain = Drain::new(&endpoint.route, self.process.now());
        for effect in effects {
            match effect {
                Effect::Notify(news, reason) => {
                    if *news == News::Disabled {
                        endpoint.disabled_reason = Some(reason.clone());
                    }
                    if let Some(notice) = Notice::about(&endpoint.route, *news, reason, &self.process) {
                        transaction.start(&notice);
                    }
                }
                Effect::Drain => transaction.start(&drain),
                Effect::ProbeAndDrain => transaction.start(&Drain { probe: true, ..drain.clone() }),
                Effect::ForgetFlow => transaction.delete(item_keys::flow_state(&endpoint.route)),
                Effect::CircuitOpened | Effect::SendProbe => {}
            }
        }
    }

    /// Whoever has the lock reports for all who are waiting.
    async fn report_failures(&self, project: &Project, known: &Endpoint, local: &Local) -> Result<()> {
        let _guard = local.reporting.lock().await;
        let failures = local.recent.lock().take_failures();
        if !failures.is_empty() {
            self.observe(project, known, Observation::Failed(&failures)).await?;
        }
        Ok(())
    }

    /// It is skipped if another report is under way, since the next request will show the same.
    async fn report_speed(
        &self,
        project: &Project,
        known: &Endpoint,
        local: &Local,
        seen: Option<Observation<'_>>,
    ) -> Result<()> {
        if let Some(seen) = seen
            && let Ok(_guard) = local.reporting.try_lock()
        {
            Box::pin(self.observe(project, known, seen)).await?;
        }
        Ok(())
    }

    fn local(&self, route: &Route) -> Arc<Local> {
        entry_of(&self.local, route.endpoint)
    }
}

fn state_of(endpoint: &Endpoint, flow: FlowState) -> HealthState {
    HealthState { state: endpoint.state, condition: endpoint.condition.clone(), flow }
}

fn changes_record(endpoint: &Endpoint, health: &HealthState, effects: &[Effect]) -> bool {
    (endpoint.state, &endpoint.condition) != (health.state, &health.condition)
        || effects.iter().any(|effect| *effect != Effect::SendProbe)
}
