//! Filters on a payload's fields. They work on its text, so numbers of any size compare exactly.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::text::quoted;
use crate::{json, limits};

const POINTER_DEPTH: usize = 16;

/// JSON pointers into the payload, each with a value or a list of values. All must match.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(value_type = Object))]
pub struct Filter(pub BTreeMap<String, Box<RawValue>>);

impl Filter {
    pub fn checked(&self) -> Result<Self> {
        if json::to_string(self).len() > limits::FILTER_BYTES {
            return Err(Error::invalid("filter", format!("use at most {} bytes", limits::FILTER_BYTES)));
        }
        for (pointer, wanted) in &self.0 {
            let refuse = |mend: &str| Err(Error::invalid("filter", format!("{} {mend}", quoted(pointer))));
            let escapes_are_whole = pointer.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
            if !(pointer.is_empty() || pointer.starts_with('/')) || !escapes_are_whole {
                return refuse("is not a JSON pointer; write it like /customer/country");
            }
            if pointer.matches('/').count() > POINTER_DEPTH {
                return refuse(&format!("goes too deep; use at most {POINTER_DEPTH} levels"));
            }
            let choices = choices(wanted);
            if choices.is_empty() || choices.iter().any(|choice| Scalar::of(choice).is_none()) {
                return refuse("needs a string, number, boolean or null, or a list of one or more of them");
            }
        }
        Ok(self.clone())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn passes(&self, payload: &mut PayloadFields) -> bool {
        self.0.iter().all(|(pointer, wanted)| {
            let found = payload.find(pointer).and_then(Scalar::of);
            found.is_some() && choices(wanted).into_iter().any(|choice| Scalar::of(choice) == found)
        })
    }
}

fn choices(wanted: &RawValue) -> Vec<&RawValue> {
    serde_json::from_str(wanted.get()).unwrap_or_else(|_| vec![wanted])
}

/// A payload, with each container parsed at most once however many filters look into it.
pub struct PayloadFields<'a> {
    root: &'a RawValue,
    opened: Option<HashMap<String, Members<'a>>>,
}

enum Members<'a> {
    Object(HashMap<String, &'a RawValue>),
    Array(Vec<&'a RawValue>),
}

impl<'a> PayloadFields<'a> {
    pub fn new(root: &'a RawValue) -> Self {
        Self { root, opened: None }
    }

    fn find(&mut self, pointer: &str) -> Option<&'a RawValue> {
        let Some((parent, token)) = pointer.rsplit_once('/') else { return Some(self.root) };
        let container = self.find(parent)?.get();
        let members = self.opened.get_or_insert_default().entry(parent.to_owned()).or_insert_with(|| {
            let array = |_| Members::Array(serde_json::from_str(container).unwrap_or_default());
            serde_json::from_str(container).map_or_else(array, Members::Object)
        });
        match members {
            Members::Object(fields) => fields.get(&token.replace("~1", "/").replace("~0", "~")).copied(),
            Members::Array(elements) => elements.get(token.parse::<usize>().ok()?).copied(),
        }
    }
}

#[derive(PartialEq)]
enum Scalar<'a> {
    Word(&'a str),
    Text(String),
    /// The digits have no zero at either end.
    Number {
        negative: bool,
        digits: String,
        exponent: i64,
    },
}

impl<'a> Scalar<'a> {
    fn of(value: &'a RawValue) -> Option<Self> {
        let text = value.get();
        match text.as_bytes().first()? {
            b'{' | b'[' => None,
            b'"' => serde_json::from_str(text).ok().map(Self::Text),
            b't' | b'f' | b'n' => Some(Self::Word(text)),
            _ => Self::number(text),
        }
    }

    fn number(text: &str) -> Option<Self> {
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let all = format!("{}{fraction}", whole.trim_start_matches('-'));
        let digits = all.trim_matches('0');
        if digits.is_empty() {
            return Some(Self::Word("0"));
        }
        let zeros = all.len() - all.trim_end_matches('0').len();
        let exponent = exponent.parse::<i64>().ok()?.checked_add(zeros as i64 - fraction.len() as i64)?;
        Some(Self::Number { negative: whole.starts_with('-'), digits: digits.to_owned(), exponent })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn passes(filter: &str, payload: &str) -> bool {
        let filter = serde_json::from_str::<Filter>(filter).unwrap().checked().unwrap();
        filter.passes(&mut PayloadFields::new(serde_json::from_str(payload).unwrap()))
    }

    #[test]
    fn numbers_compare_by_exact_value() {
        assert!(passes(r#"{"/n":100}"#, r#"{"n":1.00E+2}"#));
        assert!(passes(r#"{"/n":0}"#, r#"{"n":-0.0}"#));
        assert!(!passes(r#"{"/n":12345678901234567890123}"#, r#"{"n":12345678901234567890124}"#));
        assert!(!passes(r#"{"/n":1}"#, r#"{"n":"1"}"#));
        assert!(!passes(r#"{"/n":1}"#, r#"{"n":-1}"#));
    }

    #[test]
    fn every_pointer_must_match_one_of_its_values() {
        let payload = r#"{"a/b":{"list":[true,"\u00e9"]},"none":null}"#;
        assert!(passes(r#"{"/a~1b/list/1":["x","é"],"/none":null}"#, payload));
        assert!(!passes(r#"{"/a~1b/list/1":"é","/absent":null}"#, payload));
        assert!(!passes(r#"{"/a~1b/list/0/deeper":true}"#, payload));
    }

    #[test]
    fn a_filter_that_could_never_match_is_refused() {
        for filter in [r#"{"currency":"EUR"}"#, r#"{"/a":[]}"#, r#"{"/a":{"gt":1}}"#, r#"{"/a~":1}"#] {
            assert!(serde_json::from_str::<Filter>(filter).unwrap().checked().is_err(), "{filter}");
        }
    }
}
