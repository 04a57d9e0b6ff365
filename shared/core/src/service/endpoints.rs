//! Making, changing and deleting endpoints. Reading them is in `endpoint_views`.

use std::sync::Arc;

use hookspan_api::{EndpointFields, EndpointView, NewEndpoint};
use hookspan_model::endpoint::{Credentials, Endpoint};
use hookspan_model::health::Observation;
use hookspan_model::id::{Incarnation, default_endpoint_id};
use hookspan_model::project::{Project, Snapshot};
use hookspan_model::secrets::SigningSecrets;
use hookspan_model::{Error, ErrorKind, Mend, Result, Scheme, text};

use super::endpoint_fields::Vetted;
use super::secrets::secrets_view;
use super::{Access, Manage};
use crate::flow::HealthTracker;
use crate::ports::Sender;
use crate::process::Process;
use crate::repos::credentials::CredentialStore;
use crate::repos::drains::Drain;
use crate::repos::event_types::EventTypes;
use crate::repos::project_editor::Edit;
use crate::repos::projects::Projects;
use crate::repos::signing_secrets::{Discard, SigningSecretStore};
use crate::store::{Record, TRIES, Tries, item_keys};

pub struct EndpointService {
    pub(crate) process: Process,
    pub(crate) sender: Arc<dyn Sender>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) event_types: Arc<EventTypes>,
    pub(crate) signing: Arc<SigningSecretStore>,
    pub(crate) credentials: Arc<CredentialStore>,
    pub(crate) health: Arc<HealthTracker>,
    pub(crate) default_scheme: Scheme,
    pub(crate) max_endpoints: u32,
}

impl EndpointService {
    pub async fn create(&self, access: &Access<Manage>, mut new: NewEndpoint) -> Result<EndpointView> {
        let (project, incarnation) = (&access.project, Incarnation(self.process.random()));
        let id = new.id.take().unwrap_or_else(|| default_endpoint_id(incarnation));
        let (route, imported) =
            (project.route(text::name("id", &id)?.to_owned(), incarnation), new.secret.take());
        let vetted = self.vet(project, new.into()).await?;
        let url = vetted.url.clone().ok_or_else(|| Error::invalid("url", "this field is required"))?;
        let mut endpoint = Endpoint::new(route, url, self.default_scheme, self.process.now());
        endpoint.headers = vetted.headers.clone().unwrap_or_default();
        vetted.apply(&mut endpoint)?;
        let secrets =
            SigningSecrets::new(endpoint.scheme, imported.as_deref(), &self.process.random_bytes())?;
        // This is checked before the secret is stored too, so that a plain refusal costs nothing.
        self.check_room(project, endpoint.id())?;

        // The reply is made while the credentials are still plain, which the caller may see.
        let view = self.view(&endpoint, Some(&Credentials::of(&endpoint.url, &endpoint.headers)));
        self.credentials.seal(&endpoint, None, None).await?.give_to(&mut endpoint);
        endpoint.secret = self.signing.add_version(&endpoint, &secrets).await?;
        let made = self.projects.edit(project).project(|current, transaction| {
            // If an earlier try was made after all, a refusal here would delete a secret that is in use.
            if current.endpoint_at(&endpoint.route).is_none() {
                self.check_room(current, endpoint.id())?;
                transaction.put(&endpoint);
            }
            Ok(())
        });
        if let Err(error) = made.await {
            if !error.is_ours() {
                self.signing.retire(&endpoint.route, &endpoint.secret, None).await;
            }
            return Err(error);
        }
        access.audit("endpoint.create", endpoint.id());
        Ok(EndpointView {
            secret: Some(secrets_view(&secrets, endpoint.scheme, &self.process)?.secret),
            ..view
        })
    }

    pub async fn update(
        &self,
        access: &Access<Manage>,
        id: &str,
        fields: EndpointFields,
    ) -> Result<EndpointView> {
        let known = access.project.existing_endpoint(id)?;
        let vetted = self.vet(&access.project, fields).await?;
        if let Some(scheme) = vetted.fields.scheme.filter(|scheme| *scheme != known.scheme) {
            self.signing.read(known).await?.check_scheme_change(
                known.scheme,
                scheme,
                self.process.wall_time(),
            )?;
        }
        let (mut latest, mut tries) = (known.clone(), Tries::new(&self.process, TRIES));
        loop {
            if let Some(saved) = self.try_update(&access.project, known, &latest, &vetted).await? {
                access.audit("endpoint.update", id);
                return self.view_for(&access.permit.caller, &saved).await;
            }
            tries.lost_and_pause(&known.key()).await?;
            latest = self.projects.latest_endpoint(&known.route).await?;
        }
    }

    pub async fn delete(&self, access: &Access<Manage>, id: &str) -> Result<()> {
        let route = &access.project.existing_endpoint(id)?.route;
        let delete = self.projects.edit(&access.project).project(|current, transaction| {
            let (endpoint, now) = (
                current.endpoint_at(route).ok_or_else(|| Error::not_found("endpoint", id))?,
                self.process.now(),
            );
            transaction.delete(endpoint.key());
            transaction.delete(item_keys::flow_state(route));
            transaction.start(&Drain::new(route, now));
            if let Some(discard) = Discard::of(route, &endpoint.secret, now) {
                transaction.put(&discard);
            }
            Ok(endpoint.secret.clone())
        });
        self.signing.retire(route, &delete.await?, None).await;
        access.audit("endpoint.delete", id);
        Ok(())
    }

    /// The receiver is back: tries one delivery now, and on success sends all that is waiting.
    pub async fn resume(&self, access: &Access<Manage>, id: &str) -> Result<EndpointView> {
        let known = access.project.existing_endpoint(id)?;
        known.check_enabled()?;
        self.health.observe(&access.project, known, Observation::ResumeAsked).await?;
        access.audit("endpoint.resume", id);
        self.view_for(&access.permit.caller, known).await
    }

    /// `known` is the endpoint whose secret was checked against the scheme. Returns the endpoint as it was
    /// saved, which it is not if it is deleted, or if its credentials are no longer those of `latest`.
    async fn try_update(
        &self,
        project: &Project,
        known: &Endpoint,
        latest: &Endpoint,
        vetted: &Vetted,
    ) -> Result<Option<Endpoint>> {
        let sealed = match (vetted.url.as_ref(), vetted.headers.as_ref()) {
            (None, None) => None,
            (url, headers) => Some(self.credentials.seal(latest, url, headers).await?),
        };
        let update = self.projects.edit(project).endpoint(&known.route, |endpoint, transaction| {
            let before = endpoint.clone();
            if let Some(Edit::Discard) = sealed.as_ref().map(|sealed| sealed.give_to(endpoint)) {
                return Ok(Edit::Discard);
            }
            vetted.apply(endpoint)?;
            if endpoint.scheme != before.scheme && before.secret != known.secret {
                return Err(Error::new(ErrorKind::Conflict, "the secret was rotated just now; try again")
                    .at("scheme"));
            }
            self.health.reconfigured(&before, endpoint, transaction);
            Ok(Edit::Save)
        });
        update.await
    }

    fn check_room(&self, project: &Snapshot, id: &str) -> Result<()> {
        if project.endpoint(id).is_some() {
            return Err(Error::new(
                ErrorKind::AlreadyExists,
                format!("the endpoint {id} exists; choose another id"),
            )
            .at("id"));
        }
        let most = project.max_endpoints.unwrap_or(self.max_endpoints);
        if project.endpoints.len() >= most as usize {
            let cause = format!("the project may hold {most} endpoints");
            return Err(Error::new(ErrorKind::EndpointLimit, cause).with(Mend::RaiseEndpointLimit));
        }
        Ok(())
    }
}
