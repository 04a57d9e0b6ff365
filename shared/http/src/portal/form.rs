//! The values of a form or a query, and why they were refused if they were.

use axum::http::{StatusCode, Uri};
use hookspan_core::Engine;
use hookspan_model::{Error, ErrorKind, Result};
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::Offset;
use serde::de::DeserializeOwned;
use serde::de::value::StrDeserializer;

use super::view::{sentence, words};
use crate::reply::status_of;

#[derive(Clone, Default)]
pub struct Form {
    values: Vec<(String, String)>,
    refusal: Option<Refusal>,
}

#[derive(Clone)]
struct Refusal {
    status: StatusCode,
    /// `None` if it is about the whole form.
    field: Option<String>,
    reason: String,
}

/// A textarea's lines arrive with CRLF, and pasted text with spaces around it.
fn tidy(text: &str) -> String {
    text.replace("\r\n", "\n").replace('\r', "\n").trim_start_matches('\u{feff}').trim().to_owned()
}

/// For a refusal in which the engine names no field, because the API has that value in its path or header.
pub fn error_at(field: &str, error: &Error) -> Error {
    Error { kind: ErrorKind::InvalidRequest, ..error.clone().at(field) }
}

impl Form {
    pub fn parse(encoded: &[u8]) -> Self {
        let values = form_urlencoded::parse(encoded).map(|(name, value)| (name.into_owned(), tidy(&value)));
        Self { values: values.collect(), refusal: None }
    }

    pub fn query(uri: &Uri) -> Self {
        Self::parse(uri.query().unwrap_or_default().as_bytes())
    }

    /// Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.values.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }

    pub fn given(&self, name: &str) -> Option<String> {
        Some(self.get(name)).filter(|value| !value.is_empty()).map(str::to_owned)
    }

    pub fn all<'a>(&'a self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.values.iter().filter(move |(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// One of the contract's words, from a menu.
    pub fn word<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let read = |word: String| T::deserialize(StrDeserializer::<serde::de::value::Error>::new(&word));
        self.given(name).map(read).transpose().map_err(|_| Error::invalid(name, "choose one from the list"))
    }

    /// A browser's picker names no zone, and the portal's times are in UTC.
    pub fn time(&self, name: &str) -> Result<Option<Timestamp>> {
        let read =
            |text: String| text.parse().or_else(|_| Offset::UTC.to_timestamp(text.parse::<DateTime>()?));
        self.given(name)
            .map(read)
            .transpose()
            .map_err(|_| Error::invalid(name, "write it like 2027-01-31 09:30"))
    }

    /// Adds a value, beside any others of that name.
    pub fn and(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.values.push((name.to_owned(), tidy(value.as_ref())));
        self
    }

    pub fn with(mut self, name: &str, value: impl AsRef<str>) -> Self {
        self.values.retain(|(own, _)| own != name);
        self.and(name, value)
    }

    /// The address with these values as its query, less the empty ones.
    pub fn link(&self, path: &str) -> String {
        let values = self.values.iter().filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(values).finish();
        let joint = if path.contains('?') { '&' } else { '?' };
        if query.is_empty() { path.to_owned() } else { format!("{path}{joint}{query}") }
    }

    /// The portal's fields have the names that the engine's errors give them.
    pub fn refused(mut self, engine: &Engine, error: &Error) -> Self {
        engine.process.report("take a portal form", error);
        let mut error = error.for_caller();
        let field = error.field.take_if(|name| name != "cursor" && self.all(name).next().is_some());
        self.refusal =
            Some(Refusal { status: status_of(&error), field, reason: sentence(&words::refusal(&error)) });
        self
    }

    pub fn reason(&self, field: Option<&str>) -> Option<&str> {
        let refusal = self.refusal.as_ref().filter(|refusal| refusal.field.as_deref() == field)?;
        Some(&refusal.reason)
    }

    pub fn is_refused(&self) -> bool {
        self.refusal.is_some()
    }

    pub fn status(&self) -> StatusCode {
        self.refusal.as_ref().map_or(StatusCode::OK, |refusal| refusal.status)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn typed_text_is_tidied() {
        assert_eq!(Form::parse(b"a=%EF%BB%BF+one%0D%0Atwo+%0D%0A").get("a"), "one\ntwo");
    }

    #[test]
    fn a_time_is_in_utc_unless_it_says_otherwise() {
        let time =
            |text| Form::default().with("at", text).time("at").map(|time| time.map(|at| at.to_string()));
        for text in ["2027-01-31T09:30", "2027-01-31 09:30:00", "2027-01-31T09:30Z", "2027-01-31T11:30+02:00"]
        {
            assert_eq!(time(text).unwrap().unwrap(), "2027-01-31T09:30:00Z", "{text}");
        }
        assert_eq!(time(" ").unwrap(), None);
        assert!(time("31/01/2027").is_err());
    }

    #[test]
    fn a_link_escapes_its_values_and_drops_empty_ones() {
        let form = Form::parse(b"q=a%26b&status=&cursor=1").with("cursor", "2");
        assert_eq!(form.link("/p"), "/p?q=a%26b&cursor=2");
        assert_eq!(Form::default().link("/p"), "/p");
    }
}
