//! Storing endpoints' signing secrets. An endpoint's record names one version of them, so a conditional write
//! on that record settles racing rotations.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::endpoint::Endpoint;
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::secrets::{Place, Signers, SigningSecrets, StoredSecrets};
use hookspan_model::time::Time;
use hookspan_model::words::SecretStorage;
use hookspan_model::{Error, Result, Scheme, json};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::key_ring::{KeyRing, Purpose, new_version, once_shown};
use super::project_editor::{Edit, Editor};
use crate::ports::{Expect, ItemKey, Vault};
use crate::process::Process;
use crate::store::{Cache, Record, Store, item_keys};

/// Longer than any request that is about to use a new secret can last.
const ORPHANED_AFTER: Duration = Duration::from_mins(15);

/// The task that deletes a secret from the vault unless its endpoint uses it. A secret that was left there
/// would be billed for ever.
#[derive(Clone, Serialize, Deserialize)]
pub struct Discard {
    pub route: Arc<Route>,
    pub name: String,
    due: Time,
}

impl Discard {
    /// `None` if the secrets are not in the vault.
    pub fn of(route: &Arc<Route>, secrets: &StoredSecrets, due: Time) -> Option<Self> {
        Some(Self { route: route.clone(), name: secrets.vault_name()?.to_owned(), due })
    }
}

impl Record for Discard {
    fn key(&self) -> ItemKey {
        item_keys::discard(&self.name)
    }

    fn due(&self) -> Option<Time> {
        Some(self.due)
    }
}

#[derive(PartialEq, Eq)]
pub enum Replaced {
    Done,
    /// The endpoint's secrets or scheme have changed since the caller read them, or it is deleted.
    Overtaken,
}

/// One version of an endpoint's secrets, ready to sign under one scheme.
pub struct Loaded {
    version: String,
    scheme: Scheme,
    pub signers: Signers,
}

pub struct SigningSecretStore {
    pub store: Store,
    pub vault: Arc<dyn Vault>,
    pub process: Process,
    pub ring: Arc<KeyRing>,
    pub storage: SecretStorage,
    /// A version never changes, so it is kept for as long as there is room.
    pub cache: Cache<Incarnation, Arc<Loaded>>,
}

impl SigningSecretStore {
    /// `None` while the vault does not show the endpoint's version yet.
    pub async fn signers(&self, endpoint: &Endpoint) -> Result<Option<Arc<Loaded>>> {
        let (scheme, version, own) = (endpoint.scheme, &endpoint.secret.version, endpoint.route.endpoint);
        let cached =
            || self.cache.get(&own).filter(|cached| cached.version == *version && cached.scheme == scheme);
        if let Some(loaded) = cached() {
            return Ok(Some(loaded));
        }
        Box::pin(async {
            // The deliveries of one batch go one by one here, so that only the first asks the vault.
            let _guard = self.store.lock(&endpoint.key()).await;
            if let Some(loaded) = cached() {
                return Ok(Some(loaded));
            }
            let Some(secrets) = self.load(endpoint).await? else { return Ok(None) };
            // With the start of time, a clock that is wrong just now drops no secret from the cached list.
            let signers = secrets.signers(scheme, Time::default())?;
            let loaded = Arc::new(Loaded { version: version.clone(), scheme, signers });
            self.cache.insert(own, loaded.clone());
            Ok(Some(loaded))
        })
        .await
    }

    /// For a caller who is waiting: gives a new version a few seconds to appear.
    pub async fn read(&self, endpoint: &Endpoint) -> Result<SigningSecrets> {
        once_shown(&format!("the secrets of {}", endpoint.id()), || self.load(endpoint)).await
    }

    /// Stores a new version, which counts only once the endpoint's record names it.
    pub async fn add_version(&self, endpoint: &Endpoint, secrets: &SigningSecrets) -> Result<StoredSecrets> {
        let (route, version) = (&endpoint.route, new_version(&self.process));
        let text = SecretString::from(json::to_string(secrets));
        let place = match self.storage {
            SecretStorage::Sealed => {
                Place::Sealed(self.ring.seal(route, Purpose::SigningSecrets, &text).await?)
            }
            SecretStorage::SecretsManager => {
                let name = match endpoint.secret.vault_name() {
                    Some(name) => name.to_owned(),
                    None => self.new_name(route).await?,
                };
                self.vault.put(&name, &version, &text).await?;
                Place::Vault(name)
            }
        };
        Ok(StoredSecrets { version, place, stored_at: self.process.now() })
    }

    pub async fn replace(
        &self,
        editor: Editor<'_>,
        known: &Endpoint,
        secrets: &SigningSecrets,
    ) -> Result<Replaced> {
        let (route, old, new) = (&known.route, &known.secret, self.add_version(known, secrets).await?);
        let saved = editor.endpoint(route, |endpoint, transaction| {
            if endpoint.secret != *old || endpoint.scheme != known.scheme {
                return Ok(Edit::Discard);
            }
            if let Some(discard) =
                Discard::of(route, old, self.process.now()).filter(|_| new.vault_name().is_none())
            {
                transaction.put(&discard);
            }
            endpoint.secret = new.clone();
            Ok(Edit::Save)
        });
        let (replaced, unused, used) = match saved.await? {
            Some(_) => (Replaced::Done, old, &new),
            None => (Replaced::Overtaken, &new, old),
        };
        self.retire(route, unused, Some(used)).await;
        Ok(replaced)
    }

    /// Tidies the vault once a version is known to be out of use.
    pub async fn retire(&self, route: &Route, unused: &StoredSecrets, used: Option<&StoredSecrets>) {
        let Some(name) = unused.vault_name() else { return };
        let retired = match used.and_then(StoredSecrets::vault_name) == Some(name) {
            true => self.vault.release(name, &unused.version).await,
            false => self.vault.delete(name).await,
        };
        self.process.tolerate(&format!("tidy the secrets of {}", route.endpoint_id), retired);
    }

    /// A name for a new secret in the vault, with the task that deletes it should its endpoint never use it.
    async fn new_name(&self, route: &Arc<Route>) -> Result<String> {
        let name = format!(
            "endpoints/{}/{}/{}",
            route.project_id,
            route.endpoint_id,
            Incarnation(self.process.random())
        );
        let discard =
            Discard { route: route.clone(), name: name.clone(), due: self.process.now() + ORPHANED_AFTER };
        self.store.put(discard, Expect::Anything).await.map(|_| name)
    }

    /// `None` while the vault does not show what is needed yet.
    async fn load(&self, endpoint: &Endpoint) -> Result<Option<SigningSecrets>> {
        let text = match &endpoint.secret.place {
            Place::Vault(name) => self.vault.get(name, Some(&endpoint.secret.version)).await?,
            Place::Sealed(sealed) => {
                self.ring.unseal(&endpoint.route, Purpose::SigningSecrets, sealed).await?
            }
        };
        let unreadable =
            || Error::internal(format!("the secrets of {} are in an unknown form", endpoint.id()));
        text.map(|text| SigningSecrets::read(text.expose_secret()).ok_or_else(unreadable)).transpose()
    }
}
