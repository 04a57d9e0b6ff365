//! Checks on the names and texts that callers choose.

pub use crate::error::quoted;
use crate::error::{Error, Result};
use crate::limits;

pub fn is_name(text: &str) -> bool {
    (1..=limits::NAME_BYTES).contains(&text.len())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-.".contains(&byte))
        // Clients fold these two out of a path, so nothing could reach them.
        && !matches!(text, "." | "..")
}

/// A project id, an endpoint id or an event type's name.
pub fn name<'a>(field: &str, text: &'a str) -> Result<&'a str> {
    let text = text.trim();
    if !is_name(text) {
        let mend = format!("{} must be 1 to {} of A-Z a-z 0-9 _ - .", quoted(text), limits::NAME_BYTES);
        return Err(Error::invalid(field, mend));
    }
    Ok(text)
}

/// A tag or an idempotency key.
pub fn label<'a>(field: &str, text: &'a str, most: usize) -> Result<&'a str> {
    let text = text.trim();
    if !(1..=most).contains(&text.len()) {
        return Err(Error::invalid(field, format!("is {} bytes long; use 1 to {most}", text.len())));
    }
    Ok(text)
}

/// A description or a reason. A blank one is none.
pub fn note(field: &str, text: Option<&str>) -> Result<Option<String>> {
    let text = text.filter(|text| !text.trim().is_empty());
    text.map(|text| label(field, text, limits::TEXT_BYTES).map(str::to_owned)).transpose()
}
