//! Signs and verifies Hookspan webhooks.
//!
//! A receiver makes one [`Verifier`], and gives it each request's headers and raw body:
//!
//! ```
//! use hookspan_signature::{Headers, Scheme, Signer, Verifier, sign};
//!
//! let secret = "whsec_KoYglv1mEH1lXZSodWBfFLgngzPYDvXRbU7Y2aUFU7w=";
//! let body = br#"{"type":"payment.settled"}"#;
//! let signature = sign([&Signer::new(Scheme::Standard, secret)?], "dlv_1", 1_798_848_000, body);
//!
//! let verifier = Verifier::new(Scheme::Standard, [secret])?;
//! let headers = Headers { id: Some("dlv_1"), timestamp: Some("1798848000"), signature: Some(&signature) };
//! assert_eq!(verifier.verify_at(headers, body, 1_798_848_010)?.id, Some("dlv_1"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! With an [`http::HeaderMap`] and the system's clock, that is `verifier.verify(&headers, &body)`.

mod header;
mod scheme;
mod secret;
mod signer;
mod verifier;

pub use scheme::{Scheme, UnknownScheme};
pub use secret::{SecretError, generate_secret};
pub use signer::{Signer, sign};
pub use verifier::{Headers, TOLERANCE, Verified, Verifier, VerifyError};

/// Holds the delivery id, under every scheme.
pub const ID_HEADER: &str = "webhook-id";
/// Holds the attempt's time in Unix seconds, under every scheme.
pub const TIMESTAMP_HEADER: &str = "webhook-timestamp";
