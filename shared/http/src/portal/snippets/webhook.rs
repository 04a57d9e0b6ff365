use std::error::Error;

use hookspan_signature::Verifier;
use http::HeaderMap;

const SCHEME: &str = "standard";
const SIGNATURE_HEADER: &str = "webhook-signature";

/// Fails unless the request was signed for `secret` in the last five minutes. In axum, `body` is `Bytes`.
pub fn check_webhook(secret: &str, headers: &HeaderMap, body: &[u8]) -> Result<(), Box<dyn Error>> {
    Verifier::new(SCHEME.parse()?, [secret])?.with_header(SIGNATURE_HEADER).verify(headers, body)?;
    Ok(())
}
