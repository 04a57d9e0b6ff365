//! An endpoint's owner, who changes it, rotates its secret and replays its deliveries, one thing at a time.

use futures::future::join_all;
use hookspan_api::Code;
use hookspan_api::{NewReplay, Rotation};
use hookspan_core::Engine;
use hookspan_core::service::{Access, Manage};
use hookspan_model::id::DeliveryId;
use hookspan_model::time::{DAY, MINUTE, Time};
use hookspan_model::words::{Include, Status};
use hookspan_model::{json, limits};
use serde_json::{Value, json};

use crate::hosting::Deployment;
use crate::ledger::{Check, Endpoint, Signing, State, TYPES};
use crate::receiver::{self, REFUSED_URL};

pub struct Owner<'a> {
    deployment: &'a Deployment,
    project: usize,
    endpoint: usize,
    id: String,
}

impl<'a> Owner<'a> {
    pub fn of(deployment: &'a Deployment, endpoint: usize) -> Self {
        let own = &deployment.world.ledger.lock().endpoints[endpoint];
        Self { deployment, project: own.project, endpoint, id: own.setup.id.clone() }
    }

    fn note<T>(&self, note: impl FnOnce(&mut Endpoint, Time) -> T) -> T {
        let world = &self.deployment.world;
        note(&mut world.ledger.lock().endpoints[self.endpoint], world.now())
    }

    async fn manage<T>(
        &self,
        work: impl AsyncFn(&Engine, &Access<Manage>) -> hookspan_model::Result<T>,
    ) -> Result<T, Code> {
        self.deployment.within(self.project, work).await
    }

    async fn patch(&self, fields: Value) -> Result<(), Code> {
        let body = fields.to_string();
        self.manage(async |engine, access| {
            engine.endpoints.update(access, &self.id, json::parse(body.as_bytes())?).await.map(drop)
        })
        .await
    }

    pub async fn do_something(&self) {
        let world = &self.deployment.world;
        match world.below(12) {
            0 | 1 => self.set_state(State::Paused).await,
            2 => self.set_state(State::Disabled).await,
            3 | 4 => self.set_state(State::Active).await,
            5 => self.move_url().await,
            6 | 7 => self.rotate().await,
            8 => self.resume().await,
            9 => self.start_job(world.pick(&[Include::Dead, Include::Missed, Include::All])).await,
            _ => self.replay_one().await,
        }
    }

    pub async fn set_state(&self, state: State) {
        self.note(|endpoint, now| endpoint.state.begin(state, now));
        let reply = self.patch(json!({ "state": format!("{state:?}") })).await;
        self.deployment.expect_done(&format!("make endpoint {} {state:?}", self.endpoint), reply, None).await;
        self.note(|endpoint, now| endpoint.state.acknowledge(now));
    }

    pub async fn delete(&self) {
        self.note(|endpoint, now| endpoint.state.begin(State::Absent, now));
        let reply = self.manage(async |engine, access| engine.endpoints.delete(access, &self.id).await).await;
        self.deployment.expect_done("delete an endpoint", reply, Some(Code::NotFound)).await;
        self.note(|endpoint, now| endpoint.state.acknowledge(now));
    }

    async fn move_url(&self) {
        if self.patch(json!({ "url": REFUSED_URL })).await != Err(Code::UrlNotAllowed) {
            self.deployment.world.fail(Check::Guarded, "a URL that the guard refuses was taken");
        }
        let version = self.note(|endpoint, now| {
            endpoint.url.begin(endpoint.url.latest() + 1, now);
            *endpoint.url.latest()
        });
        let reply = self.patch(json!({ "url": receiver::url(self.endpoint, version) })).await;
        self.deployment.expect_done("change a URL", reply, None).await;
        self.note(|endpoint, now| endpoint.url.acknowledge(now));
    }

    /// Either ends the older secrets at once, or races two rotations, both of which must count.
    async fn rotate(&self) {
        let Signing { mut live, mut ended } = self.note(|endpoint, _| endpoint.signing.latest().clone());
        let overlaps = live.len() + 2 <= limits::LIVE_SECRETS && self.deployment.world.odds(0.5);
        let new: Vec<_> = (0..1 + usize::from(overlaps)).map(|_| self.deployment.new_secret()).collect();
        if !overlaps {
            ended = std::mem::take(&mut live);
        }
        live.extend(new.clone());
        self.note(|endpoint, now| endpoint.signing.begin(Signing { live, ended }, now));
        let overlap_seconds = Some(if overlaps { limits::OVERLAP_SECONDS } else { 0 });
        let rotate = async |secret: String| {
            let rotation = || Rotation { overlap_seconds, secret: Some(secret.clone()) };
            let reply =
                self.manage(async |engine, access| engine.secrets.rotate(access, &self.id, rotation()).await);
            self.deployment.expect_done("rotate a secret", reply.await, None).await;
        };
        join_all(new.into_iter().map(rotate)).await;
        self.note(|endpoint, now| endpoint.signing.acknowledge(now));
    }

    pub async fn resume(&self) {
        self.note(|endpoint, _| endpoint.resumed = true);
        let reply = self.manage(async |engine, access| engine.endpoints.resume(access, &self.id).await).await;
        self.deployment.expect_done("resume", reply, Some(Code::EndpointDisabled)).await;
    }

    pub async fn replay_one(&self) {
        let world = &self.deployment.world;
        let own = self.note(|endpoint, _| endpoint.incarnation);
        let ids: Vec<_> =
            world.ledger.lock().deliveries.keys().copied().filter(|id| Some(id.endpoint) == own).collect();
        if ids.is_empty() {
            return;
        }
        let any = world.pick(&ids);
        self.replay(world.pick(&[any, ids[ids.len() - 1]])).await;
    }

    pub async fn replay(&self, id: DeliveryId) {
        let world = &self.deployment.world;
        let (text, began) = (id.to_string(), world.now());
        let read = self
            .deployment
            .inspect(self.project, async |engine, access| engine.deliveries.get(access, &text).await);
        let was_finished =
            read.await.is_ok_and(|view| matches!(view.status, Status::Succeeded | Status::Dead));
        let reply = self.manage(async |engine, access| {
            world.ledger.lock().deliveries.entry(id).or_default().replays += 1;
            engine.deliveries.replay(access, &text).await
        });
        if reply.await.is_ok() && was_finished {
            world.ledger.lock().deliveries.entry(id).or_default().owed_from = Some(began);
        }
    }

    pub async fn start_job(&self, include: Include) {
        let debts = self.debts_of_job(include);
        let reply = self.manage(async |engine, access| {
            self.note(|endpoint, _| {
                endpoint.resumed = true;
                endpoint.full_replays += u32::from(include == Include::All);
            });
            engine
                .replays
                .start(access, &self.id, NewReplay { include: Some(include), ..NewReplay::default() })
                .await
        });
        let reply = reply.await;
        if reply.is_ok() {
            self.note(|endpoint, _| endpoint.job_debts.extend(debts));
        }
        self.deployment
            .expect_done(&format!("replay {include:?}"), reply, Some(Code::EndpointDisabled))
            .await;
    }

    /// What a job that starts now is sure to find.
    fn debts_of_job(&self, include: Include) -> Vec<(DeliveryId, Time, Time)> {
        let world = &self.deployment.world;
        let (ledger, now) = (world.ledger.lock(), world.now());
        let endpoint = &ledger.endpoints[self.endpoint];
        let Some(own) = endpoint.incarnation.filter(|_| world.plan.settings.retention > 7 * DAY) else {
            return Vec::new();
        };
        let events = ledger.publications.iter().filter(|publication| {
            let subscribes = !endpoint.setup.narrow || publication.event_type == TYPES[0];
            let accepted = publication.accepted_at.is_some() && !ledger.was_deleted(publication);
            publication.project == self.project && subscribes && accepted
        });
        let ids =
            events.filter_map(|publication| Some(DeliveryId { event: publication.event?, endpoint: own }));
        let debt = |id: DeliveryId| {
            // The index of dead letters may lag.
            let seen = ledger.deliveries.get(&id).filter(|seen| seen.successes == 0);
            let long_dead = seen.and_then(|seen| seen.dead_at).is_some_and(|at| at + MINUTE < now);
            match include {
                Include::Dead | Include::All if long_dead => Some((id, now, now)),
                Include::Dead => None,
                Include::Missed | Include::All => Some((id, Time(0), now)),
            }
        };
        ids.filter_map(debt).collect()
    }
}
