//! Verifying, for receivers.

use std::fmt;
use std::time::{Duration, SystemTime};

use ed25519_dalek::{Signature, VerifyingKey};
use http::HeaderMap;
use subtle::ConstantTimeEq;

use crate::secret::{self, SharedKey};
use crate::{ID_HEADER, Scheme, SecretError, TIMESTAMP_HEADER, header};

/// How far a delivery's timestamp may be from the receiver's clock, either way.
pub const TOLERANCE: Duration = Duration::from_secs(300);

/// Checks that requests come from whoever holds one of an endpoint's secrets.
#[derive(Clone)]
pub struct Verifier {
    scheme: Scheme,
    keys: Vec<Key>,
    header: String,
    tolerance: Duration,
}

/// The values of a request's `webhook-id`, `webhook-timestamp` and signature headers.
#[derive(Clone, Copy, Debug, Default)]
pub struct Headers<'a> {
    pub id: Option<&'a str>,
    pub timestamp: Option<&'a str>,
    pub signature: Option<&'a str>,
}

/// What a good signature vouches for, beside the body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Verified<'a> {
    /// The delivery id. `timestamp-body` does not sign it: deduplicate on the event id in the body.
    pub id: Option<&'a str>,
    pub timestamp: u64,
    /// The position of the first secret that matched, which shows when an old one can go.
    pub secret: usize,
}

/// Why a request was refused. It never quotes the request or a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum VerifyError {
    #[error("the {header} header is missing")]
    MissingHeader { header: String },
    #[error("the {header} header {problem}")]
    MalformedHeader { header: String, problem: &'static str },
    #[error(
        "no signature matches; check the secret and the scheme, and verify the raw bytes of the body \
         before parsing it"
    )]
    Mismatch,
    #[error(
        "the signature matches, but is {seconds} s old and at most {tolerance} s is allowed; \
         the request was recorded and sent again, or a clock is wrong"
    )]
    TooOld { seconds: u64, tolerance: u64 },
    #[error(
        "the signature matches, but is dated {seconds} s ahead and at most {tolerance} s is allowed; \
         check this machine's clock"
    )]
    TooNew { seconds: u64, tolerance: u64 },
}

impl Verifier {
    /// Any one of `secrets` is enough, so give both during a rotation. Under `standard-ed25519` they are
    /// `whpk_` public keys.
    pub fn new(
        scheme: Scheme,
        secrets: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Result<Self, SecretError> {
        let keys: Vec<_> = secrets
            .into_iter()
            .map(|secret| Key::parse(scheme, secret.as_ref()))
            .collect::<Result<_, _>>()?;
        if keys.is_empty() {
            return Err(SecretError::Empty);
        }
        Ok(Self { scheme, keys, header: scheme.header().to_owned(), tolerance: TOLERANCE })
    }

    /// For an endpoint whose `signature_header` is set.
    #[must_use]
    pub fn with_header(self, name: &str) -> Self {
        Self { header: name.trim().to_ascii_lowercase(), ..self }
    }

    #[must_use]
    pub fn with_tolerance(self, tolerance: Duration) -> Self {
        Self { tolerance, ..self }
    }

    /// Checks a request against the system's clock. `body` must be the bytes as they arrived.
    pub fn verify<'a>(&self, headers: &'a HeaderMap, body: &[u8]) -> Result<Verified<'a>, VerifyError> {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
        self.verify_at(self.headers(headers), body, now)
    }

    /// Picks out the headers that this verifier reads.
    pub fn headers<'a>(&self, headers: &'a HeaderMap) -> Headers<'a> {
        // A value that is not ASCII is malformed, not missing.
        let get = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default());
        Headers { id: get(ID_HEADER), timestamp: get(TIMESTAMP_HEADER), signature: get(&self.header) }
    }

    /// Checks a request as if the time were `now`, in Unix seconds.
    pub fn verify_at<'a>(
        &self,
        headers: Headers<'a>,
        body: &[u8],
        now: u64,
    ) -> Result<Verified<'a>, VerifyError> {
        let scheme = self.scheme;
        let signatures = read(&self.header, headers.signature, |value| header::signatures(scheme, value))?;
        let timestamp = if scheme.is_standard() {
            read(TIMESTAMP_HEADER, headers.timestamp, |value| {
                header::seconds(value).ok_or("must be a time in Unix seconds")
            })?
        } else {
            read(&self.header, headers.signature, |value| header::timestamp(scheme, value))?
        };
        let id = scheme.signs_id().then(|| read(ID_HEADER, headers.id, delivery_id)).transpose()?;

        // The signature comes first, so that a complaint about the time is always about a real delivery.
        let preamble = scheme.preamble(id.unwrap_or_default(), timestamp);
        let secret = self.keys.iter().position(|key| key.made_any(&signatures, &preamble, body));
        let secret = secret.ok_or(VerifyError::Mismatch)?;

        let (seconds, tolerance) = (now.abs_diff(timestamp), self.tolerance.as_secs());
        if seconds <= tolerance {
            Ok(Verified { id, timestamp, secret })
        } else if timestamp < now {
            Err(VerifyError::TooOld { seconds, tolerance })
        } else {
            Err(VerifyError::TooNew { seconds, tolerance })
        }
    }
}

impl fmt::Debug for Verifier {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Verifier")
            .field("scheme", &self.scheme)
            .field("header", &self.header)
            .field("tolerance", &self.tolerance)
            .finish_non_exhaustive()
    }
}

fn read<'a, T>(
    header: &str,
    value: Option<&'a str>,
    parse: impl FnOnce(&'a str) -> Result<T, &'static str>,
) -> Result<T, VerifyError> {
    let value = value.ok_or_else(|| VerifyError::MissingHeader { header: header.to_owned() })?;
    parse(value.trim()).map_err(|problem| VerifyError::MalformedHeader { header: header.to_owned(), problem })
}

/// Dots part what is signed, so an id with one could take in the start of a signed body.
fn delivery_id(value: &str) -> Result<&str, &'static str> {
    if (1..=255).contains(&value.len()) && !value.contains('.') {
        Ok(value)
    } else {
        Err("must be 1 to 255 bytes, with no dot")
    }
}

#[derive(Clone)]
enum Key {
    Shared(SharedKey),
    Public(VerifyingKey),
}

impl Key {
    fn parse(scheme: Scheme, secret: &str) -> Result<Self, SecretError> {
        match scheme {
            Scheme::StandardEd25519 => secret::public_key(secret).map(Self::Public),
            _ => SharedKey::parse(scheme, secret).map(Self::Shared),
        }
    }

    fn made_any(&self, signatures: &[Vec<u8>], preamble: &str, body: &[u8]) -> bool {
        match self {
            Self::Shared(key) => {
                let tag = key.tag(preamble, body);
                signatures.iter().any(|signature| signature.ct_eq(&tag).into())
            }
            Self::Public(key) => {
                let content = [preamble.as_bytes(), body].concat();
                let mut signatures = signatures.iter().filter_map(|bytes| Signature::from_slice(bytes).ok());
                signatures.any(|signature| key.verify_strict(&content, &signature).is_ok())
            }
        }
    }
}
