//! Moving every endpoint's secrets to where the settings say, and putting them and its credentials under the
//! newest key. No value changes.

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::key_ring::Ring;
use super::storage::Place;
use crate::access::{Administer, Permit};
use crate::endpoint::Endpoint;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::ports::{Expect, Key, Listing};
use crate::settings::SecretStorage;
use crate::store::{Record, keys};
use crate::sweep::{Chore, Step};
use crate::time::Time;

/// Moved one at a time, which stays well under Secrets Manager's 50 writes a second.
pub(super) const ENDPOINTS_A_STEP: usize = 20;

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SecretMove {
    to: SecretStorage,
    after: Option<String>,
    /// A second pass catches what functions with the old settings wrote during the first.
    second_pass: bool,
    due: Option<Time>,
}

impl Record for SecretMove {
    fn key(&self) -> Key {
        keys::secret_move()
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for SecretMove {
    const SWEEP_ONLY: bool = true;

    fn due(&self) -> Option<Time> {
        self.due
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let entries = engine.endpoint_entries(None, self.after.as_deref());
        let entries: Vec<_> = entries.take(ENDPOINTS_A_STEP).try_collect().await?;
        let ring = engine.store.get::<Ring>(&keys::key_ring()).await?;
        for entry in &entries {
            engine.move_secrets(&entry.key, ring.as_deref()).await?;
            engine.reseal_credentials(&entry.key, ring.as_deref()).await?;
        }
        Ok(Step::Next(match entries.into_iter().next_back() {
            Some(last) => Self { after: Some(last.sort), ..self },
            None => {
                let due = (!self.second_pass).then(|| engine.now() + engine.settings.repair_after);
                Self { after: None, second_pass: true, due, ..self }
            }
        }))
    }
}

impl Engine {
    /// Adds a key to the ring, and starts to seal every secret and credential under it.
    pub async fn rotate_key_ring(&self, permit: &Permit<Administer>) -> Result<()> {
        let ring = self.store.get(&keys::key_ring()).await?;
        if ring.is_none() && self.secret_storage() != SecretStorage::Sealed {
            return Err(Error::new(
                Code::Conflict,
                "there is no key ring in use; it is made for SecretStorage=sealed, or for the first endpoint with credentials",
            ));
        }
        self.add_ring_key(ring).await?;
        self.synced.put(self.new_move(), Expect::Anything).await?;
        permit.audit("key_ring.rotate", None, "key-ring");
        Ok(())
    }

    /// Starts a move if the setting is not what the last one was for.
    pub(crate) async fn follow_secret_storage(&self) -> Result<()> {
        let start = |last: Option<&SecretMove>| {
            last.is_none_or(|last| last.to != self.secret_storage()).then(|| self.new_move())
        };
        self.store.update(&keys::secret_move(), start).await.map(drop)
    }

    pub(crate) async fn is_moving_secrets(&self) -> Result<bool> {
        let last = self.store.get::<SecretMove>(&keys::secret_move()).await?;
        Ok(last.is_some_and(|last| last.to != self.secret_storage() || !last.second_pass))
    }

    fn new_move(&self) -> SecretMove {
        SecretMove { to: self.secret_storage(), after: None, second_pass: false, due: Some(self.now()) }
    }

    async fn move_secrets(&self, key: &Key, ring: Option<&Ring>) -> Result<()> {
        while let Some(endpoint) = self.store.get::<Endpoint>(key).await? {
            let in_place = match (&endpoint.secret.place, self.secret_storage()) {
                (Place::Vault(_), SecretStorage::SecretsManager) => true,
                (Place::Sealed(sealed), SecretStorage::Sealed) => {
                    ring.is_none_or(|ring| ring.current() == sealed.key)
                }
                _ => false,
            };
            if in_place {
                break;
            }
            let Some(project) = self.project_as(&endpoint.route.project_id, endpoint.route.project).await?
            else {
                break;
            };
            if self.replace_secrets(&project, &endpoint, &self.read_secrets(&endpoint).await?).await? {
                break;
            }
        }
        Ok(())
    }
}
