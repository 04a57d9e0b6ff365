//! Making, reading, changing and deleting projects.

use std::sync::Arc;

use futures::TryStreamExt;
use hookspan_api::{NewProject, Page, Paging, ProjectFields, ProjectView};
use hookspan_model::id::Incarnation;
use hookspan_model::project::Project;
use hookspan_model::{Error, ErrorKind, Result, limits, text};

use super::paging::{Pager, Step};
use super::{Access, Administer, Oversee, Permit, Reads};
use crate::jobs::erasure::Erasure;
use crate::ports::IndexEntry;
use crate::process::Process;
use crate::repos::projects::Projects;
use crate::timing::Timing;

pub struct ProjectService {
    pub(crate) process: Process,
    pub(crate) projects: Arc<Projects>,
    pub(crate) timing: Timing,
}

fn with_fields(mut project: Project, fields: &ProjectFields) -> Result<Project> {
    if let Some(name) = &fields.name {
        project.name = text::note("name", name.as_deref())?;
    }
    if let Some(most) = fields.max_endpoints {
        if most > Some(limits::ENDPOINTS) {
            return Err(Error::invalid("max_endpoints", format!("use at most {}", limits::ENDPOINTS)));
        }
        project.max_endpoints = most;
    }
    Ok(project)
}

impl ProjectService {
    pub async fn create(&self, permit: &Permit<Administer>, new: NewProject) -> Result<ProjectView> {
        let id = new.id.unwrap_or_else(|| format!("prj_{}", Incarnation(self.process.random())));
        let id = text::name("id", &id)?;
        let blank = Project::new(id, Incarnation(self.process.random()), self.process.now());
        let project = with_fields(
            blank,
            &ProjectFields { name: Some(new.name), max_endpoints: Some(new.max_endpoints) },
        )?;
        let taken = |why| {
            Error::new(ErrorKind::AlreadyExists, format!("the project {id} {why}; choose another id"))
                .at("id")
        };
        if project.is_operator() {
            return Err(taken("is reserved for notices to the operator"));
        }
        let made = self.projects.create(project).await?.done().ok_or_else(|| taken("exists"))?;
        permit.audit("project.create", Some(id), id);
        Ok(self.view(&made))
    }

    pub fn get(&self, access: &Access<impl Reads>) -> ProjectView {
        self.view(&access.project)
    }

    pub async fn update(&self, access: &Access<Administer>, fields: ProjectFields) -> Result<ProjectView> {
        let update = self.projects.edit(&access.project).project(|current, transaction| {
            let project = with_fields(current.project.clone(), &fields)?;
            let view = self.view(&project);
            transaction.replace_project(project);
            Ok(view)
        });
        update.await.inspect(|_| access.audit("project.update", access.project_id()))
    }

    pub async fn delete(&self, access: &Access<Administer>) -> Result<()> {
        if access.project.is_operator() {
            return Err(Error::new(
                ErrorKind::Conflict,
                "the reserved project stays; delete its endpoints instead",
            ));
        }
        let delete = self.projects.edit(&access.project).project(|current, transaction| {
            transaction.delete_project();
            transaction.start(&Erasure::of(current, self.process.now(), &self.timing));
            Ok(())
        });
        delete.await.inspect(|()| access.audit("project.delete", access.project_id()))
    }

    pub async fn list(&self, _: &Permit<Oversee>, paging: &Paging) -> Result<Page<ProjectView>> {
        let pager = Pager::new(paging)?;
        let read = |entry: IndexEntry| async move {
            let found = self.projects.record(&entry.sort).await?.map(|project| self.view(&project));
            Ok(Step { position: entry.sort, found, cost: 1 })
        };
        pager
            .fill(self.projects.listed(pager.after.as_deref()).map_ok(read).try_buffered(pager.read_ahead()))
            .await
    }

    fn view(&self, project: &Project) -> ProjectView {
        let Project { id, name, max_endpoints, created_at, .. } = project.clone();
        ProjectView { id, name, max_endpoints, created_at: self.process.show(created_at) }
    }
}
