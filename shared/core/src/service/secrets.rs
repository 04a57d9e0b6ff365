//! Reading and rotating an endpoint's signing secret.

use std::sync::Arc;

use hookspan_api::{OlderSecret, Rotation, Secrets};
use hookspan_model::secrets::SigningSecrets;
use hookspan_model::{Error, Result, Scheme, limits};

use super::{Access, Manage};
use crate::process::Process;
use crate::repos::projects::Projects;
use crate::repos::signing_secrets::{Replaced, SigningSecretStore};
use crate::store::{Record, TRIES, Tries};

pub struct SecretService {
    pub(crate) process: Process,
    pub(crate) projects: Arc<Projects>,
    pub(crate) signing: Arc<SigningSecretStore>,
}

impl SecretService {
    pub async fn get(&self, access: &Access<Manage>, id: &str) -> Result<Secrets> {
        let endpoint = access.project.existing_endpoint(id)?;
        let secrets = secrets_view(&self.signing.read(endpoint).await?, endpoint.scheme, &self.process)?;
        access.audit("secret.read", id);
        Ok(secrets)
    }

    pub async fn rotate(&self, access: &Access<Manage>, id: &str, rotation: Rotation) -> Result<Secrets> {
        let (route, overlap) =
            (&access.project.existing_endpoint(id)?.route, rotation.overlap_seconds.unwrap_or(86_400));
        if overlap > limits::OVERLAP_SECONDS {
            return Err(Error::invalid("overlap_seconds", format!("use 0 to {}", limits::OVERLAP_SECONDS)));
        }
        let mut tries = Tries::new(&self.process, TRIES);
        loop {
            let endpoint = self.projects.latest_endpoint(route).await?;
            let new = SigningSecrets::new(
                endpoint.scheme,
                rotation.secret.as_deref(),
                &self.process.random_bytes(),
            )?;
            let rotated =
                self.signing.read(&endpoint).await?.rotated(new, overlap, self.process.wall_time())?;
            if self.signing.replace(self.projects.edit(&access.project), &endpoint, &rotated).await?
                == Replaced::Done
            {
                access.audit("secret.rotate", id);
                return secrets_view(&rotated, endpoint.scheme, &self.process);
            }
            tries.lost_and_pause(&endpoint.key()).await?;
        }
    }
}

pub(super) fn secrets_view(secrets: &SigningSecrets, scheme: Scheme, process: &Process) -> Result<Secrets> {
    let mut shown = secrets.shown(scheme, process.wall_time())?;
    let (secret, _) = shown.pop().unwrap_or_default();
    let older =
        shown.into_iter().map(|(secret, expires_at)| OlderSecret { secret, expires_at: expires_at.into() });
    Ok(Secrets { secret, older: older.collect() })
}
