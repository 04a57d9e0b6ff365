//! The key ring, which seals secrets and credentials in the table. It only grows, so a backup of any age can
//! be unsealed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use base64::prelude::{BASE64_STANDARD, Engine as _};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use hookspan_model::id::{self, Route};
use hookspan_model::secrets::Sealed;
use hookspan_model::{Error, Result, json};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use crate::ports::{ItemKey, Vault};
use crate::process::Process;
use crate::store::{Put, Record, Store, Stored, as_read, item_keys};

const RING_SECRET: &str = "key-ring";
const RING_FORMAT: u8 = 1;
const NONCE_BYTES: usize = 24;

/// How many versions of the ring stay in the vault, for a table that is restored to an earlier time.
const KEPT_VERSIONS: usize = 8;

/// What the vault holds: keys in base64, each named after the version of the ring that added it.
#[derive(Clone, Default, Serialize, Deserialize)]
struct RingKeys {
    format: u8,
    keys: BTreeMap<String, String>,
}

/// What the table holds: the ring's versions, newest last. A conditional write on it settles racing rotations.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Versions {
    versions: Vec<String>,
}

impl Record for Versions {
    fn key(&self) -> ItemKey {
        item_keys::key_ring()
    }
}

impl Versions {
    fn current(&self) -> &str {
        self.versions.last().map_or("", String::as_str)
    }
}

/// What a sealed text holds.
#[derive(Clone, Copy)]
pub enum Purpose {
    SigningSecrets,
    Credentials,
}

impl Purpose {
    /// Binds a sealed text to its endpoint and its purpose, so that it cannot be copied to another.
    fn binding(self, route: &Route) -> String {
        let endpoint = format!("{}/{}/{}", route.project, route.endpoint, route.endpoint_id);
        match self {
            Self::SigningSecrets => endpoint,
            Self::Credentials => format!("credentials:{endpoint}"),
        }
    }
}

/// A name for a new version of a secret in the vault.
pub(super) fn new_version(process: &Process) -> String {
    id::encode(&process.random_bytes::<20>()).to_string()
}

/// Repeats a read of the vault for a few seconds, since a new version takes a moment to appear.
pub(super) async fn once_shown<T, F>(what: &str, read: impl Fn() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let mut waits =
        ExponentialBuilder::new().with_min_delay(Duration::from_millis(120)).with_max_times(5).build();
    loop {
        match (read().await?, waits.next()) {
            (Some(found), _) => return Ok(found),
            (None, Some(wait)) => tokio::time::sleep(wait).await,
            (None, None) => return Err(Error::unavailable(format!("the vault does not show {what}"))),
        }
    }
}

fn broken(what: &str) -> Error {
    Error::internal(format!("{what}; is the key ring the one that belongs to this data?"))
}

pub struct KeyRing {
    store: Store,
    vault: Arc<dyn Vault>,
    process: Process,
    remembered: Mutex<Arc<RingKeys>>,
}

impl KeyRing {
    pub fn new(store: Store, vault: Arc<dyn Vault>, process: Process) -> Self {
        Self { store, vault, process, remembered: Mutex::default() }
    }

    /// The name of the key that new texts are sealed under, if there is a ring.
    pub async fn current(&self) -> Result<Option<String>> {
        Ok(self.versions().await?.map(|ring| ring.current().to_owned()))
    }

    /// Fails if the table names a key that the vault does not hold, as it does when the vault is the older of
    /// the two. Nothing that is sealed under that key could be sent.
    pub async fn check(&self) -> Result<()> {
        let Some(current) = self.current().await? else { return Ok(()) };
        self.cipher(&current)
            .await?
            .map(drop)
            .ok_or_else(|| Error::internal(format!("the key {current} is missing")))
    }

    pub async fn seal(&self, route: &Route, purpose: Purpose, text: &SecretString) -> Result<Sealed> {
        let ring_key = match self.current().await? {
            Some(current) => current,
            None => self.add_key_to(None).await?,
        };
        let cipher = once_shown("the key ring", || self.cipher(&ring_key)).await?;
        let (nonce, binding) = (self.process.random_bytes::<NONCE_BYTES>(), purpose.binding(route));
        let payload = Payload { msg: text.expose_secret().as_bytes(), aad: binding.as_bytes() };
        let sealed =
            cipher.encrypt(&nonce.into(), payload).map_err(|_| broken("a secret cannot be sealed"))?;
        Ok(Sealed { ring_key, data: BASE64_STANDARD.encode([&nonce[..], &sealed].concat()) })
    }

    /// `None` while the vault does not show the key.
    pub async fn unseal(
        &self,
        route: &Route,
        purpose: Purpose,
        sealed: &Sealed,
    ) -> Result<Option<SecretString>> {
        let Some(cipher) = self.cipher(&sealed.ring_key).await? else { return Ok(None) };
        let binding = purpose.binding(route);
        let opened = BASE64_STANDARD.decode(&sealed.data).ok().and_then(|data| {
            let (nonce, msg) = data.split_first_chunk::<NONCE_BYTES>()?;
            String::from_utf8(cipher.decrypt(nonce.into(), Payload { msg, aad: binding.as_bytes() }).ok()?)
                .ok()
        });
        opened.map(|text| Some(text.into())).ok_or_else(|| match purpose {
            Purpose::SigningSecrets => broken("a signing secret cannot be unsealed"),
            Purpose::Credentials => broken("credentials cannot be unsealed"),
        })
    }

    pub async fn add_key(&self) -> Result<()> {
        self.add_key_to(self.versions().await?).await.map(drop)
    }

    /// Returns the name of the key that is then current. If another process added a key first, that one counts.
    async fn add_key_to(&self, known: Option<Stored<Versions>>) -> Result<String> {
        let not_shown = || Error::unavailable("the vault does not show the key ring");
        let mut keys = match &known {
            Some(known) => RingKeys::clone(&*self.keys_with(known.current()).await?.ok_or_else(not_shown)?),
            None => RingKeys { format: RING_FORMAT, keys: BTreeMap::new() },
        };
        // A restored table does not know of the keys that were added after its backup. Later backups need them.
        keys.keys.extend(self.read(None).await?.into_iter().flat_map(|newest| newest.keys));
        let version = new_version(&self.process);
        keys.keys.insert(version.clone(), BASE64_STANDARD.encode(self.process.random_bytes::<32>()));
        self.vault.put(RING_SECRET, &version, &json::to_string(&keys).into()).await?;

        let mut ring = known.as_deref().cloned().unwrap_or_default();
        ring.versions.push(version.clone());
        let oldest = (ring.versions.len() > KEPT_VERSIONS).then(|| ring.versions.remove(0));
        let (ring, unused) = match self.store.put(ring, as_read(known.as_ref())).await? {
            Put::Done(ring) => {
                *self.remembered.lock() = Arc::new(keys);
                (ring, oldest)
            }
            Put::Lost(other) => {
                let other = other.ok_or_else(not_shown)?;
                let unused = (!other.versions.contains(&version)).then_some(version);
                (other, unused)
            }
        };
        if let Some(unused) = unused {
            self.process.tolerate(
                "release a version of the key ring",
                self.vault.release(RING_SECRET, &unused).await,
            );
        }
        Ok(ring.current().to_owned())
    }

    async fn versions(&self) -> Result<Option<Stored<Versions>>> {
        self.store.get(&item_keys::key_ring()).await
    }

    async fn cipher(&self, name: &str) -> Result<Option<XChaCha20Poly1305>> {
        let Some(keys) = self.keys_with(name).await? else { return Ok(None) };
        let key = keys.keys.get(name).and_then(|key| BASE64_STANDARD.decode(key).ok());
        let cipher = key.and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
        cipher.map(Some).ok_or_else(|| broken("a sealing key is damaged"))
    }

    /// A version of the ring that holds the key of that name, if the vault shows one.
    async fn keys_with(&self, name: &str) -> Result<Option<Arc<RingKeys>>> {
        let remembered = self.remembered.lock().clone();
        if remembered.keys.contains_key(name) {
            return Ok(Some(remembered));
        }
        let ring = self.versions().await?.ok_or_else(|| broken("there is no key ring"))?;
        // Just after a rotation, the vault may show only the version before the current one. A restored table
        // may name only versions that were released since, and the vault's newest holds their keys too.
        let mut versions: Vec<_> = ring.versions.iter().rev().take(2).map(|one| Some(one.as_str())).collect();
        versions.push(None);
        for version in versions {
            if let Some(keys) =
                self.read(version).await?.filter(|keys| keys.keys.contains_key(name)).map(Arc::new)
            {
                *self.remembered.lock() = keys.clone();
                return Ok(Some(keys));
            }
        }
        Ok(None)
    }

    /// The version, or the vault's newest if none is named.
    async fn read(&self, version: Option<&str>) -> Result<Option<RingKeys>> {
        let Some(text) = self.vault.get(RING_SECRET, version).await? else { return Ok(None) };
        let keys = serde_json::from_str(text.expose_secret())
            .ok()
            .filter(|keys: &RingKeys| keys.format == RING_FORMAT);
        keys.map(Some).ok_or_else(|| broken("the key ring is in an unknown form"))
    }
}
