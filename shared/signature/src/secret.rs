//! Secrets as text, and the keys that they stand for.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use ed25519_dalek::{SigningKey, VerifyingKey};
use hmac::{Hmac, KeyInit, Mac};
use sha2::Sha256;

use crate::Scheme;

const SHARED: &str = "whsec_";
const PRIVATE: &str = "whsk_";
const PUBLIC: &str = "whpk_";
const SHORTEST_KEY: usize = 16;

/// The `=` at a secret's end is easily lost in copying, and carries nothing.
const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// Why a secret cannot be used. It never quotes the secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum SecretError {
    #[error("the secret is empty; give the endpoint's signing secret")]
    Empty,
    #[error("the secret holds a line break, a byte order mark or another control character; remove it")]
    ControlCharacter,
    #[error(
        "a secret of the standard scheme is whsec_ and then base64; to use any other text as it is, \
         choose the scheme timestamp-body or timestamp-id-body"
    )]
    NotBase64,
    #[error("the secret is too short; after whsec_ it needs the base64 of at least {SHORTEST_KEY} bytes")]
    TooShort,
    #[error("this is an Ed25519 key; choose the scheme standard-ed25519, or give a whsec_ secret")]
    NotShared,
    #[error(
        "standard-ed25519 signs with a private key: whsk_ and then the base64 of a 32-byte seed, \
         alone or followed by its public key"
    )]
    NotPrivateKey,
    #[error(
        "standard-ed25519 verifies with the endpoint's public key: whpk_ and then the base64 of 32 bytes"
    )]
    NotPublicKey,
}

/// A new secret for `scheme`. `random` must come from a cryptographic generator.
pub fn generate_secret(scheme: Scheme, random: &[u8; 32]) -> String {
    match scheme {
        Scheme::StandardEd25519 => encode(PRIVATE, &SigningKey::from_bytes(random).to_keypair_bytes()),
        _ => encode(SHARED, random),
    }
}

/// An HMAC that has taken in its key, so that each use skips that work.
#[derive(Clone)]
pub(crate) struct SharedKey(Hmac<Sha256>);

impl SharedKey {
    pub(crate) fn parse(scheme: Scheme, secret: &str) -> Result<Self, SecretError> {
        let trimmed = trim(secret);
        if trimmed.is_empty() {
            return Err(SecretError::Empty);
        }
        // A public key taken as an HMAC key would let anyone sign.
        if trimmed.starts_with(PRIVATE) || trimmed.starts_with(PUBLIC) {
            return Err(SecretError::NotShared);
        }
        if !scheme.is_standard() {
            // The text itself is the key, so trimming it would silently make another one.
            if secret.contains(|character: char| character.is_control() || character == BOM) {
                return Err(SecretError::ControlCharacter);
            }
            return Ok(Self::new(secret.as_bytes()));
        }
        let encoded = trimmed.strip_prefix(SHARED).unwrap_or(trimmed);
        match ANY_PADDING.decode(encoded) {
            Ok(key) if key.len() >= SHORTEST_KEY => Ok(Self::new(&key)),
            Ok(_) => Err(SecretError::TooShort),
            Err(_) => Err(SecretError::NotBase64),
        }
    }

    fn new(key: &[u8]) -> Self {
        Self(Hmac::new_from_slice(key).expect("HMAC takes a key of any length"))
    }

    pub(crate) fn tag(&self, preamble: &str, body: &[u8]) -> [u8; 32] {
        self.0.clone().chain_update(preamble).chain_update(body).finalize().into_bytes().into()
    }
}

pub(crate) fn private_key(secret: &str) -> Result<SigningKey, SecretError> {
    let key = decode(PRIVATE, secret).and_then(|bytes| match bytes.as_slice().try_into() {
        Ok(pair) => SigningKey::from_keypair_bytes(pair).ok(),
        Err(_) => SigningKey::try_from(bytes.as_slice()).ok(),
    });
    key.ok_or(SecretError::NotPrivateKey)
}

/// Takes a private key too, so that whoever signed can check with the same text.
pub(crate) fn public_key(secret: &str) -> Result<VerifyingKey, SecretError> {
    decode(PUBLIC, secret)
        .and_then(|bytes| VerifyingKey::try_from(bytes.as_slice()).ok())
        .or_else(|| private_key(secret).ok().map(|key| key.verifying_key()))
        .filter(|key| !key.is_weak())
        .ok_or(SecretError::NotPublicKey)
}

pub(crate) fn public_text(key: &SigningKey) -> String {
    encode(PUBLIC, key.verifying_key().as_bytes())
}

const BOM: char = '\u{feff}';

/// Without what editors and terminals put around a value.
pub(crate) fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| character.is_whitespace() || character == BOM)
}

fn encode(prefix: &str, bytes: &[u8]) -> String {
    format!("{prefix}{}", STANDARD.encode(bytes))
}

fn decode(prefix: &str, secret: &str) -> Option<Vec<u8>> {
    ANY_PADDING.decode(trim(secret).strip_prefix(prefix)?).ok()
}
