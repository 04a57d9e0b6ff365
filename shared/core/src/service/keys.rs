//! Making, listing and revoking API keys and portal links.

use std::future::ready;
use std::sync::Arc;

use futures::TryStreamExt;
use hookspan_api::{ApiKey, NewKey, NewPortalLink, Page, Paging, PortalLink};
use hookspan_model::project::Project;
use hookspan_model::time::SECOND;
use hookspan_model::words::Scope;
use hookspan_model::{Error, Result, limits, text};
use secrecy::SecretString;
use url::Url;

use super::paging::{Pager, Step};
use super::{Access, Administer, Permit};
use crate::process::Process;
use crate::repos::api_keys::{ApiKeys, Grant, Link};
use crate::repos::projects::Projects;

pub struct KeyService {
    pub(crate) process: Process,
    pub(crate) keys: Arc<ApiKeys>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) public_url: Option<Url>,
}

impl KeyService {
    pub async fn create(&self, permit: &Permit<Administer>, new: NewKey) -> Result<ApiKey> {
        let description = text::note("description", new.description.as_deref())?;
        let project = match (new.scope, &new.project) {
            (Scope::Project, Some(id)) => Some(self.projects.existing(text::name("project", id)?).await?),
            (Scope::Project, None) => {
                return Err(Error::invalid("project", "name the project that the key is for"));
            }
            (_, Some(_)) => return Err(Error::invalid("project", "remove it, or use the scope project")),
            (_, None) => None,
        };
        let project = project.as_ref().map(|snapshot| &snapshot.project);
        let (key, grant) = self.keys.issue(new.scope, project, description, None).await?;
        let made = ApiKey { key: Some(key), ..self.view(grant) };
        permit.audit("key.create", made.project.as_deref(), &made.id);
        Ok(made)
    }

    /// Makes an admin key if the deployment has none at all.
    pub async fn create_first_admin(&self) -> Result<Option<SecretString>> {
        let mut admins = self.keys.listed(None).await?.try_filter(|key| ready(key.scope == Scope::Admin));
        if admins.try_next().await?.is_some() {
            return Ok(None);
        }
        let (key, _) = self.keys.issue(Scope::Admin, None, Some("first admin key".into()), None).await?;
        Ok(Some(key.into()))
    }

    pub async fn list(&self, _: &Permit<Administer>, paging: &Paging) -> Result<Page<ApiKey>> {
        let pager = Pager::new(paging)?;
        let step = |grant: Grant| Step {
            position: grant.fingerprint.id.clone(),
            found: Some(self.view(grant)),
            cost: 1,
        };
        pager.fill(self.keys.listed(pager.after.clone()).await?.map_ok(step)).await
    }

    pub async fn revoke(&self, permit: &Permit<Administer>, id: &str) -> Result<()> {
        self.keys.revoke(id).await?;
        permit.audit("key.revoke", None, id);
        Ok(())
    }

    /// `origin` is where the request came to. The setting overrides it.
    pub async fn create_link(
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
        let link = Link {
            expires_at: self.process.wall_time() + SECOND * seconds,
            epoch: access.project.portal_epoch,
        };
        let (token, grant) = self.keys.issue(Scope::Project, Some(&access.project), None, Some(link)).await?;
        access.audit("portal_link.create", &grant.fingerprint.id);
        let origin = self.public_url.as_ref().map_or(origin, Url::as_str).trim_end_matches('/');
        Ok(PortalLink {
            url: format!("{origin}/portal/enter?token={token}"),
            expires_at: link.expires_at.into(),
        })
    }

    pub async fn revoke_links(&self, access: &Access<Administer>) -> Result<()> {
        let revoke = self.projects.edit(&access.project).project(|current, transaction| {
            transaction.replace_project(Project {
                portal_epoch: current.portal_epoch + 1,
                ..current.project.clone()
            });
            Ok(())
        });
        revoke.await?;
        access.audit("portal_link.revoke_all", access.project_id());
        Ok(())
    }

    fn view(&self, grant: Grant) -> ApiKey {
        ApiKey {
            id: grant.fingerprint.id,
            scope: grant.scope,
            project: grant.project.map(|(id, _)| id),
            description: grant.description,
            created_at: grant.created_at.map(|at| self.process.show(at)),
            key: None,
        }
    }
}
