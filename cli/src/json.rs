//! JSON objects that are shown to the user. Values stay as their bytes, so a payload is never written again.

use anyhow::Context;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

/// An object in a reply. Commands read this in place of the API's types, so that `--json` can print what the
/// server sent, and fields that this version does not know are still shown.
#[derive(Debug)]
pub struct Record {
    json: Box<RawValue>,
    fields: IndexMap<String, Box<RawValue>>,
}

impl Record {
    /// As the API sent it.
    pub fn json(&self) -> &str {
        self.json.get()
    }

    /// The whole reply as one of the API's types.
    pub fn parse<T: DeserializeOwned>(&self) -> anyhow::Result<T> {
        serde_json::from_str(self.json())
            .ok()
            .context("cannot read the reply; is the server of another version?")
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.fields.keys().map(String::as_str)
    }

    /// A field's JSON; `null` if it is absent.
    pub fn raw(&self, name: &str) -> &RawValue {
        self.fields.get(name).map_or(RawValue::NULL, |value| value)
    }

    /// Whether the field holds anything.
    pub fn has(&self, name: &str) -> bool {
        !matches!(self.raw(name).get(), "null" | "[]" | "{}" | "\"\"")
    }

    pub fn get<T: DeserializeOwned>(&self, name: &str) -> anyhow::Result<T> {
        // The parser's message is left out because it quotes the value, which may be a secret.
        serde_json::from_str(self.raw(name).get()).ok().with_context(|| {
            format!("the reply's `{name}` is missing or of another kind; is the server of another version?")
        })
    }

    /// A string's text, nothing for null, and the JSON of anything else.
    pub fn text(&self, name: &str) -> String {
        let json = self.raw(name).get();
        serde_json::from_str::<Option<String>>(json)
            .map_or_else(|_| json.to_owned(), Option::unwrap_or_default)
    }
}

impl<'de> Deserialize<'de> for Record {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let fields = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        Ok(Self { json, fields })
    }
}

/// An object that a command puts together, as for `--json`.
#[derive(Default, Serialize)]
#[serde(transparent)]
pub struct Fields(IndexMap<String, Box<RawValue>>);

impl Fields {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn set(mut self, name: &str, value: impl Serialize) -> Self {
        let value = serde_json::value::to_raw_value(&value).expect("fields hold only maps with text keys");
        self.0.insert(name.to_owned(), value);
        self
    }

    pub fn json(&self) -> String {
        hookspan_model::json::to_string(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_payload_keeps_its_bytes_however_odd() {
        let payload =
            format!("{{ \"z\":1.10,\n\"a\":1e999,\"deep\":{}{} }}", "[".repeat(200), "]".repeat(200));
        let json = format!("{{\"id\":\"evt_1\",\"payload\":{payload}}}");
        let record: Record = serde_json::from_str(&json).unwrap();
        assert_eq!(record.raw("payload").get(), payload);
        assert_eq!(
            Fields::new().set("id", record.text("id")).set("payload", record.raw("payload")).json(),
            json
        );
    }
}
