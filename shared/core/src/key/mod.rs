//! API keys, portal links and portal sessions. Only their hashes are stored.

mod manage;
mod session;

use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

pub use manage::{ApiKey, NewKey, NewPortalLink, PortalLink};

use crate::access::{Caller, Scope};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::{self, Incarnation};
use crate::ports::{ADMIN_KEY_SECRET, Key, Ports};
use crate::settings::Settings;
use crate::store::{Leased, Record, keys};
use crate::time::Time;

/// A revoked key must stop within 5 s.
const KEY_LEASE: Duration = Duration::from_secs(4);
/// Half of that for each cache, because the deployment's key passes through two.
const CACHE_LEASE: Duration = Duration::from_millis(KEY_LEASE.as_millis() as u64 / 2);

const KEY_PREFIX: &str = "hsk_";
const LINK_PREFIX: &str = "hsp_";

#[derive(Clone, Serialize, Deserialize)]
struct Fingerprint {
    id: String,
    hash: String,
}

impl Fingerprint {
    /// The id is part of the hash, so any key, the deployment's own too, can be found and revoked.
    fn of(key: &str) -> Self {
        let hash = Sha256::digest(key.trim());
        Self { id: format!("key_{}", id::encode(&hash[..10])), hash: BASE64_STANDARD.encode(hash) }
    }

    fn matches(&self, other: &Self) -> bool {
        self.hash.as_bytes().ct_eq(other.hash.as_bytes()).into()
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Credential {
    fingerprint: Fingerprint,
    scope: Scope,
    project: Option<(String, Incarnation)>,
    description: Option<String>,
    created_at: Option<Time>,
    link: Option<Link>,
    /// Only the deployment's key stays once revoked, since it would work again without its record.
    revoked: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Link {
    expires_at: Time,
    /// The link works while its project has this same number.
    epoch: u32,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    ApiKey,
    Link,
}

impl Kind {
    fn item_key(self, id: &str) -> Key {
        match self {
            Self::ApiKey => keys::api_key(id),
            Self::Link => keys::portal_link(id),
        }
    }
}

impl Credential {
    fn kind(&self) -> Kind {
        if self.link.is_some() { Kind::Link } else { Kind::ApiKey }
    }

    fn deployment(fingerprint: Fingerprint) -> Self {
        let description = Some("deployment".to_owned());
        Self {
            fingerprint,
            scope: Scope::Admin,
            project: None,
            description,
            created_at: None,
            link: None,
            revoked: false,
        }
    }

    fn caller(&self) -> Caller {
        let (project, incarnation) = self.project.clone().unzip();
        Caller { key_id: self.fingerprint.id.clone(), scope: self.scope, project, incarnation }
    }

    pub fn belongs_to(&self, project: Incarnation) -> bool {
        self.project.as_ref().is_some_and(|(_, own)| *own == project)
    }
}

impl Record for Credential {
    fn key(&self) -> Key {
        self.kind().item_key(&self.fingerprint.id)
    }

    fn expires(&self) -> Option<Time> {
        self.link.map(|link| link.expires_at)
    }
}

pub(crate) struct Known {
    credentials: Leased<Arc<Credential>>,
    configured: Option<Fingerprint>,
    in_vault: Leased<Option<Fingerprint>>,
}

impl Known {
    pub fn new(ports: &Ports, settings: &Settings) -> Self {
        Self {
            credentials: Leased::new(ports, CACHE_LEASE),
            configured: settings.api_key.as_ref().map(|key| Fingerprint::of(key.expose_secret())),
            in_vault: Leased::new(ports, CACHE_LEASE),
        }
    }
}

impl Engine {
    pub async fn authenticate(&self, key: &str) -> Result<Caller> {
        Ok(self.credential_of(key).await?.caller())
    }

    async fn credential_of(&self, key: &str) -> Result<Arc<Credential>> {
        let kind = if key.trim().starts_with(LINK_PREFIX) { Kind::Link } else { Kind::ApiKey };
        self.working_credential(&Fingerprint::of(key), kind).await?.ok_or_else(|| {
            Error::new(Code::Unauthorized, "the key is unknown, revoked or expired; use a valid one")
        })
    }

    /// `None` if the key or link is unknown, revoked or expired, or if its project is deleted.
    async fn working_credential(
        &self,
        presented: &Fingerprint,
        kind: Kind,
    ) -> Result<Option<Arc<Credential>>> {
        let found =
            self.keys.credentials.get(&presented.id, |_| self.find_credential(presented, kind)).await?;
        let credential = found.filter(|found| found.fingerprint.matches(presented) && !found.revoked);
        let Some(credential) = credential else { return Ok(None) };
        if let Some((id, incarnation)) = &credential.project {
            let Some(project) = self.project_as(id, *incarnation).await? else { return Ok(None) };
            if credential
                .link
                .is_some_and(|link| link.epoch != project.portal_epoch || link.expires_at <= self.now())
            {
                return Ok(None);
            }
        }
        Ok(Some(credential))
    }

    async fn find_credential(&self, presented: &Fingerprint, kind: Kind) -> Result<Option<Arc<Credential>>> {
        let credential = match (self.store.get::<Credential>(&kind.item_key(&presented.id)).await?, kind) {
            (Some(stored), _) => Some(stored.value),
            (None, Kind::Link) => None,
            (None, Kind::ApiKey) => {
                self.deployment_key().await?.filter(|own| own.matches(presented)).map(Credential::deployment)
            }
        };
        Ok(credential.map(Into::into))
    }

    /// The admin key that comes from the settings or the vault, and not from the API.
    async fn deployment_key(&self) -> Result<Option<Fingerprint>> {
        if self.keys.configured.is_some() {
            return Ok(self.keys.configured.clone());
        }
        let load = |_| async {
            let key = self.ports.vault.get(ADMIN_KEY_SECRET, None).await?;
            Ok(Some(key.map(|key| Fingerprint::of(key.expose_secret()))))
        };
        Ok(self.keys.in_vault.get(ADMIN_KEY_SECRET, load).await?.flatten())
    }
}
