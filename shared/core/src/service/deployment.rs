//! The deployment as a whole: how it is doing, and its key ring.

use std::sync::Arc;

use hookspan_api::{DeploymentStatus, SecretStorage};
use hookspan_model::{Error, ErrorKind, Result};

use super::{Administer, Oversee, Permit};
use crate::jobs::secret_move::SecretMover;
use crate::ports::{Capabilities, Queue};
use crate::process::Process;
use crate::repos::key_ring::KeyRing;
use crate::repos::stalls::Stalls;
use crate::sweep::Sweep;

pub struct DeploymentService {
    pub(crate) process: Process,
    pub(crate) queue: Arc<dyn Queue>,
    pub(crate) ring: Arc<KeyRing>,
    pub(crate) stalls: Arc<Stalls>,
    pub(crate) mover: SecretMover,
    pub(crate) sweep: Arc<Sweep>,
    pub(crate) capabilities: Capabilities,
    pub(crate) secret_storage: SecretStorage,
}

impl DeploymentService {
    pub async fn status(&self, _: &Permit<Oversee>) -> Result<DeploymentStatus> {
        Ok(DeploymentStatus {
            version: env!("CARGO_PKG_VERSION").into(),
            hosting: if self.capabilities.sole_writer { "one_process" } else { "functions" }.into(),
            secret_storage: self.secret_storage,
            sweep_lag_seconds: self.sweep.lag().await?.as_secs(),
            queued: self.queue.waiting().await?,
            moving_secrets: self.mover.is_moving().await?,
            stall: self.stalls.recent().await?,
            now: self.process.wall_time().into(),
        })
    }

    /// Fails if the table names a key of the ring that the vault does not hold.
    pub async fn check_key_ring(&self) -> Result<()> {
        self.ring.check().await
    }

    /// Adds a key to the ring, and starts to seal every secret and credential under it.
    pub async fn rotate_key_ring(&self, permit: &Permit<Administer>) -> Result<()> {
        if self.secret_storage != SecretStorage::Sealed && self.ring.current().await?.is_none() {
            let cause = "there is no key ring in use; it is made for SecretStorage=sealed, or for the first endpoint with credentials";
            return Err(Error::new(ErrorKind::Conflict, cause));
        }
        self.ring.add_key().await?;
        self.mover.start_anew().await?;
        permit.audit("key_ring.rotate", None, "key-ring");
        Ok(())
    }
}
