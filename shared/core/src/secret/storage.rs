//! Where an endpoint's secrets are. Its record names one version, so a conditional write on that record
//! settles racing rotations.

use std::sync::Arc;
use std::time::Duration;

use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::SigningSecrets;
use super::key_ring::{Purpose, Sealed};
use crate::endpoint::Endpoint;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::{self, Incarnation};
use crate::json::{self, is_default};
use crate::message::Route;
use crate::ports::{Expect, Key, Listing};
use crate::project::Snapshot;
use crate::settings::{Hosting, SecretStorage};
use crate::store::{Record, keys};
use crate::sweep::{Chore, Step};
use crate::time::Time;

/// Longer than any request that is about to use a new secret can last.
const ORPHANED_AFTER: Duration = Duration::from_secs(900);

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct StoredSecrets {
    pub version: String,
    pub(super) place: Place,
    /// Tells a version that the vault does not show yet from one that it has lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_at: Time,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Place {
    /// The secret's name.
    Vault(String),
    Sealed(Sealed),
}

impl Default for Place {
    fn default() -> Self {
        Self::Sealed(Sealed::default())
    }
}

impl StoredSecrets {
    fn vault_name(&self) -> Option<&str> {
        match &self.place {
            Place::Vault(name) => Some(name),
            Place::Sealed(_) => None,
        }
    }

    /// The chore that deletes these from the vault, if that is where they are.
    pub fn discard(&self, route: &Route, due: Time) -> Option<Discard> {
        Some(Discard { route: Arc::new(route.clone()), name: self.vault_name()?.to_owned(), due })
    }
}

/// Deletes a secret from the vault unless its endpoint uses it. A secret left there would be billed for ever.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Discard {
    route: Arc<Route>,
    name: String,
    due: Time,
}

impl Record for Discard {
    fn key(&self) -> Key {
        keys::discard(&self.name)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for Discard {
    const SWEEP_ONLY: bool = true;

    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let project = engine.project_anew(&self.route.project_id, self.route.project).await?;
        let endpoint = project.as_ref().and_then(|project| project.endpoint_at(&self.route));
        if endpoint.is_none_or(|endpoint| endpoint.secret.vault_name() != Some(&self.name)) {
            engine.ports.vault.delete(&self.name).await?;
        }
        Ok(Step::Finished)
    }
}

impl Engine {
    pub(crate) fn secret_storage(&self) -> SecretStorage {
        match self.hosting {
            Hosting::Functions(storage) => storage,
            Hosting::OneProcess => SecretStorage::Sealed,
        }
    }

    pub(super) fn new_version(&self) -> String {
        id::encode(&self.random_bytes::<20>()).to_string()
    }

    /// Stores a new version, which counts only once the endpoint's record names it.
    pub(crate) async fn store_secrets(
        &self,
        route: &Route,
        secrets: &SigningSecrets,
        previous: Option<&StoredSecrets>,
    ) -> Result<StoredSecrets> {
        let (version, text) = (self.new_version(), SecretString::from(json::to_string(secrets)));
        if self.secret_storage() == SecretStorage::Sealed {
            let place = Place::Sealed(self.seal(route, Purpose::SigningSecrets, &text).await?);
            return Ok(StoredSecrets { version, place, stored_at: self.now() });
        }
        let name = match previous.and_then(StoredSecrets::vault_name) {
            Some(name) => name.to_owned(),
            None => {
                let name = format!(
                    "endpoints/{}/{}/{}",
                    route.project_id,
                    route.endpoint_id,
                    Incarnation(self.random())
                );
                let due = self.now() + ORPHANED_AFTER;
                self.store
                    .put(
                        Discard { route: Arc::new(route.clone()), name: name.clone(), due },
                        Expect::Anything,
                    )
                    .await?;
                name
            }
        };
        self.ports.vault.put(&name, &version, &text).await?;
        Ok(StoredSecrets { version, place: Place::Vault(name), stored_at: self.now() })
    }

    /// Says whether the endpoint was still as `known`.
    pub(super) async fn replace_secrets(
        &self,
        project: &Snapshot,
        known: &Endpoint,
        secrets: &SigningSecrets,
    ) -> Result<bool> {
        let (route, old) = (&known.route, &known.secret);
        let new = self.store_secrets(route, secrets, Some(old)).await?;
        let change = self.change_endpoint(project, route, |endpoint, change| {
            if let Some(discard) = old.discard(route, self.now()).filter(|_| new.vault_name().is_none()) {
                change.put(&discard);
            }
            Ok(std::mem::replace(&mut endpoint.secret, new.clone()) == *old
                && endpoint.scheme == known.scheme)
        });
        let replaced = change.await?.is_some();
        let (unused, used) = if replaced { (old, &new) } else { (&new, old) };
        self.retire_secrets(route, unused, Some(used)).await;
        Ok(replaced)
    }

    /// Tidies the vault once a version is known to be out of use.
    pub(crate) async fn retire_secrets(
        &self,
        route: &Route,
        unused: &StoredSecrets,
        used: Option<&StoredSecrets>,
    ) {
        let Some(name) = unused.vault_name() else { return };
        let retired = match used.and_then(StoredSecrets::vault_name) == Some(name) {
            true => self.ports.vault.release(name, &unused.version).await,
            false => self.ports.vault.delete(name).await,
        };
        self.tolerate(&format!("tidy the secrets of {}", route.endpoint_id), retired);
    }

    /// `None` while the vault does not show what is needed yet.
    pub(super) async fn load_secrets(&self, endpoint: &Endpoint) -> Result<Option<SigningSecrets>> {
        let text = match &endpoint.secret.place {
            Place::Vault(name) => self.ports.vault.get(name, Some(&endpoint.secret.version)).await?,
            Place::Sealed(sealed) => self.unseal(&endpoint.route, Purpose::SigningSecrets, sealed).await?,
        };
        let read = |text: SecretString| {
            let secrets = serde_json::from_str::<SigningSecrets>(text.expose_secret()).ok();
            let unreadable = || {
                Error::new(Code::Internal, format!("the secrets of {} are in an unknown form", endpoint.id()))
            };
            secrets.filter(|secrets| secrets.format == SigningSecrets::FORMAT).ok_or_else(unreadable)
        };
        text.map(read).transpose()
    }

    /// For a caller who is waiting: gives a new version a few seconds to appear.
    pub(crate) async fn read_secrets(&self, endpoint: &Endpoint) -> Result<SigningSecrets> {
        let missing =
            || Error::unavailable(format!("the vault does not show the secrets of {}", endpoint.id()));
        once_shown(|| self.load_secrets(endpoint)).await?.ok_or_else(missing)
    }
}

/// Repeats a read of the vault for a few seconds, since a new version takes a moment to appear.
pub(super) async fn once_shown<T, F>(read: impl Fn() -> F) -> Result<Option<T>>
where
    F: Future<Output = Result<Option<T>>>,
{
    for wait in [100, 400, 1000, 2000] {
        if let Some(found) = read().await? {
            return Ok(Some(found));
        }
        tokio::time::sleep(Duration::from_millis(wait)).await;
    }
    read().await
}
