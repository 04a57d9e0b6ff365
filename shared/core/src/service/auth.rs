//! From a key to a caller, and from a caller to a right in one project.

use std::sync::Arc;

use hookspan_model::{Error, ErrorKind, Result};

use super::{Access, Caller, Right};
use crate::repos::api_keys::{ApiKeys, Fingerprint, Grant, Kind};
use crate::repos::projects::Projects;

#[derive(Clone)]
pub struct AuthService {
    pub(crate) keys: Arc<ApiKeys>,
    pub(crate) projects: Arc<Projects>,
}

impl AuthService {
    /// Takes an API key or a portal link's token.
    pub async fn authenticate(&self, key: &str) -> Result<Caller> {
        Ok(Caller::of(&*self.grant_of(key).await?))
    }

    pub(super) async fn grant_of(&self, key: &str) -> Result<Arc<Grant>> {
        let refusal =
            || Error::new(ErrorKind::Unauthorized, "the key is unknown, revoked or expired; use a valid one");
        self.keys.working(&Fingerprint::of(key), Kind::of(key)).await?.ok_or_else(refusal)
    }

    pub async fn enter<R: Right>(&self, caller: Caller, project_id: &str) -> Result<Access<R>> {
        let permit = caller.permit::<R>()?;
        let foreign = || {
            Error::new(ErrorKind::Forbidden, "this key belongs to another project; use that project's path")
        };
        // This comes before the look-up, so that the reply does not tell which projects exist.
        if permit.caller.project.as_deref().is_some_and(|own| own != project_id) {
            return Err(foreign());
        }
        let project = self.projects.existing(project_id).await?;
        if permit.caller.incarnation.is_some_and(|own| own != project.incarnation) {
            return Err(foreign());
        }
        Ok(Access { permit, project })
    }
}
