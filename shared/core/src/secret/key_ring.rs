//! The key ring that seals secrets and credentials in the table. It only grows, so a backup of any age can be
//! unsealed.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

use super::storage::once_shown;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::json;
use crate::message::Route;
use crate::ports::Key;
use crate::store::{Put, Record, Stored, as_read, keys};

const RING_SECRET: &str = "key-ring";
const RING_FORMAT: u8 = 1;
const NONCE_BYTES: usize = 24;

/// How many versions of the ring stay in the vault, for a table that is restored to an earlier time.
const KEPT_VERSIONS: usize = 8;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Sealed {
    pub key: String,
    /// The nonce and the ciphertext, in base64.
    data: String,
}

/// What the vault holds: keys in base64, each under the version of the ring that added it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(super) struct Keys {
    format: u8,
    keys: BTreeMap<String, String>,
}

/// Names the ring's versions, newest last. A conditional write on it settles racing rotations.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Ring {
    versions: Vec<String>,
}

impl Record for Ring {
    fn key(&self) -> Key {
        keys::key_ring()
    }
}

impl Ring {
    pub fn current(&self) -> &str {
        self.versions.last().map_or("", String::as_str)
    }
}

fn broken(what: &str) -> Error {
    Error::new(Code::Internal, format!("{what}; is the key ring the one that belongs to this data?"))
}

pub(super) fn not_shown() -> Error {
    Error::unavailable("the vault does not show the key ring")
}

/// What a sealed text holds.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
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

impl Engine {
    /// Fails if the table names a key that the vault does not hold, as it does when the vault is the older
    /// of the two. Nothing that is sealed under that key could be sent.
    pub async fn check_key_ring(&self) -> Result<()> {
        let Some(ring) = self.store.get::<Ring>(&keys::key_ring()).await? else { return Ok(()) };
        let missing = || Error::new(Code::Internal, format!("the key {} is missing", ring.current()));
        self.cipher(ring.current()).await?.map(drop).ok_or_else(missing)
    }

    pub(super) async fn seal(&self, route: &Route, purpose: Purpose, text: &SecretString) -> Result<Sealed> {
        let ring = match self.store.get::<Ring>(&keys::key_ring()).await? {
            Some(ring) => ring.value,
            None => self.add_ring_key(None).await?,
        };
        let cipher = once_shown(|| self.cipher(ring.current())).await?.ok_or_else(not_shown)?;
        let nonce = self.random_bytes::<NONCE_BYTES>();
        let binding = purpose.binding(route);
        let payload = Payload { msg: text.expose_secret().as_bytes(), aad: binding.as_bytes() };
        let sealed =
            cipher.encrypt(&nonce.into(), payload).map_err(|_| broken("a secret cannot be sealed"))?;
        Ok(Sealed {
            key: ring.current().to_owned(),
            data: BASE64_STANDARD.encode([&nonce[..], &sealed].concat()),
        })
    }

    /// `None` while the vault does not show the key.
    pub(super) async fn unseal(
        &self,
        route: &Route,
        purpose: Purpose,
        sealed: &Sealed,
    ) -> Result<Option<SecretString>> {
        let Some(cipher) = self.cipher(&sealed.key).await? else { return Ok(None) };
        let binding = purpose.binding(route);
        let opened = BASE64_STANDARD.decode(&sealed.data).ok().and_then(|data| {
            let (nonce, msg) = data.split_first_chunk::<NONCE_BYTES>()?;
            String::from_utf8(cipher.decrypt(nonce.into(), Payload { msg, aad: binding.as_bytes() }).ok()?)
                .ok()
        });
        let unopened = || match purpose {
            Purpose::SigningSecrets => broken("a signing secret cannot be unsealed"),
            Purpose::Credentials => broken("credentials cannot be unsealed"),
        };
        opened.map(|text| Some(text.into())).ok_or_else(unopened)
    }

    /// Returns the ring as it then is. If another process added a key first, that one counts.
    pub(super) async fn add_ring_key(&self, known: Option<Stored<Ring>>) -> Result<Ring> {
        let mut ring = known.as_ref().map_or(Ring { versions: Vec::new() }, |known| known.value.clone());
        let mut keys = match &known {
            Some(known) => Keys::clone(&*self.keys_with(known.current()).await?.ok_or_else(not_shown)?),
            None => Keys { format: RING_FORMAT, keys: BTreeMap::new() },
        };
        // A restored table does not know of the keys that were added after its backup. Later backups need them.
        if let Some(newest) = self.read_ring(None).await? {
            keys.keys.extend(newest.keys);
        }
        let version = self.new_version();
        keys.keys.insert(version.clone(), BASE64_STANDARD.encode(self.random_bytes::<32>()));
        self.ports.vault.put(RING_SECRET, &version, &json::to_string(&keys).into()).await?;
        ring.versions.push(version.clone());
        let oldest = (ring.versions.len() > KEPT_VERSIONS).then(|| ring.versions.remove(0));
        let (ring, unused) = match self.synced.put(ring, as_read(known.as_ref())).await? {
            Put::Done(ring) => {
                *self.secrets.ring.lock() = Arc::new(keys);
                (ring, oldest)
            }
            Put::Lost(other) => {
                let other = other.ok_or_else(not_shown)?;
                let unused = (!other.versions.contains(&version)).then_some(version);
                (other, unused)
            }
        };
        if let Some(unused) = unused {
            self.tolerate(
                "release a version of the key ring",
                self.ports.vault.release(RING_SECRET, &unused).await,
            );
        }
        Ok(ring.value)
    }

    async fn cipher(&self, key: &str) -> Result<Option<XChaCha20Poly1305>> {
        let Some(keys) = self.keys_with(key).await? else { return Ok(None) };
        let key = keys.keys.get(key).and_then(|key| BASE64_STANDARD.decode(key).ok());
        let cipher = key.and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
        cipher.map(Some).ok_or_else(|| broken("a sealing key is damaged"))
    }

    /// A version of the ring that holds `key`, if the vault shows one.
    async fn keys_with(&self, key: &str) -> Result<Option<Arc<Keys>>> {
        let remembered = self.secrets.ring.lock().clone();
        if remembered.keys.contains_key(key) {
            return Ok(Some(remembered));
        }
        let ring = self.store.get::<Ring>(&keys::key_ring()).await?;
        let ring = ring.ok_or_else(|| broken("there is no key ring"))?;
        // Just after a rotation, the vault may show only the version before the current one. A restored table
        // may name only versions that were released since, and the vault's newest holds their keys too.
        let mut versions: Vec<_> = ring.versions.iter().rev().take(2).map(|one| Some(one.as_str())).collect();
        versions.push(None);
        for version in versions {
            if let Some(keys) = self.read_ring(version).await?.filter(|keys| keys.keys.contains_key(key)) {
                let keys = Arc::new(keys);
                *self.secrets.ring.lock() = keys.clone();
                return Ok(Some(keys));
            }
        }
        Ok(None)
    }

    /// The version, or the vault's newest if none is named.
    async fn read_ring(&self, version: Option<&str>) -> Result<Option<Keys>> {
        let Some(text) = self.ports.vault.get(RING_SECRET, version).await? else { return Ok(None) };
        let keys =
            serde_json::from_str::<Keys>(text.expose_secret()).ok().filter(|keys| keys.format == RING_FORMAT);
        keys.map(Some).ok_or_else(|| broken("the key ring is in an unknown form"))
    }
}
