//! Who may do what. A use case's permission is the type of its argument, so it cannot go unchecked.

use std::marker::PhantomData;
use std::sync::Arc;

use serde::Serialize;
use utoipa::ToSchema;

use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::json::words;
use crate::project::Snapshot;

words! {
    pub enum Scope {
        Admin = "admin",
        Publish = "publish",
        Read = "read",
        Project = "project",
    }
}

/// Whoever presented a valid key.
#[derive(Clone, Debug, Serialize, ToSchema)]
pub struct Caller {
    pub key_id: String,
    pub scope: Scope,
    /// The one project that a `project` key reaches.
    #[schema(required)]
    pub project: Option<String>,
    #[serde(skip)]
    pub(crate) incarnation: Option<crate::id::Incarnation>,
}

pub trait Right: Send + Sync + 'static {
    const SCOPES: &[Scope];
}

/// A right that includes reading.
pub trait Reads: Right {}

macro_rules! rights {
    ($($(#[$doc:meta])* $right:ident: $($scope:ident),+;)*) => {$(
        $(#[$doc])*
        pub struct $right;

        impl Right for $right {
            const SCOPES: &[Scope] = &[$(Scope::$scope),+];
        }
    )*};
}

rights! {
    /// The catalogue, projects and their limits, keys, erasure.
    Administer: Admin;
    /// Reading across projects.
    Oversee: Admin, Read;
    Publish: Admin, Publish;
    /// A project's endpoints, their secrets, and replays.
    Manage: Admin, Project;
    /// A project's endpoints and logs.
    Read: Admin, Read, Project;
    /// The catalogue, and the key's own scope.
    AnyKey: Admin, Publish, Read, Project;
}

impl Reads for Administer {}
impl Reads for Manage {}
impl Reads for Read {}

/// Proof that a caller has a right.
pub struct Permit<R> {
    pub caller: Caller,
    right: PhantomData<R>,
}

/// Proof that a caller has a right in one project.
pub struct Access<R> {
    pub permit: Permit<R>,
    pub(crate) project: Arc<Snapshot>,
}

impl Caller {
    pub fn may<R: Right>(&self) -> bool {
        R::SCOPES.contains(&self.scope)
    }

    pub fn permit<R: Right>(self) -> Result<Permit<R>> {
        if !self.may::<R>() {
            let scopes: Vec<_> = R::SCOPES.iter().map(|scope| scope.name()).collect();
            let detail =
                format!("this key's scope is {}; use one of: {}", self.scope.name(), scopes.join(", "));
            return Err(Error::new(Code::Forbidden, detail));
        }
        Ok(Permit { caller: self, right: PhantomData })
    }
}

impl<R> Permit<R> {
    /// Leaves the line that every secret read and configuration change gets.
    pub(crate) fn audit(&self, action: &str, project: Option<&str>, subject: &str) {
        tracing::info!(target: "audit", action, key_id = self.caller.key_id, project, subject, "audit");
    }
}

impl<R> Access<R> {
    pub fn project_id(&self) -> &str {
        &self.project.id
    }

    pub(crate) fn audit(&self, action: &str, subject: &str) {
        self.permit.audit(action, Some(self.project_id()), subject);
    }
}

impl Engine {
    pub async fn enter<R: Right>(&self, caller: Caller, project_id: &str) -> Result<Access<R>> {
        let permit = caller.permit::<R>()?;
        let foreign =
            || Error::new(Code::Forbidden, "this key belongs to another project; use that project's path");
        // Checked before the look-up, so that the reply does not tell which projects exist.
        if permit.caller.project.as_deref().is_some_and(|own| own != project_id) {
            return Err(foreign());
        }
        let project = self.existing_project(project_id).await?;
        if permit.caller.incarnation.is_some_and(|own| own != project.incarnation) {
            return Err(foreign());
        }
        Ok(Access { permit, project })
    }
}
