//! Who may do what. A use case's permission is the type of its argument, so it cannot go unchecked.

use std::marker::PhantomData;
use std::sync::Arc;

use hookspan_api::CallerView;
use hookspan_model::id::Incarnation;
use hookspan_model::project::Snapshot;
use hookspan_model::words::Scope;
use hookspan_model::{Error, ErrorKind, Result};

use crate::repos::api_keys::Grant;

/// Whoever presented a valid key.
#[derive(Clone, Debug)]
pub struct Caller {
    pub key_id: String,
    pub scope: Scope,
    /// The one project that a `project` key reaches.
    pub project: Option<String>,
    pub(super) incarnation: Option<Incarnation>,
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
    pub(super) project: Arc<Snapshot>,
}

impl Caller {
    pub(super) fn of(grant: &Grant) -> Self {
        let (project, incarnation) = grant.project.clone().unzip();
        Self { key_id: grant.fingerprint.id.clone(), scope: grant.scope, project, incarnation }
    }

    pub fn view(self) -> CallerView {
        CallerView { key_id: self.key_id, scope: self.scope, project: self.project }
    }

    pub fn may<R: Right>(&self) -> bool {
        R::SCOPES.contains(&self.scope)
    }

    pub fn permit<R: Right>(self) -> Result<Permit<R>> {
        if !self.may::<R>() {
            let scopes: Vec<_> = R::SCOPES.iter().map(|scope| scope.name()).collect();
            let cause =
                format!("this key's scope is {}; use one of: {}", self.scope.name(), scopes.join(", "));
            return Err(Error::new(ErrorKind::Forbidden, cause));
        }
        Ok(Permit { caller: self, right: PhantomData })
    }
}

impl<R> Permit<R> {
    /// Writes the log line that every secret read and configuration change gets.
    pub(super) fn audit(&self, action: &str, project: Option<&str>, subject: &str) {
        tracing::info!(target: "audit", action, key_id = self.caller.key_id, project, subject, "audit");
    }
}

impl<R> Access<R> {
    pub fn project_id(&self) -> &str {
        &self.project.id
    }

    pub(super) fn audit(&self, action: &str, subject: &str) {
        self.permit.audit(action, Some(self.project_id()), subject);
    }
}
