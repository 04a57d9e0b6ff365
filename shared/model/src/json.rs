//! JSON in and out.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, ErrorKind, Result};

/// For Hookspan's own types, whose maps all have text keys.
pub fn to_string(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("Hookspan's types serialise")
}

pub fn to_raw(value: &impl Serialize) -> Box<RawValue> {
    serde_json::value::to_raw_value(value).expect("Hookspan's types serialise")
}

/// Reads a request's object. An empty body is an empty object.
pub fn parse<'a, T: Deserialize<'a>>(body: &'a [u8]) -> Result<T> {
    let body = body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body).trim_ascii_end();
    let text = match std::str::from_utf8(body) {
        Ok("") => "{}",
        Ok(text) => text,
        Err(error) => return Err(malformed(format!("byte {} is not UTF-8", error.valid_up_to()))),
    };
    // Serde would also fill a struct from an array, by position.
    if !text.trim_start().starts_with('{') {
        return Err(match serde_json::from_str::<serde::de::IgnoredAny>(text) {
            Ok(_) => Error::invalid("body", "send a JSON object"),
            Err(error) => malformed(error),
        });
    }
    serde_json::from_str(text).map_err(|error| {
        if let Err(error) = serde_json::from_str::<serde::de::IgnoredAny>(text) {
            return malformed(error);
        }
        // Tracking the path is slow, so only a failure pays for it.
        let tracked = serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(text));
        refusal(&tracked.err().map(|error| error.path().to_string()).unwrap_or_default(), &error.to_string())
    })
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::MalformedJson, format!("the body is not valid JSON: {cause}"))
}

/// Turns one of serde's errors into ours. Serde gives only a message, which quotes a value that may be a secret.
pub fn refusal(path: &str, message: &str) -> Error {
    let message = message.rsplit_once(" at line ").map_or(message, |(message, _)| message);
    let field = &path[..path.floor_char_boundary(200)].escape_debug().to_string();
    if let Some(name) = message.strip_prefix("missing field ") {
        return Error::invalid(name.trim_matches('`'), "this field is required");
    }
    let expected = message.rsplit_once(", expected ").map(|(_, expected)| expected);
    match expected {
        Some(known) if message.starts_with("unknown field") => {
            Error::invalid(field, format!("unknown field; remove it or use {known}"))
        }
        None if message.starts_with("unknown field") => Error::invalid(field, "unknown field; remove it"),
        Some(expected) => Error::invalid(field, format!("expected {expected}")),
        None => Error::invalid(if field == "." { "body" } else { field }, message),
    }
}

pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
