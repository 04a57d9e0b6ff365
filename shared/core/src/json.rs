//! JSON in and out.

use serde::Serialize;

/// For Hookspan's own types, whose maps all have text keys.
pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("Hookspan's types serialise")
}
