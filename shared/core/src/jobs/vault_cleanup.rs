//! Deletes a secret from the vault unless its endpoint uses it.

use std::sync::Arc;

use hookspan_model::Result;

use crate::ports::Vault;
use crate::repos::projects::Projects;
use crate::repos::signing_secrets::Discard;
use crate::tasks::{Progress, Task};

pub struct VaultCleaner {
    pub vault: Arc<dyn Vault>,
    pub projects: Arc<Projects>,
}

impl Task for VaultCleaner {
    type Record = Discard;

    const KINDS: &[&str] = &["discard"];
    const SWEEP_ONLY: bool = true;

    async fn step(&self, discard: Discard) -> Result<Progress<Discard>> {
        let project = self.projects.latest_of(&discard.route).await?;
        let endpoint = project.as_ref().and_then(|project| project.endpoint_at(&discard.route));
        if endpoint.is_none_or(|endpoint| endpoint.secret.vault_name() != Some(&discard.name)) {
            self.vault.delete(&discard.name).await?;
        }
        Ok(Progress::Finished)
    }
}
