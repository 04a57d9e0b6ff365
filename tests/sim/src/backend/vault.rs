//! Secrets Manager: new versions are read late, and released ones are pruned at once.

use std::collections::BTreeMap;

use hookspan_model::time::Time;
use secrecy::SecretString;

struct Version {
    id: String,
    value: SecretString,
    readable_at: Time,
}

#[derive(Default)]
pub struct Vault(BTreeMap<String, Vec<Version>>);

impl Vault {
    pub fn put(&mut self, name: &str, id: &str, value: SecretString, readable_at: Time) {
        let versions = self.0.entry(name.to_owned()).or_default();
        if versions.iter().all(|version| version.id != id) {
            versions.push(Version { id: id.to_owned(), value, readable_at });
        }
    }

    /// With the time from which it can be read.
    pub fn get(&self, name: &str, id: Option<&str>) -> Option<(SecretString, Time)> {
        let found = self.0.get(name)?.iter().rfind(|version| id.is_none_or(|id| id == version.id))?;
        Some((found.value.clone(), found.readable_at))
    }

    pub fn release(&mut self, name: &str, id: &str) {
        if let Some(versions) = self.0.get_mut(name) {
            versions.retain(|version| version.id != id);
        }
    }

    pub fn delete(&mut self, name: &str) {
        self.0.remove(name);
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }
}
