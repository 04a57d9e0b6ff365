//! Making, reading and changing projects.

use futures::TryStreamExt;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{OPERATOR_PROJECT, Project};
use crate::access::{Access, Administer, Oversee, Permit, Reads};
use crate::clock::Timebase;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::Incarnation;
use crate::json::present;
use crate::page::{Page, Paging, Seen};
use crate::ports::{Expect, Index, IndexEntry};
use crate::store::{keys, range};
use crate::{limits, text};

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    /// Made up if absent. Your own id for the customer is the better choice.
    #[schema(pattern = "^[A-Za-z0-9_.-]{1,128}$")]
    pub id: Option<String>,
    pub name: Option<String>,
    #[schema(maximum = 1000)]
    pub max_endpoints: Option<u32>,
}

/// A field that is absent is kept; null clears it.
#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectFields {
    #[serde(deserialize_with = "present")]
    pub name: Option<Option<String>>,
    #[serde(deserialize_with = "present")]
    #[schema(maximum = 1000)]
    pub max_endpoints: Option<Option<u32>>,
}

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Project)]
pub struct ProjectView {
    pub id: String,
    pub name: Option<String>,
    /// Null means the deployment's limit.
    pub max_endpoints: Option<u32>,
    pub created_at: Timestamp,
}

impl Project {
    fn view(&self, clock: &Timebase) -> ProjectView {
        let Self { id, name, max_endpoints, created_at, .. } = self.clone();
        ProjectView { id, name, max_endpoints, created_at: clock.show(created_at) }
    }

    fn apply(&mut self, fields: &ProjectFields) -> Result<()> {
        if let Some(name) = &fields.name {
            self.name = text::note("name", name.as_deref())?;
        }
        if let Some(most) = fields.max_endpoints {
            if most > Some(limits::ENDPOINTS) {
                return Err(Error::invalid("max_endpoints", format!("use at most {}", limits::ENDPOINTS)));
            }
            self.max_endpoints = most;
        }
        Ok(())
    }
}

impl Engine {
    pub async fn create_project(&self, permit: &Permit<Administer>, new: NewProject) -> Result<ProjectView> {
        let id = new.id.unwrap_or_else(|| format!("prj_{}", Incarnation(self.random())));
        let id = text::name("id", &id)?;
        let mut project = self.blank_project(id);
        project.apply(&ProjectFields { name: Some(new.name), max_endpoints: Some(new.max_endpoints) })?;
        let taken =
            |why| Error::new(Code::AlreadyExists, format!("id: the project {id} {why}; choose another id"));
        if id == OPERATOR_PROJECT {
            return Err(taken("is reserved for notices to the operator"));
        }
        let made = self.synced.put(project, Expect::Absent).await?.done().ok_or_else(|| taken("exists"))?;
        permit.audit("project.create", Some(id), id);
        Ok(made.view(&self.clock))
    }

    pub fn get_project(&self, access: &Access<impl Reads>) -> ProjectView {
        access.project.view(&self.clock)
    }

    pub async fn update_project(
        &self,
        access: &Access<Administer>,
        fields: ProjectFields,
    ) -> Result<ProjectView> {
        let changed = self.change_project(&access.project, |_, change| {
            change.project.apply(&fields)?;
            Ok(Some(change.project.view(&self.clock)))
        });
        let changed = changed.await?.unwrap_or_else(|| access.project.view(&self.clock));
        self.outlast_leases(&access.project).await;
        access.audit("project.update", access.project_id());
        Ok(changed)
    }

    pub async fn list_projects(&self, _: &Permit<Oversee>, paging: &Paging) -> Result<Page<ProjectView>> {
        let all = range(keys::ALL_PROJECTS).after(paging.after()?.as_deref());
        let read = |entry: IndexEntry| async move {
            let project = self.store.get::<Project>(&entry.key).await?;
            Ok(Seen {
                position: entry.sort,
                found: project.map(|project| project.view(&self.clock)),
                cost: 1,
            })
        };
        paging
            .fill(self.store.entries(Index::Project, all).map_ok(read).try_buffered(paging.read_ahead()))
            .await
    }
}
