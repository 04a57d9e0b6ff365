//! How the deployment is doing, for `hookspan doctor` and the portal.

use jiff::Timestamp;
use serde::Serialize;
use utoipa::ToSchema;

use crate::access::{Oversee, Permit};
use crate::delivery::Stall;
use crate::engine::Engine;
use crate::error::Result;
use crate::settings::SecretStorage;

#[derive(Serialize, ToSchema)]
#[schema(as = DeploymentStatus)]
pub struct DeploymentStatus {
    pub version: &'static str,
    /// `functions` or `one_process`.
    pub hosting: &'static str,
    pub secret_storage: SecretStorage,
    pub now: Timestamp,
    /// How long the oldest thing that is due has waited for the sweep. Functions sweep once a minute.
    pub sweep_lag_seconds: u64,
    /// Messages that are ready on the work queues.
    pub queued: u64,
    /// Some endpoints' secrets may not be stored as the settings say yet.
    pub moving_secrets: bool,
    /// Null unless deliveries were stalled in the last 7 minutes, as they are when a secret is missing.
    pub stall: Option<Stall>,
}

impl Engine {
    pub async fn status(&self, _: &Permit<Oversee>) -> Result<DeploymentStatus> {
        Ok(DeploymentStatus {
            version: env!("CARGO_PKG_VERSION"),
            hosting: if self.timing.one_process { "one_process" } else { "functions" },
            secret_storage: self.secret_storage(),
            sweep_lag_seconds: self.sweep_lag().await?.as_secs(),
            queued: self.ports.queue.waiting().await?,
            moving_secrets: self.is_moving_secrets().await?,
            stall: Stall::recent(self).await?,
            now: self.clock.show(self.now()),
        })
    }
}
