//! An endpoint's custom headers. Their values are often credentials, so no message quotes one.

use std::collections::BTreeMap;

use http::{HeaderMap, HeaderName, HeaderValue};
use serde::{Deserialize, Serialize};

use super::MASK;
use crate::error::{Error, ErrorKind, Result};
use crate::id::EventId;
use crate::limits;
use crate::text::quoted;

/// These frame the request, steer a proxy, carry the signature or mark a test.
const RESERVED: [&str; 17] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
    "webhook-id",
    "webhook-signature",
    "webhook-test",
    "webhook-timestamp",
];

/// Values may hold `{event_type}`, `{event_id}` and `{attempt}`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Headers(pub BTreeMap<String, String>);

pub fn check_header_name<'a>(field: &str, name: &'a str) -> Result<&'a str> {
    let name = name.trim();
    match HeaderName::try_from(name) {
        Ok(parsed) if RESERVED.contains(&parsed.as_str()) => {
            Err(Error::invalid(field, format!("{} is set by Hookspan; use another header", quoted(name))))
        }
        Ok(_) if name.len() <= limits::NAME_BYTES => Ok(name),
        // A name that is refused may be a whole header line, with its value.
        _ => Err(Error::invalid(
            field,
            format!("a header's name is 1 to {} letters, digits and dashes", limits::NAME_BYTES),
        )),
    }
}

impl Headers {
    pub fn checked(&self) -> Result<Self> {
        if self.0.len() > limits::HEADERS {
            return Err(Error::invalid("headers", format!("give at most {}", limits::HEADERS)));
        }
        let mut checked = Self::default();
        for (name, value) in &self.0 {
            let (name, value) = (check_header_name("headers", name)?, value.trim_matches([' ', '\t']));
            if checked.has(name) {
                return Err(Error::invalid("headers", format!("{name} is there twice; keep one")));
            }
            if HeaderValue::try_from(value).is_err() {
                let mend =
                    format!("the value of {name} holds a line break or another control character; remove it");
                return Err(Error::invalid("headers", mend));
            }
            checked.0.insert(name.to_owned(), value.to_owned());
        }
        let bytes: usize = checked.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes > limits::HEADER_BYTES {
            let detail = format!("{bytes} bytes in all; use at most {}", limits::HEADER_BYTES);
            return Err(Error::new(ErrorKind::TooLarge, detail).at("headers"));
        }
        Ok(checked)
    }

    pub fn has(&self, name: &str) -> bool {
        self.0.keys().any(|own| own.eq_ignore_ascii_case(name))
    }

    pub fn hidden(&self) -> Self {
        Self(self.0.keys().map(|name| (name.clone(), MASK.to_owned())).collect())
    }

    /// Each name, with its value as it is sent in that attempt.
    pub fn expanded(
        &self,
        event_type: &str,
        event: EventId,
        attempt: u32,
    ) -> impl Iterator<Item = (&str, String)> {
        self.0.iter().map(move |(name, value)| {
            let value = value
                .replace("{event_type}", event_type)
                .replace("{event_id}", &event.to_string())
                .replace("{attempt}", &attempt.to_string());
            (name.as_str(), value)
        })
    }

    pub fn add_to(&self, headers: &mut HeaderMap, event_type: &str, event: EventId, attempt: u32) {
        for (name, value) in self.expanded(event_type, event, attempt) {
            if let (Ok(name), Ok(mut value)) = (HeaderName::try_from(name), HeaderValue::try_from(value)) {
                value.set_sensitive(true);
                headers.insert(name, value);
            }
        }
    }
}
