//! API keys and portal links. A link is a project key that expires. Only their hashes are stored.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use futures::{StreamExt, TryStreamExt, stream};
use hookspan_model::id::{self, Incarnation};
use hookspan_model::project::Project;
use hookspan_model::time::Time;
use hookspan_model::words::Scope;
use hookspan_model::{Error, Result, text};
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use super::projects::Projects;
use crate::ports::{ADMIN_KEY_SECRET, Durability, Expect, ItemKey, Order, Vault};
use crate::process::Process;
use crate::store::{Expires, Freshness, Leased, Record, Scan, Store, deletion, item_keys, merge, range};

/// A revoked key must stop within 5 s, and the deployment's key passes through two caches.
const LEASE: Duration = Duration::from_secs(2);

#[derive(Clone, Serialize, Deserialize)]
pub struct Fingerprint {
    pub id: String,
    hash: String,
}

impl Fingerprint {
    /// The id is part of the hash, so any key, the deployment's own too, can be found and revoked.
    pub fn of(token: &str) -> Self {
        let hash = Sha256::digest(token.trim());
        Self { id: format!("key_{}", id::encode(&hash[..10])), hash: BASE64_STANDARD.encode(hash) }
    }

    pub fn matches(&self, other: &Self) -> bool {
        self.hash.as_bytes().ct_eq(other.hash.as_bytes()).into()
    }
}

/// A secret for a caller to present, with a prefix that says what it is.
pub fn new_token(prefix: &str, process: &Process) -> String {
    format!("{prefix}{}", id::encode(&process.random_bytes::<25>()))
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    ApiKey,
    Link,
}

impl Kind {
    pub fn of(token: &str) -> Self {
        if token.trim().starts_with(Self::Link.prefix()) { Self::Link } else { Self::ApiKey }
    }

    fn prefix(self) -> &'static str {
        match self {
            Self::ApiKey => "hsk_",
            Self::Link => "hsp_",
        }
    }

    fn item_key(self, id: &str) -> ItemKey {
        match self {
            Self::ApiKey => item_keys::api_key(id),
            Self::Link => item_keys::portal_link(id),
        }
    }
}

/// What an API key or a link allows.
#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    pub fingerprint: Fingerprint,
    pub scope: Scope,
    pub project: Option<(String, Incarnation)>,
    pub description: Option<String>,
    pub created_at: Option<Time>,
    pub link: Option<Link>,
    /// Only the deployment's key stays once revoked, since it would work again without its record.
    revoked: bool,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    /// By the wall clock.
    pub expires_at: Time,
    /// The link works while its project has this same number.
    pub epoch: u32,
}

impl Grant {
    /// For the admin key that comes from the settings or the vault, and not from the API.
    fn of_deployment(fingerprint: Fingerprint) -> Self {
        let (scope, description) = (Scope::Admin, Some("deployment".to_owned()));
        Self { fingerprint, scope, project: None, description, created_at: None, link: None, revoked: false }
    }

    pub fn kind(&self) -> Kind {
        if self.link.is_some() { Kind::Link } else { Kind::ApiKey }
    }
}

impl Record for Grant {
    fn key(&self) -> ItemKey {
        self.kind().item_key(&self.fingerprint.id)
    }

    fn expires(&self) -> Expires {
        self.link.map_or(Expires::Never, |link| Expires::AtWallTime(link.expires_at))
    }
}

pub struct ApiKeys {
    store: Store,
    vault: Arc<dyn Vault>,
    process: Process,
    projects: Arc<Projects>,
    grants: Leased<Arc<Grant>>,
    configured: Option<Fingerprint>,
    in_vault: Leased<Option<Fingerprint>>,
}

impl ApiKeys {
    pub fn new(
        store: Store,
        vault: Arc<dyn Vault>,
        process: Process,
        projects: Arc<Projects>,
        configured: Option<&SecretString>,
    ) -> Self {
        let (grants, in_vault) = (Leased::new(&store, |_| LEASE), Leased::new(&store, |_| LEASE));
        let configured = configured.map(|key| Fingerprint::of(key.expose_secret()));
        Self { store, vault, process, projects, grants, configured, in_vault }
    }

    /// `None` if the key or link is unknown, revoked or expired, or if its project is deleted.
    pub async fn working(&self, presented: &Fingerprint, kind: Kind) -> Result<Option<Arc<Grant>>> {
        let found = self.grants.get(&presented.id, Freshness::Leased, |_| self.find(presented, kind)).await?;
        let found = found.filter(|grant| grant.fingerprint.matches(presented) && !grant.revoked);
        let Some((id, incarnation)) = found.as_ref().and_then(|grant| grant.project.as_ref()) else {
            return Ok(found);
        };
        let Some(project) = self.projects.incarnation(id, *incarnation).await? else { return Ok(None) };
        let is_open =
            |link: Link| link.epoch == project.portal_epoch && self.process.wall_time() < link.expires_at;
        Ok(found.filter(|grant| grant.link.is_none_or(is_open)))
    }

    /// Returns the new key or link's token, which is never seen again, and its grant.
    pub async fn issue(
        &self,
        scope: Scope,
        project: Option<&Project>,
        description: Option<String>,
        link: Option<Link>,
    ) -> Result<(String, Grant)> {
        let token = new_token(link.map_or(Kind::ApiKey, |_| Kind::Link).prefix(), &self.process);
        let (fingerprint, created_at) = (Fingerprint::of(&token), Some(self.process.now()));
        let project = project.map(|project| (project.id.clone(), project.incarnation));
        let grant = Grant { fingerprint, scope, project, description, created_at, link, revoked: false };
        self.store.put(grant.clone(), Expect::Anything).await?;
        Ok((token, grant))
    }

    /// The API keys that work, by id.
    pub async fn listed(&self, after: Option<String>) -> Result<Scan<Grant>> {
        let mut own = self.deployment_key().await?.filter(|own| Some(&own.id) > after.as_ref());
        if let Some(key) = own.as_ref().map(|own| item_keys::api_key(&own.id))
            && self.store.table.get(&key).await?.is_some()
        {
            own = None;
        }
        let own = stream::iter(own.map(Grant::of_deployment).map(Ok)).boxed();
        let stored = self.store.records::<Grant>(range(item_keys::API_KEYS).after(after.as_deref()));
        let stored = stored.try_filter(|grant| ready(!grant.revoked)).map_ok(|grant| grant.value).boxed();
        Ok(merge([own, stored], Order::Ascending, |grant| grant.fingerprint.id.clone()))
    }

    /// The key stops in every process within two leases.
    pub async fn revoke(&self, id: &str) -> Result<()> {
        let missing = || Error::not_found("key", id);
        let key = item_keys::api_key(Some(id).filter(|id| text::is_name(id)).ok_or_else(missing)?);
        let own = self.deployment_key().await?.filter(|own| own.id == id);
        match (self.store.get::<Grant>(&key).await?, own) {
            (Some(stored), _) if stored.revoked => return Err(missing()),
            (_, Some(own)) => drop(
                self.store
                    .put(Grant { revoked: true, ..Grant::of_deployment(own) }, Expect::Anything)
                    .await?,
            ),
            (Some(stored), None) => self.store.delete(&stored.value, Expect::Anything).await?,
            (None, None) => return Err(missing()),
        }
        self.grants.forget(id).await;
        Ok(())
    }

    /// Returns once no process accepts the links with these ids.
    pub async fn end_links(&self, ids: Vec<&str>) -> Result<()> {
        if ids.is_empty() {
            return Ok(());
        }
        let end = |id| async move {
            self.store
                .write(deletion(item_keys::portal_link(id), Expect::Anything), Durability::Synced)
                .await?;
            self.grants.forget(id).await;
            Ok(())
        };
        self.store.try_each(ids.into_iter().map(end)).await?;
        self.grants.outlast(async { LEASE }).await;
        Ok(())
    }

    async fn find(&self, presented: &Fingerprint, kind: Kind) -> Result<Option<Arc<Grant>>> {
        let grant = match (self.store.get::<Grant>(&kind.item_key(&presented.id)).await?, kind) {
            (Some(stored), _) => Some(stored.value),
            (None, Kind::Link) => None,
            (None, Kind::ApiKey) => {
                self.deployment_key().await?.filter(|own| own.matches(presented)).map(Grant::of_deployment)
            }
        };
        Ok(grant.map(Arc::new))
    }

    async fn deployment_key(&self) -> Result<Option<Fingerprint>> {
        if self.configured.is_some() {
            return Ok(self.configured.clone());
        }
        let load = |_| async {
            let key = self.vault.get(ADMIN_KEY_SECRET, None).await?;
            Ok(Some(key.map(|key| Fingerprint::of(key.expose_secret()))))
        };
        Ok(self.in_vault.get(ADMIN_KEY_SECRET, Freshness::Leased, load).await?.flatten())
    }
}
