//! Making, listing and revoking keys and portal links.

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Credential, Fingerprint, KEY_PREFIX, LINK_PREFIX, Link};
use crate::access::{Access, Administer, Permit, Scope};
use crate::clock::Timebase;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::page::{Page, Paging, Seen};
use crate::ports::{Expect, Order};
use crate::project::Snapshot;
use crate::store::{Scan, keys, merge, range};
use crate::time::SECOND;
use crate::{id, limits, text};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub scope: Scope,
    /// Required with the scope `project`, and refused with the others.
    pub project: Option<String>,
    pub description: Option<String>,
}

#[derive(Serialize, ToSchema)]
pub struct ApiKey {
    pub id: String,
    pub scope: Scope,
    pub project: Option<String>,
    pub description: Option<String>,
    /// Null for the deployment's own key.
    pub created_at: Option<Timestamp>,
    /// Shown once, when the key is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

impl ApiKey {
    fn of(credential: Credential, clock: &Timebase) -> Self {
        Self {
            id: credential.fingerprint.id,
            scope: credential.scope,
            project: credential.project.map(|(id, _)| id),
            description: credential.description,
            created_at: credential.created_at.map(|at| clock.show(at)),
            key: None,
        }
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPortalLink {
    #[schema(minimum = 1, maximum = 2_592_000, default = 86_400)]
    pub expires_in_seconds: Option<u32>,
}

#[derive(Serialize, ToSchema)]
pub struct PortalLink {
    pub url: String,
    pub expires_at: Timestamp,
}

impl Engine {
    pub async fn create_key(&self, permit: &Permit<Administer>, new: NewKey) -> Result<ApiKey> {
        let description = text::note("description", new.description.as_deref())?;
        let project = match (new.scope, &new.project) {
            (Scope::Project, Some(id)) => Some(self.existing_project(text::name("project", id)?).await?),
            (Scope::Project, None) => {
                return Err(Error::invalid("project", "name the project that the key is for"));
            }
            (_, Some(_)) => return Err(Error::invalid("project", "remove it, or use the scope project")),
            (_, None) => None,
        };
        let (key, credential) = self.issue(new.scope, project.as_deref(), description, None).await?;
        let made = ApiKey { key: Some(key), ..ApiKey::of(credential, &self.clock) };
        permit.audit("key.create", made.project.as_deref(), &made.id);
        Ok(made)
    }

    /// Makes an admin key if the deployment has none at all.
    pub async fn first_admin_key(&self) -> Result<Option<SecretString>> {
        let mut admins =
            self.credentials(None).await?.try_filter(|key| std::future::ready(key.scope == Scope::Admin));
        if admins.try_next().await?.is_some() {
            return Ok(None);
        }
        let (key, _) = self.issue(Scope::Admin, None, Some("first admin key".into()), None).await?;
        Ok(Some(key.into()))
    }

    pub async fn list_keys(&self, _: &Permit<Administer>, paging: &Paging) -> Result<Page<ApiKey>> {
        let credentials = self.credentials(paging.after()?).await?;
        let seen = |credential: Credential| Seen {
            position: credential.fingerprint.id.clone(),
            found: Some(ApiKey::of(credential, &self.clock)),
            cost: 1,
        };
        paging.fill(credentials.map_ok(seen)).await
    }

    pub async fn revoke_key(&self, permit: &Permit<Administer>, id: &str) -> Result<()> {
        let missing = || Error::not_found("key", id);
        let key = keys::api_key(Some(id).filter(|id| text::is_name(id)).ok_or_else(missing)?);
        let own = self.deployment_key().await?.filter(|own| own.id == id);
        match (self.store.get::<Credential>(&key).await?, own) {
            (Some(stored), _) if stored.revoked => return Err(missing()),
            (_, Some(own)) => {
                let revoked = Credential { revoked: true, ..Credential::deployment(own) };
                self.synced.put(revoked, Expect::Anything).await?;
            }
            (Some(_), None) => self.synced.delete(key, Expect::Anything).await?,
            (None, None) => return Err(missing()),
        }
        self.keys.credentials.forget(id).await;
        permit.audit("key.revoke", None, id);
        Ok(())
    }

    /// `origin` is where the request came to; the setting overrides it.
    pub async fn create_portal_link(
        &self,
        access: &Access<Administer>,
        new: NewPortalLink,
        origin: &str,
    ) -> Result<PortalLink> {
        let seconds = new.expires_in_seconds.unwrap_or(86_400);
        if !(1..=limits::PORTAL_LINK_SECONDS).contains(&seconds) {
            return Err(Error::invalid(
                "expires_in_seconds",
                format!("use 1 to {}", limits::PORTAL_LINK_SECONDS),
            ));
        }
        let link = Link { expires_at: self.now() + SECOND * seconds, epoch: access.project.portal_epoch };
        let (token, credential) = self.issue(Scope::Project, Some(&access.project), None, Some(link)).await?;
        access.audit("portal_link.create", &credential.fingerprint.id);
        let origin =
            self.settings.public_url.as_ref().map_or(origin, |url| url.as_str()).trim_end_matches('/');
        Ok(PortalLink {
            url: format!("{origin}/portal/enter?token={token}"),
            expires_at: self.clock.show(link.expires_at),
        })
    }

    pub async fn revoke_portal_links(&self, access: &Access<Administer>) -> Result<()> {
        self.change_project(&access.project, |_, change| {
            change.project.portal_epoch += 1;
            Ok(Some(()))
        })
        .await?;
        self.outlast_leases(&access.project).await;
        access.audit("portal_link.revoke_all", access.project_id());
        Ok(())
    }

    async fn issue(
        &self,
        scope: Scope,
        project: Option<&Snapshot>,
        description: Option<String>,
        link: Option<Link>,
    ) -> Result<(String, Credential)> {
        let prefix = if link.is_some() { LINK_PREFIX } else { KEY_PREFIX };
        let key = format!("{prefix}{}", id::encode(&self.random_bytes::<25>()));
        let credential = Credential {
            fingerprint: Fingerprint::of(&key),
            scope,
            project: project.map(|project| (project.id.clone(), project.incarnation)),
            description,
            created_at: Some(self.now()),
            link,
            revoked: false,
        };
        self.synced.put(credential.clone(), Expect::Anything).await?;
        Ok((key, credential))
    }

    /// The keys that work, by id.
    async fn credentials(&self, after: Option<String>) -> Result<Scan<Credential>> {
        let mut own = self.deployment_key().await?.filter(|own| Some(&own.id) > after.as_ref());
        if let Some(id) = own.as_ref().map(|own| keys::api_key(&own.id))
            && self.store.table.get(&id).await?.is_some()
        {
            own = None;
        }
        let own = futures::stream::iter(own.map(Credential::deployment).map(Ok)).boxed();
        let stored = self.store.records::<Credential>(range(keys::API_KEYS).after(after.as_deref()));
        let stored =
            stored.try_filter(|key| std::future::ready(!key.revoked)).map_ok(|key| key.value).boxed();
        Ok(merge([own, stored], Order::Ascending, |key| key.fingerprint.id.clone()))
    }
}
