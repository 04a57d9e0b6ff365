//! Hookspan's outbound HTTP client and address guard.
