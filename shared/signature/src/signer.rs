//! Signing.

use std::fmt;

use ed25519_dalek::{Signer as _, SigningKey};

use crate::secret::{self, SharedKey};
use crate::{Scheme, SecretError, header};

/// One secret, parsed and ready to sign.
#[derive(Clone)]
pub struct Signer {
    scheme: Scheme,
    key: Key,
}

#[derive(Clone)]
enum Key {
    Shared(SharedKey),
    Private(SigningKey),
}

impl Signer {
    pub fn new(scheme: Scheme, secret: &str) -> Result<Self, SecretError> {
        let key = match scheme {
            Scheme::StandardEd25519 => Key::Private(secret::private_key(secret)?),
            _ => Key::Shared(SharedKey::parse(scheme, secret)?),
        };
        Ok(Self { scheme, key })
    }

    pub fn scheme(&self) -> Scheme {
        self.scheme
    }

    /// The `whpk_` key that receivers verify with, under `standard-ed25519`.
    pub fn public_key(&self) -> Option<String> {
        match &self.key {
            Key::Shared(_) => None,
            Key::Private(key) => Some(secret::public_text(key)),
        }
    }
}

impl fmt::Debug for Signer {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Signer").field("scheme", &self.scheme).finish_non_exhaustive()
    }
}

/// The signature header's value: one signature from each signer, in the order given. The signers are
/// those of one endpoint, and so share a scheme.
pub fn sign<'a>(
    signers: impl IntoIterator<Item = &'a Signer>,
    id: &str,
    timestamp: u64,
    body: &[u8],
) -> String {
    let mut value = String::new();
    for Signer { scheme, key } in signers {
        let preamble = scheme.preamble(id, timestamp);
        let signature: &[u8] = match key {
            Key::Shared(key) => &key.tag(&preamble, body),
            Key::Private(key) => &key.sign(&[preamble.as_bytes(), body].concat()).to_bytes(),
        };
        header::append(&mut value, *scheme, timestamp, signature);
    }
    value
}
