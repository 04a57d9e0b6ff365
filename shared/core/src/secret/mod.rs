//! Endpoints' signing secrets and their rotation windows, and the sealing of their credentials.

mod credentials;
mod key_ring;
mod moving;
mod rotate;
mod scrub;
mod storage;

use std::sync::Arc;

use hookspan_signature::Signer;
use jiff::Timestamp;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

pub(crate) use credentials::SealedCredentials;
pub(crate) use moving::SecretMove;
pub use rotate::Rotation;
pub(crate) use scrub::Scrub;
pub(crate) use storage::{Discard, StoredSecrets};

use crate::clock::Timebase;
use crate::endpoint::{Credentials, Endpoint};
use crate::engine::{Engine, memory};
use crate::error::{Code, Error, Result};
use crate::id::Incarnation;
use crate::ports::Clock;
use crate::time::Time;
use crate::{Scheme, limits};

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct SigningSecrets {
    format: u8,
    secret: String,
    /// Oldest first.
    older: Vec<Older>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Older {
    secret: String,
    expires_at: Time,
}

/// Under `standard-ed25519` these are public keys.
#[derive(Serialize, ToSchema)]
pub struct Secrets {
    pub secret: String,
    /// Those that still sign, oldest first.
    pub older: Vec<OlderSecret>,
}

#[derive(Serialize, ToSchema)]
pub struct OlderSecret {
    pub secret: String,
    pub expires_at: Timestamp,
}

impl SigningSecrets {
    const FORMAT: u8 = 1;

    pub fn new(secret: String) -> Self {
        Self { format: Self::FORMAT, secret, older: Vec::new() }
    }

    /// Oldest first, each with the time when it stops signing.
    fn live(&self, now: Time) -> impl Iterator<Item = (&str, Time)> {
        let older = self.older.iter().map(|older| (older.secret.as_str(), older.expires_at));
        older.filter(move |(_, expires_at)| *expires_at > now).chain([(self.secret.as_str(), Time::END)])
    }

    pub fn view(&self, scheme: Scheme, clock: &Timebase) -> Result<Secrets> {
        let now = clock.now();
        let shown = |secret: &str| {
            Ok::<_, Error>(signer(scheme, secret)?.public_key().unwrap_or_else(|| secret.to_owned()))
        };
        let older = self.live(now).filter(|(_, expires_at)| *expires_at < Time::END);
        let older = older.map(|(secret, expires_at)| {
            Ok(OlderSecret { secret: shown(secret)?, expires_at: clock.show(expires_at) })
        });
        Ok(Secrets { secret: shown(&self.secret)?, older: older.collect::<Result<_>>()? })
    }

    pub fn check_scheme_change(&self, from: Scheme, to: Scheme, now: Time) -> Result<()> {
        if [from, to].contains(&Scheme::StandardEd25519) {
            return Err(Error::invalid(
                "scheme",
                "a key pair and a shared secret cannot be swapped; add a new endpoint",
            ));
        }
        if self.live(now).any(|(secret, _)| Signer::new(to, secret).is_err()) {
            let mend = format!("{to} cannot use the imported secret; rotate it with overlap_seconds 0 first");
            return Err(Error::invalid("scheme", mend));
        }
        Ok(())
    }
}

fn signer(scheme: Scheme, secret: &str) -> Result<Signer> {
    Signer::new(scheme, secret)
        .map_err(|error| Error::new(Code::Internal, format!("a stored secret is unusable: {error}")))
}

/// One version of an endpoint's secrets, ready to sign.
pub(crate) struct Signers {
    version: String,
    scheme: Scheme,
    signers: Vec<(Signer, Time)>,
}

impl Signers {
    pub fn sign(&self, id: &str, now: Time, timestamp: u64, body: &[u8]) -> String {
        let live = self.signers.iter().filter(|(_, expires_at)| *expires_at > now);
        hookspan_signature::sign(live.map(|(signer, _)| signer), id, timestamp, body)
    }
}

/// A version never changes, so it is kept for as long as there is room.
pub(crate) struct Known {
    signers: Cache<Incarnation, Arc<Signers>>,
    /// Each with its version.
    credentials: Cache<Incarnation, (Incarnation, Arc<Credentials>)>,
    ring: Mutex<Arc<key_ring::Keys>>,
}

impl Default for Known {
    fn default() -> Self {
        Self { signers: memory(), credentials: memory(), ring: Mutex::default() }
    }
}

impl Engine {
    /// The imported secret if the scheme can use it, or else a new one.
    pub(crate) fn new_secret(&self, scheme: Scheme, imported: Option<String>) -> Result<String> {
        let Some(imported) = imported else {
            return Ok(hookspan_signature::generate_secret(scheme, &self.random_bytes()));
        };
        let secret = if scheme.is_standard() { imported.trim() } else { &imported };
        if secret.len() > limits::SECRET_BYTES {
            return Err(Error::invalid("secret", format!("use at most {} bytes", limits::SECRET_BYTES)));
        }
        Signer::new(scheme, secret).map_err(|error| Error::invalid("secret", error))?;
        Ok(secret.to_owned())
    }

    /// `None` while the vault does not show the endpoint's version yet.
    pub(crate) async fn signers(&self, endpoint: &Endpoint) -> Result<Option<Arc<Signers>>> {
        let (scheme, version) = (endpoint.scheme, &endpoint.secret.version);
        let cached = || {
            let cached = self.secrets.signers.get(&endpoint.route.endpoint);
            cached.filter(|cached| cached.version == *version && cached.scheme == scheme)
        };
        if let Some(signers) = cached() {
            return Ok(Some(signers));
        }
        Box::pin(async {
            let _turn = self.store.lock(&crate::store::keys::endpoint(&endpoint.route)).await;
            if let Some(signers) = cached() {
                return Ok(Some(signers));
            }
            let Some(secrets) = self.load_secrets(endpoint).await? else { return Ok(None) };
            let signers = secrets
                .live(self.now())
                .map(|(secret, expires_at)| Ok((signer(scheme, secret)?, expires_at)));
            let mut signers: Vec<_> = signers.collect::<Result<_>>()?;
            signers.shrink_to_fit();
            let signers = Arc::new(Signers { version: version.clone(), scheme, signers });
            self.secrets.signers.insert(endpoint.route.endpoint, signers.clone());
            Ok(Some(signers))
        })
        .await
    }
}
