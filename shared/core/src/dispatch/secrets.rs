//! Getting what a request needs from the vault. If that cannot be had, the delivery is stalled: it stays owed
//! and spends no attempt, and the operator is told.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::endpoint::{Credentials, Endpoint};
use hookspan_model::id::Incarnation;
use hookspan_model::time::{SECOND, Time};
use tokio::time::Instant;

use super::{Detour, MOST_RECEIVES};
use crate::ports::Verdict;
use crate::process::{Counter, Process};
use crate::repos::credentials::CredentialStore;
use crate::repos::signing_secrets::{Loaded, SigningSecretStore};
use crate::repos::stalls::Stalls;
use crate::store::Cache;

/// Secrets Manager shows a new version well within this time.
const VAULT_LAG: Duration = Duration::from_secs(30);

pub(super) struct Secrets {
    pub signing: Arc<Loaded>,
    pub credentials: Arc<Credentials>,
}

enum Fetched {
    Found(Secrets),
    Missing { what: &'static str, stored_at: Time },
}

pub struct SecretSource {
    pub process: Process,
    pub signing: Arc<SigningSecretStore>,
    pub credentials: Arc<CredentialStore>,
    pub stalls: Arc<Stalls>,
    pub consistent_vault: bool,
    /// When each endpoint's secrets last could not be had.
    pub missed_at: Cache<Incarnation, Instant>,
}

impl SecretSource {
    pub(super) async fn look_up(&self, endpoint: &Endpoint, receives: u32) -> Result<Secrets, Detour> {
        // The vault is not asked again for each delivery of a backlog.
        if self.missed_at.get(&endpoint.route.endpoint).is_some_and(|at| at.elapsed() < SECOND) {
            self.process.metrics.add(Counter::DeliveriesStalled, 1);
            return Err(Detour::Stalled);
        }
        let may_come_back = receives < MOST_RECEIVES;
        let may_lag = |stored_at| !self.consistent_vault && self.process.now().since(stored_at) < VAULT_LAG;
        let reason = match self.fetch(endpoint).await {
            Ok(Fetched::Found(secrets)) => return Ok(secrets),
            Ok(Fetched::Missing { stored_at, .. }) if may_come_back && may_lag(stored_at) => {
                return Err(Detour::LeaveRow(Verdict::Later(SECOND * receives)));
            }
            Ok(Fetched::Missing { what, .. }) => format!("the vault does not show {what}"),
            Err(error) if may_come_back && error.is_transient() => return Err(error.into()),
            Err(error) => error.to_string(),
        };
        self.missed_at.insert(endpoint.route.endpoint, Instant::now());
        Box::pin(self.stalls.report(&endpoint.route, &reason)).await;
        Err(Detour::Stalled)
    }

    async fn fetch(&self, endpoint: &Endpoint) -> Result<Fetched> {
        let Some(signing) = self.signing.signers(endpoint).await? else {
            let what = "the signing secret, or the key that it is sealed under";
            return Ok(Fetched::Missing { what, stored_at: endpoint.secret.stored_at });
        };
        let Some(credentials) = self.credentials.open(endpoint).await? else {
            let stored_at = endpoint.credentials.as_ref().map(|sealed| sealed.stored_at).unwrap_or_default();
            return Ok(Fetched::Missing { what: "the key that the credentials are sealed under", stored_at });
        };
        Ok(Fetched::Found(Secrets { signing, credentials }))
    }
}
