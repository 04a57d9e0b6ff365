//! Moves every endpoint's secrets to wherever the settings say, and puts them and its credentials under the
//! newest key of the ring. No value changes.

use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use hookspan_model::Result;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::secrets::Place;
use hookspan_model::time::Time;
use hookspan_model::words::SecretStorage;
use serde::{Deserialize, Serialize};

use crate::ports::{Expect, ItemKey};
use crate::process::Process;
use crate::repos::credentials::CredentialStore;
use crate::repos::key_ring::KeyRing;
use crate::repos::projects::Projects;
use crate::repos::signing_secrets::{Replaced, SigningSecretStore};
use crate::store::{Record, Store, item_keys};
use crate::tasks::{Progress, Task};

/// They are moved one at a time, which stays well under Secrets Manager's 50 writes a second.
pub(super) const ENDPOINTS_A_STEP: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub struct SecretMove {
    to: SecretStorage,
    after: Option<String>,
    /// A second pass catches what functions with the old settings wrote during the first.
    second_pass: bool,
    due: Option<Time>,
}

impl Record for SecretMove {
    fn key(&self) -> ItemKey {
        item_keys::secret_move()
    }

    fn due(&self) -> Option<Time> {
        self.due
    }
}

#[derive(Clone)]
pub struct SecretMover {
    pub store: Store,
    pub process: Process,
    pub projects: Arc<Projects>,
    pub ring: Arc<KeyRing>,
    pub signing: Arc<SigningSecretStore>,
    pub credentials: Arc<CredentialStore>,
    pub between_passes: Duration,
}

impl Task for SecretMover {
    type Record = SecretMove;

    const KINDS: &[&str] = &["move"];
    const SWEEP_ONLY: bool = true;

    /// Starts a move if the setting is not what the last one was for.
    async fn start_if_needed(&self) -> Result<()> {
        let start = |last: Option<&SecretMove>| {
            last.is_none_or(|last| last.to != self.signing.storage).then(|| self.new_move())
        };
        self.store.update(&item_keys::secret_move(), start).await.map(drop)
    }

    async fn step(&self, moving: SecretMove) -> Result<Progress<SecretMove>> {
        let entries = self.projects.listed_endpoints(None, moving.after.as_deref());
        let mut entries: Vec<_> = entries.take(ENDPOINTS_A_STEP).try_collect().await?;
        let ring_key = self.ring.current().await?;
        for entry in &entries {
            self.move_secrets(&entry.key, ring_key.as_deref()).await?;
            self.credentials.reseal(&entry.key, ring_key.as_deref()).await?;
        }
        Ok(Progress::Next(match entries.pop() {
            Some(last) => SecretMove { after: Some(last.sort), ..moving },
            None => {
                let due = (!moving.second_pass).then(|| self.process.now() + self.between_passes);
                SecretMove { after: None, second_pass: true, due, ..moving }
            }
        }))
    }
}

impl SecretMover {
    pub async fn start_anew(&self) -> Result<()> {
        self.store.put(self.new_move(), Expect::Anything).await.map(drop)
    }

    pub async fn is_moving(&self) -> Result<bool> {
        let last = self.store.get::<SecretMove>(&item_keys::secret_move()).await?;
        Ok(last.is_some_and(|last| last.to != self.signing.storage || !last.second_pass))
    }

    fn new_move(&self) -> SecretMove {
        SecretMove {
            to: self.signing.storage,
            after: None,
            second_pass: false,
            due: Some(self.process.now()),
        }
    }

    async fn move_secrets(&self, key: &ItemKey, ring_key: Option<&str>) -> Result<()> {
        while let Some(endpoint) = self.store.get::<Endpoint>(key).await? {
            let in_place = match (&endpoint.secret.place, self.signing.storage) {
                (Place::Vault(_), SecretStorage::SecretsManager) => true,
                (Place::Sealed(sealed), SecretStorage::Sealed) => {
                    ring_key.is_none_or(|key| key == sealed.ring_key)
                }
                _ => false,
            };
            if in_place {
                break;
            }
            let route = &endpoint.route;
            let Some(project) = self.projects.incarnation(&route.project_id, route.project).await? else {
                break;
            };
            let (editor, secrets) =
                (self.projects.edit(&project).without_waiting(), self.signing.read(&endpoint).await?);
            if self.signing.replace(editor, &endpoint, &secrets).await? == Replaced::Done {
                break;
            }
        }
        Ok(())
    }
}
