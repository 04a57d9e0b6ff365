//! The signature header's two layouts: `v1,BASE64 v1,BASE64` and `t=TIMESTAMP,v1=HEX,v1=HEX`.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;

use crate::Scheme;

/// Bounds on the work that a stranger's request can cause. Hookspan sends at most 5 signatures.
const MOST_BYTES: usize = 4096;
const MOST_SIGNATURES: usize = 10;

/// Adds one signature to the header's value.
pub(crate) fn append(value: &mut String, scheme: Scheme, timestamp: u64, signature: &[u8]) {
    if scheme.is_standard() {
        if !value.is_empty() {
            value.push(' ');
        }
        value.push_str(label(scheme));
        STANDARD.encode_string(signature, value);
    } else {
        if value.is_empty() {
            value.push_str(&format!("t={timestamp}"));
        }
        value.push(',');
        value.push_str(label(scheme));
        value.push_str(&hex::encode(signature));
    }
}

/// The scheme's signatures in `value`. Other versions and damaged entries are passed over, since
/// one good signature is enough. The error completes the sentence "the header …".
pub(crate) fn signatures(scheme: Scheme, value: &str) -> Result<Vec<Vec<u8>>, &'static str> {
    if value.len() > MOST_BYTES {
        return Err("is longer than 4096 bytes");
    }
    let found: Vec<_> =
        entries(scheme, value, label(scheme)).filter_map(|text| decode(scheme, text)).collect();
    match (found.len(), scheme) {
        (1..=MOST_SIGNATURES, _) => Ok(found),
        (0, Scheme::Standard) => Err("holds no signature of the form v1,BASE64; check the scheme"),
        (0, Scheme::StandardEd25519) => Err("holds no signature of the form v1a,BASE64; check the scheme"),
        (0, _) => Err("holds no signature of the form v1=HEX; check the scheme"),
        _ => Err("holds more than 10 signatures"),
    }
}

/// The `t=` entry of the two `timestamp` schemes.
pub(crate) fn timestamp(scheme: Scheme, value: &str) -> Result<u64, &'static str> {
    let mut found = entries(scheme, value, "t=");
    match (found.next().and_then(seconds), found.next()) {
        (Some(timestamp), None) => Ok(timestamp),
        _ => Err("must hold one t= with a time in Unix seconds"),
    }
}

/// Only the spelling that was signed: no sign, and no leading zero.
pub(crate) fn seconds(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| text == "0" || !text.starts_with(['+', '0']))
}

fn label(scheme: Scheme) -> &'static str {
    match scheme {
        Scheme::Standard => "v1,",
        Scheme::StandardEd25519 => "v1a,",
        Scheme::TimestampBody | Scheme::TimestampIdBody => "v1=",
    }
}

fn entries<'a>(scheme: Scheme, value: &'a str, label: &'a str) -> impl Iterator<Item = &'a str> {
    let separator = if scheme.is_standard() { ' ' } else { ',' };
    value.split(separator).filter_map(move |entry| entry.trim().strip_prefix(label))
}

fn decode(scheme: Scheme, text: &str) -> Option<Vec<u8>> {
    let bytes = if scheme.is_standard() { STANDARD.decode(text).ok() } else { hex::decode(text).ok() };
    let length = if scheme == Scheme::StandardEd25519 { 64 } else { 32 };
    bytes.filter(|bytes| bytes.len() == length)
}
