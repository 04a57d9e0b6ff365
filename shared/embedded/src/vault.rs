//! The vault: one small file that is replaced whole.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use hookspan_core::ports::{PortError, PortResult, Vault};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize, Serializer};

use crate::data::{DataError, replace_file};

const FORMAT: u32 = 2;

/// The name under which the engine keeps its key ring.
const RING_SECRET: &str = "key-ring";

#[derive(Clone, Serialize, Deserialize)]
struct Contents {
    format: u32,
    /// The id that this file shares with its database. It is absent in format 1, and until the first start
    /// has made the database.
    #[serde(skip_serializing_if = "Option::is_none")]
    installation: Option<String>,
    /// Each secret's versions, oldest first.
    secrets: BTreeMap<String, Vec<Version>>,
}

impl Contents {
    fn save(&self, path: &Path) -> std::io::Result<()> {
        replace_file(path, &serde_json::to_vec_pretty(self)?)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Version {
    version: String,
    #[serde(serialize_with = "exposed")]
    value: SecretString,
}

fn exposed<S: Serializer>(value: &SecretString, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(value.expose_secret())
}

pub struct KeyFile {
    path: PathBuf,
    contents: Arc<Mutex<Contents>>,
}

impl KeyFile {
    pub(crate) fn create(path: PathBuf) -> Result<Self, DataError> {
        Contents { format: FORMAT, installation: None, secrets: BTreeMap::new() }
            .save(&path)
            .map_err(DataError::file(&path))?;
        Self::open(path)
    }

    pub(crate) fn open(path: PathBuf) -> Result<Self, DataError> {
        let text = std::fs::read_to_string(&path).map_err(DataError::file(&path))?;
        // The parser's own words might quote a key.
        let Ok(contents) = serde_json::from_str::<Contents>(text.trim_start_matches('\u{feff}')) else {
            return Err(DataError::KeyFileDamaged(path));
        };
        if !(1..=FORMAT).contains(&contents.format) {
            return Err(DataError::Format { path, found: contents.format, known: FORMAT });
        }
        Ok(Self { path, contents: Arc::new(Mutex::new(contents)) })
    }

    pub(crate) fn installation(&self) -> Option<String> {
        self.contents.lock().installation.clone()
    }

    /// Also brings the file to this release's format.
    pub(crate) fn set_installation(&self, id: &str) -> Result<(), DataError> {
        let mut contents = self.contents.lock();
        let changed = Contents { format: FORMAT, installation: Some(id.into()), ..contents.clone() };
        changed.save(&self.path).map(|()| *contents = changed).map_err(DataError::file(&self.path))
    }

    /// Every version that the key ring has had. Old versions leave the file, but each added a key
    /// under its own name, and those stay.
    pub(crate) fn ring_versions(&self) -> BTreeSet<String> {
        #[derive(Deserialize)]
        struct Ring {
            keys: BTreeMap<String, IgnoredAny>,
        }
        let contents = self.contents.lock();
        let kept = contents.secrets.get(RING_SECRET).into_iter().flatten();
        let rings = kept.filter_map(|kept| serde_json::from_str::<Ring>(kept.value.expose_secret()).ok());
        rings.flat_map(|ring| ring.keys.into_keys()).collect()
    }

    /// The change shows only once it is on disk: nothing may be sealed under a key that a crash could take.
    async fn change(
        &self,
        name: &str,
        change: impl FnOnce(&mut Vec<Version>) + Send + 'static,
    ) -> PortResult<()> {
        let (path, contents, name) = (self.path.clone(), self.contents.clone(), name.to_owned());
        let saved = tokio::task::spawn_blocking(move || {
            let mut contents = contents.lock();
            let mut changed = contents.clone();
            change(changed.secrets.entry(name).or_default());
            changed.secrets.retain(|_, versions| !versions.is_empty());
            changed.save(&path).map(|()| *contents = changed)
        });
        let saved = saved.await.unwrap_or_else(|error| Err(error.into()));
        saved.map_err(|error| PortError::Unavailable(format!("cannot write the key file: {error}")))
    }
}

#[async_trait]
impl Vault for KeyFile {
    async fn put(&self, name: &str, version: &str, value: &SecretString) -> PortResult<()> {
        let new = Version { version: version.into(), value: value.clone() };
        self.change(name, |versions| {
            if versions.iter().all(|old| old.version != new.version) {
                versions.push(new);
            }
        })
        .await
    }

    async fn get(&self, name: &str, version: Option<&str>) -> PortResult<Option<SecretString>> {
        let contents = self.contents.lock();
        let mut versions = contents.secrets.get(name).into_iter().flatten();
        let found = versions.rfind(|kept| version.is_none_or(|version| kept.version == version));
        Ok(found.map(|found| found.value.clone()))
    }

    /// The newest version stays, as it does in Secrets Manager.
    async fn release(&self, name: &str, version: &str) -> PortResult<()> {
        let version = version.to_owned();
        self.change(name, move |versions| {
            let newest = versions.pop();
            versions.retain(|kept| kept.version != version);
            versions.extend(newest);
        })
        .await
    }

    async fn delete(&self, name: &str) -> PortResult<()> {
        self.change(name, Vec::clear).await
    }
}
