//! Hookspan's domain and use cases, over its ports.

pub mod id;
pub mod json;
pub mod limits;
pub mod message;
pub mod metrics;
pub mod ports;
pub mod settings;
pub mod time;
pub mod turns;

pub use hookspan_signature::Scheme;
