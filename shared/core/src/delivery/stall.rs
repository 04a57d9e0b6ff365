//! Deliveries that cannot go on through no fault of their receiver's, as when a signing secret is deleted.
//! They stay owed and spend no attempt, and the operator is told.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;
use utoipa::ToSchema;

use super::dispatch::{Dispatch, MOST_RECEIVES};
use super::request::Secrets;
use crate::endpoint::{Endpoint, Observed};
use crate::engine::Engine;
use crate::error::{Code, Result};
use crate::message::Route;
use crate::metrics::Counter;
use crate::ports::{Expect, Key};
use crate::store::{Record, keys};
use crate::time::{MINUTE, SECOND, Time};

/// Secrets Manager shows a new version well within this time.
const VAULT_LAG: Duration = Duration::from_secs(30);

/// The bounds on how long a stalled delivery waits before it is looked at again.
const SHORTEST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_secs(240);

/// A stall that goes on is reported again within this time.
const OVER_AFTER: Duration = Duration::from_secs(420);

/// The latest report of deliveries that cannot be sent.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct Stall {
    pub project: String,
    pub endpoint_id: String,
    pub reason: String,
    pub at: Timestamp,
}

impl Record for Stall {
    fn key(&self) -> Key {
        keys::last_stall()
    }

    fn expires(&self) -> Option<Time> {
        Some(Time::from(self.at) + OVER_AFTER)
    }
}

impl Stall {
    pub(crate) async fn recent(engine: &Engine) -> Result<Option<Self>> {
        let last = engine.store.get::<Self>(&keys::last_stall()).await?;
        Ok(last
            .map(|last| last.value)
            .filter(|last| last.expires() > Some(engine.clock.to_wall(engine.now()))))
    }

    /// Counts one delivery. An endpoint may be owed a great many, so it is logged only once a minute.
    pub(super) async fn report(engine: &Engine, route: &Route, reason: &str) {
        engine.metrics.add(Counter::DeliveriesStalled, 1);
        {
            let observed = engine.observed(route);
            let logged_at = &mut observed.recent.lock().stall_logged_at;
            if logged_at.is_some_and(|at| at.elapsed() < MINUTE) {
                return;
            }
            *logged_at = Some(Instant::now());
        }
        let (project, endpoint_id) = (route.project_id.clone(), route.endpoint_id.clone());
        tracing::error!(project, endpoint_id, reason, "deliveries are stalled");
        let stall =
            Self { project, endpoint_id, reason: reason.to_owned(), at: engine.clock.show(engine.now()) };
        engine.tolerate("record a stall", engine.store.put(stall, Expect::Anything).await);
    }
}

/// A delivery waits longer as it ages, so that a long stall of a large backlog costs few writes.
pub(super) fn wait_at_age(age: Duration) -> Duration {
    (age / 4).clamp(SHORTEST_WAIT, LONGEST_WAIT)
}

pub(super) enum Lookup {
    Found(Secrets),
    /// They are so new that the vault may not show them yet.
    NotYet,
    /// They cannot be had until the operator acts. This has been reported.
    Stalled,
}

impl Dispatch<'_> {
    pub(super) async fn look_up_secrets(&self, endpoint: &Endpoint, observed: &Observed) -> Result<Lookup> {
        let engine = self.engine;
        // The vault is not asked again for each delivery of a backlog.
        if observed.recent.lock().secrets_missed_at.is_some_and(|at| at.elapsed() < SECOND) {
            engine.metrics.add(Counter::DeliveriesStalled, 1);
            return Ok(Lookup::Stalled);
        }
        // A message that comes back too often is moved to the faults queue.
        let may_come_back = self.receives < MOST_RECEIVES;
        let reason = match fetch(engine, endpoint).await {
            Ok(Ok(secrets)) => return Ok(Lookup::Found(secrets)),
            Ok(Err(missing)) if may_come_back && missing.may_be_lag(engine) => return Ok(Lookup::NotYet),
            Ok(Err(missing)) => format!("the vault does not show {}", missing.what),
            Err(error) if may_come_back && error.code == Code::Unavailable => return Err(error),
            Err(error) => error.to_string(),
        };
        observed.recent.lock().secrets_missed_at = Some(Instant::now());
        Box::pin(Stall::report(engine, &endpoint.route, &reason)).await;
        Ok(Lookup::Stalled)
    }
}

struct Missing {
    what: &'static str,
    stored_at: Time,
}

impl Missing {
    /// The key file of one process has no lag.
    fn may_be_lag(&self, engine: &Engine) -> bool {
        !engine.timing.one_process && engine.now().since(self.stored_at) < VAULT_LAG
    }
}

async fn fetch(engine: &Engine, endpoint: &Endpoint) -> Result<Result<Secrets, Missing>> {
    let Some(signers) = engine.signers(endpoint).await? else {
        let what = "the signing secret, or the key that it is sealed under";
        return Ok(Err(Missing { what, stored_at: endpoint.secret.stored_at }));
    };
    let Some(credentials) = engine.open_credentials(endpoint).await? else {
        let stored_at = endpoint.credentials.as_ref().map(|sealed| sealed.stored_at).unwrap_or_default();
        return Ok(Err(Missing { what: "the key that the credentials are sealed under", stored_at }));
    };
    Ok(Ok(Secrets { signers, credentials }))
}
