//! An endpoint's signing secrets with their rotation windows, and the forms in which secrets are stored.
//! Receivers are told when a window ends, so windows go by the wall clock.

use hookspan_signature::Signer;
use serde::{Deserialize, Serialize};

use crate::id::Incarnation;
use crate::json::is_default;
use crate::time::{SECOND, Time};
use crate::{Error, ErrorKind, Mend, Result, Scheme, limits};

const FORMAT: u8 = 1;

#[derive(Clone, Serialize, Deserialize)]
pub struct SigningSecrets {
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

impl SigningSecrets {
    /// The imported secret if the scheme can use it. With none, a new one made of the random bytes.
    pub fn new(scheme: Scheme, imported: Option<&str>, random: &[u8; 32]) -> Result<Self> {
        let Some(imported) = imported else {
            return Ok(Self::of(hookspan_signature::generate_secret(scheme, random)));
        };
        let secret = if scheme.is_standard() { imported.trim() } else { imported };
        if secret.len() > limits::SECRET_BYTES {
            return Err(Error::invalid("secret", format!("use at most {} bytes", limits::SECRET_BYTES)));
        }
        Signer::new(scheme, secret).map_err(|error| Error::invalid("secret", error))?;
        Ok(Self::of(secret.to_owned()))
    }

    fn of(secret: String) -> Self {
        Self { format: FORMAT, secret, older: Vec::new() }
    }

    /// `None` if the text is not in a form that this release knows.
    pub fn read(json: &str) -> Option<Self> {
        serde_json::from_str::<Self>(json).ok().filter(|secrets| secrets.format == FORMAT)
    }

    /// Oldest first, each with the time when it stops signing. The last is the present one.
    fn live(&self, now: Time) -> impl Iterator<Item = (&str, Time)> {
        let older = self.older.iter().map(|older| (older.secret.as_str(), older.expires_at));
        older.filter(move |(_, expires_at)| *expires_at > now).chain([(self.secret.as_str(), Time::END)])
    }

    /// What a receiver verifies with, in the order of `live`: each secret, or of a key pair its public key.
    pub fn shown(&self, scheme: Scheme, now: Time) -> Result<Vec<(String, Time)>> {
        let shown = |(secret, expires_at): (&str, _)| {
            Ok((signer(scheme, secret)?.public_key().unwrap_or_else(|| secret.to_owned()), expires_at))
        };
        self.live(now).map(shown).collect()
    }

    pub fn signers(&self, scheme: Scheme, now: Time) -> Result<Signers> {
        let signers = self.live(now).map(|(secret, expires_at)| Ok((signer(scheme, secret)?, expires_at)));
        signers.collect::<Result<_>>().map(Signers)
    }

    /// Makes `new` the present secret. The one that it replaces goes on signing for the overlap.
    pub fn rotated(&self, new: Self, overlap_seconds: u32, now: Time) -> Result<Self> {
        let window_end = now + SECOND * overlap_seconds;
        let kept = self.live(now).filter(|(old, _)| overlap_seconds > 0 && *old != new.secret);
        let older = kept.map(|(old, expires_at)| Older {
            secret: old.to_owned(),
            expires_at: if expires_at == Time::END { window_end } else { expires_at },
        });
        let older: Vec<_> = older.collect();
        if older.len() >= limits::LIVE_SECRETS {
            let cause = format!("{} secrets are signing", limits::LIVE_SECRETS);
            return Err(Error::new(ErrorKind::TooManySecrets, cause).with(Mend::EndOlderSecrets));
        }
        Ok(Self { older, ..new })
    }

    pub fn check_scheme_change(&self, from: Scheme, to: Scheme, now: Time) -> Result<()> {
        if [from, to].contains(&Scheme::StandardEd25519) {
            let cause = "a key pair and a shared secret cannot be swapped; add a new endpoint";
            return Err(Error::invalid("scheme", cause));
        }
        if self.live(now).any(|(secret, _)| Signer::new(to, secret).is_err()) {
            let cause = format!("{to} cannot use the imported secret");
            return Err(Error::invalid("scheme", cause).with(Mend::ReplaceSecret));
        }
        Ok(())
    }
}

fn signer(scheme: Scheme, secret: &str) -> Result<Signer> {
    Signer::new(scheme, secret)
        .map_err(|error| Error::internal(format!("a stored secret is unusable: {error}")))
}

/// An endpoint's secrets, ready to sign.
pub struct Signers(Box<[(Signer, Time)]>);

impl Signers {
    /// Signs with those whose window is open.
    pub fn sign(&self, id: &str, now: Time, body: &[u8]) -> String {
        let live = self.0.iter().filter(|(_, expires_at)| *expires_at > now);
        hookspan_signature::sign(live.map(|(signer, _)| signer), id, now.seconds(), body)
    }
}

/// Where one version of an endpoint's signing secrets is.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct StoredSecrets {
    pub version: String,
    pub place: Place,
    /// Tells a version that the vault does not show yet from one that it has lost.
    #[serde(default, skip_serializing_if = "is_default")]
    pub stored_at: Time,
}

impl StoredSecrets {
    pub fn vault_name(&self) -> Option<&str> {
        match &self.place {
            Place::Vault(name) => Some(name),
            Place::Sealed(_) => None,
        }
    }
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Place {
    /// The secret's name.
    Vault(String),
    Sealed(Sealed),
}

impl Default for Place {
    fn default() -> Self {
        Self::Sealed(Sealed::default())
    }
}

/// Text that is encrypted under a key of the key ring.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sealed {
    #[serde(rename = "key")]
    pub ring_key: String,
    /// The nonce and the ciphertext, in base64.
    pub data: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct SealedCredentials {
    pub version: Incarnation,
    /// Tells a ring key that the vault does not show yet from one that it has lost.
    pub stored_at: Time,
    pub sealed: Sealed,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn live(secrets: &SigningSecrets, now: u64) -> Vec<&str> {
        secrets.live(Time(now * 1000)).map(|(secret, _)| secret).collect()
    }

    #[test]
    fn rotating_again_does_not_shorten_an_open_window() {
        let secrets =
            SigningSecrets::of("a".into()).rotated(SigningSecrets::of("b".into()), 100, Time(0)).unwrap();
        let secrets = secrets.rotated(SigningSecrets::of("c".into()), 10, Time(0)).unwrap();
        assert_eq!(live(&secrets, 5), ["a", "b", "c"]);
        assert_eq!(live(&secrets, 50), ["a", "c"]);
        assert_eq!(live(&secrets, 100), ["c"]);
        assert_eq!(live(&secrets.rotated(SigningSecrets::of("d".into()), 0, Time(0)).unwrap(), 0), ["d"]);
    }

    #[test]
    fn importing_the_same_secret_twice_changes_nothing() {
        let once =
            SigningSecrets::of("a".into()).rotated(SigningSecrets::of("b".into()), 100, Time(0)).unwrap();
        assert_eq!(live(&once.rotated(SigningSecrets::of("b".into()), 100, Time(0)).unwrap(), 0), ["a", "b"]);
    }
}
