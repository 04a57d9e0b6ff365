//! The key ring that seals secrets in the table. It only grows, so a backup of any age can be unsealed.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use chacha20poly1305::aead::{Aead, Payload};
use chacha20poly1305::{KeyInit, XChaCha20Poly1305};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};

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

fn not_shown() -> Error {
    Error::unavailable("the vault does not show the key ring")
}

/// Binds a sealed secret to its endpoint, so that it cannot be copied to another.
fn binding(route: &Route) -> String {
    format!("{}/{}/{}", route.project, route.endpoint, route.endpoint_id)
}

impl Engine {
    pub(super) async fn seal(&self, route: &Route, text: &SecretString) -> Result<Sealed> {
        let ring = match self.store.get::<Ring>(&keys::key_ring()).await? {
            Some(ring) => ring.value,
            None => self.add_ring_key(None).await?,
        };
        let cipher = self.cipher(ring.current()).await?.ok_or_else(not_shown)?;
        let nonce = self.random_bytes::<NONCE_BYTES>();
        let binding = binding(route);
        let payload = Payload { msg: text.expose_secret().as_bytes(), aad: binding.as_bytes() };
        let sealed =
            cipher.encrypt(&nonce.into(), payload).map_err(|_| broken("a secret cannot be sealed"))?;
        Ok(Sealed {
            key: ring.current().to_owned(),
            data: BASE64_STANDARD.encode([&nonce[..], &sealed].concat()),
        })
    }

    pub(super) async fn unseal(&self, route: &Route, sealed: &Sealed) -> Result<Option<SecretString>> {
        let Some(cipher) = self.cipher(&sealed.key).await? else { return Ok(None) };
        let opened = BASE64_STANDARD.decode(&sealed.data).ok().and_then(|data| {
            let (nonce, msg) = data.split_first_chunk::<NONCE_BYTES>()?;
            String::from_utf8(
                cipher.decrypt(nonce.into(), Payload { msg, aad: binding(route).as_bytes() }).ok()?,
            )
            .ok()
        });
        opened.map(|text| Some(text.into())).ok_or_else(|| broken("a secret cannot be unsealed"))
    }

    /// Returns the ring as it then is. If another process added a key first, that one counts.
    pub(super) async fn add_ring_key(&self, known: Option<Stored<Ring>>) -> Result<Ring> {
        let mut ring = known.as_ref().map_or(Ring { versions: Vec::new() }, |known| known.value.clone());
        let mut keys = match &known {
            Some(known) => Keys::clone(&*self.read_ring(known.current()).await?.ok_or_else(not_shown)?),
            None => Keys { format: RING_FORMAT, keys: BTreeMap::new() },
        };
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
        let mut keys = self.secrets.ring.lock().clone();
        if !keys.keys.contains_key(key) {
            let ring = self
                .store
                .get::<Ring>(&keys::key_ring())
                .await?
                .ok_or_else(|| broken("there is no key ring"))?;
            let Some(read) = self.read_ring(ring.current()).await? else { return Ok(None) };
            keys = read;
        }
        let key = keys.keys.get(key).and_then(|key| BASE64_STANDARD.decode(key).ok());
        let cipher = key.and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
        cipher.map(Some).ok_or_else(|| broken("a sealing key is missing"))
    }

    async fn read_ring(&self, version: &str) -> Result<Option<Arc<Keys>>> {
        let Some(text) = self.ports.vault.get(RING_SECRET, Some(version)).await? else { return Ok(None) };
        let keys =
            serde_json::from_str::<Keys>(text.expose_secret()).ok().filter(|keys| keys.format == RING_FORMAT);
        let keys = Arc::new(keys.ok_or_else(|| broken("the key ring is in an unknown form"))?);
        *self.secrets.ring.lock() = keys.clone();
        Ok(Some(keys))
    }
}
