//! Making, changing and deleting endpoints.

use super::fields::Vetted;
use super::{
    BodyForm, Condition, Credentials, Endpoint, EndpointFields, EndpointState, EndpointView, NewEndpoint,
    OnClientError,
};
use crate::access::{Access, Manage};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::id::Incarnation;
use crate::message::Route;
use crate::notice::{EndpointNews, Notice};
use crate::project::{ProjectChange, Snapshot};
use crate::secret::{SigningSecrets, StoredSecrets};
use crate::store::{TRIES, contended, keys};
use crate::text;
use crate::time::Time;

/// The id of an endpoint whose creator chose none.
pub(crate) fn default_id(incarnation: Incarnation) -> String {
    format!("ep_{incarnation}")
}

impl Engine {
    pub async fn create_endpoint(
        &self,
        access: &Access<Manage>,
        mut new: NewEndpoint,
    ) -> Result<EndpointView> {
        let project = &access.project;
        let incarnation = Incarnation(self.random());
        let id = new.id.take().unwrap_or_else(|| default_id(incarnation));
        let route = project.route(text::name("id", &id)?.to_owned(), incarnation);
        let imported = new.secret.take();
        let vetted = self.vet(project, new.into()).await?;
        let mut endpoint = Endpoint {
            route,
            url: vetted.url.clone().ok_or_else(|| Error::invalid("url", "this field is required"))?,
            credentials: None,
            query_changes: 0,
            description: None,
            event_types: None,
            scheme: self.settings.default_scheme,
            secret: StoredSecrets::default(),
            signature_header: None,
            body: BodyForm::Envelope,
            headers: vetted.headers.clone().unwrap_or_default(),
            filter: Default::default(),
            rate_limit: None,
            on_client_error: OnClientError::Retry,
            state: EndpointState::Active,
            disabled_reason: None,
            condition: Condition::default(),
            created_at: self.now(),
            backfilled_until: Time::default(),
        };
        vetted.apply(&mut endpoint)?;
        let secrets = SigningSecrets::new(self.new_secret(endpoint.scheme, imported)?);
        // Checked before the secret is stored too, so that a plain refusal costs nothing.
        self.check_room(project, endpoint.id())?;
        // Made while the credentials are still plain, which the caller may see.
        let view = endpoint.view(Some(&Credentials::of(&endpoint.url, &endpoint.headers)), &self.clock);
        self.seal_credentials(&endpoint, None, None).await?.apply(&mut endpoint);
        endpoint.secret = self.store_secrets(&endpoint.route, &secrets, None).await?;

        let made = self.change_project(project, |current, change| {
            // If an earlier try was made after all, a refusal here would delete a secret that is in use.
            if current.endpoint_at(&endpoint.route).is_some() {
                return Ok(None);
            }
            self.check_room(current, endpoint.id())?;
            change.put(&endpoint);
            Ok(Some(()))
        });
        if let Err(error) = made.await {
            if !error.is_ours() {
                self.retire_secrets(&endpoint.route, &endpoint.secret, None).await;
            }
            return Err(error);
        }
        self.outlast_leases(&access.project).await;
        access.audit("endpoint.create", endpoint.id());
        let secret = Some(secrets.view(endpoint.scheme, &self.clock)?.secret);
        Ok(EndpointView { secret, ..view })
    }

    fn check_room(&self, project: &Snapshot, id: &str) -> Result<()> {
        if project.endpoint(id).is_some() {
            return Err(Error::new(
                Code::AlreadyExists,
                format!("id: the endpoint {id} exists; choose another id"),
            ));
        }
        let most = project.max_endpoints.unwrap_or(self.settings.max_endpoints);
        if project.endpoints.len() >= most as usize {
            let detail =
                format!("the project may hold {most} endpoints; delete one, or raise its max_endpoints");
            return Err(Error::new(Code::EndpointLimit, detail));
        }
        Ok(())
    }

    pub async fn update_endpoint(
        &self,
        access: &Access<Manage>,
        id: &str,
        fields: EndpointFields,
    ) -> Result<EndpointView> {
        let known = access.project.existing_endpoint(id)?;
        let vetted = self.vet(&access.project, fields).await?;
        if let Some(scheme) = vetted.fields.scheme.filter(|scheme| *scheme != known.scheme) {
            self.read_secrets(known).await?.check_scheme_change(known.scheme, scheme, self.now())?;
        }
        let mut latest = known.clone();
        for tries in 0..TRIES {
            if let Some(changed) = self.try_update(&access.project, known, &latest, &vetted).await? {
                self.outlast_leases(&access.project).await;
                access.audit("endpoint.update", id);
                return self.endpoint_view(&changed, &access.permit.caller).await;
            }
            self.store.back_off(tries).await;
            let project = self.project_anew(&known.route.project_id, known.route.project).await?;
            let found = project.and_then(|project| project.endpoint_at(&known.route).cloned());
            latest = found.ok_or_else(|| Error::not_found("endpoint", id))?;
        }
        Err(contended(&keys::endpoint(&known.route)))
    }

    /// `known` is the endpoint whose secret was checked against the scheme. Gives `None` if the endpoint is
    /// deleted, or if its credentials are no longer those of `latest`.
    async fn try_update(
        &self,
        project: &Snapshot,
        known: &Endpoint,
        latest: &Endpoint,
        vetted: &Vetted,
    ) -> Result<Option<Endpoint>> {
        let sealed = match (vetted.url.as_ref(), vetted.headers.as_ref()) {
            (None, None) => None,
            (url, headers) => Some(self.seal_credentials(latest, url, headers).await?),
        };
        let changed = self.change_endpoint(project, &known.route, |endpoint, change| {
            let before = endpoint.clone();
            match &sealed {
                Some(sealed) if sealed.fits(endpoint) => sealed.apply(endpoint),
                Some(_) => return Ok(false),
                None => {}
            }
            vetted.apply(endpoint)?;
            if endpoint.scheme != before.scheme && before.secret != known.secret {
                return Err(Error::new(Code::Conflict, "scheme: the secret was rotated just now; try again"));
            }
            // What was learnt of another address, or before it was disabled, says nothing now.
            let enabled = before.state == EndpointState::Disabled && endpoint.state != before.state;
            if enabled || !endpoint.has_url_of(&before) {
                endpoint.condition = Condition::default();
                change.delete(keys::pulse(&endpoint.route));
            } else if endpoint.rate_limit != before.rate_limit && !endpoint.condition.circuit_is_open() {
                change.delete(keys::pulse(&endpoint.route));
            }
            let unpaused = before.state == EndpointState::Paused && endpoint.state == EndpointState::Active;
            let freed = before.condition.circuit_is_open() && !endpoint.condition.circuit_is_open();
            endpoint.condition.ramping |= unpaused || freed;
            if endpoint.state != before.state
                || !endpoint.has_url_of(&before)
                || endpoint.rate_limit != before.rate_limit
            {
                change.start(&self.new_drain(&endpoint.route));
            }
            Ok(true)
        });
        changed.await
    }

    pub async fn delete_endpoint(&self, access: &Access<Manage>, id: &str) -> Result<()> {
        let route = &access.project.existing_endpoint(id)?.route;
        let deleted = self.change_project(&access.project, |current, change| {
            let Some(endpoint) = current.endpoint_at(route) else { return Ok(None) };
            change.delete(keys::endpoint(route));
            change.delete(keys::pulse(route));
            change.start(&self.new_drain(route));
            if let Some(discard) = endpoint.secret.discard(route, self.now()) {
                change.put(&discard);
            }
            Ok(Some(endpoint.secret.clone()))
        });
        let secret = deleted.await?.ok_or_else(|| Error::not_found("endpoint", id))?;
        self.outlast_leases(&access.project).await;
        self.retire_secrets(route, &secret, None).await;
        access.audit("endpoint.delete", id);
        Ok(())
    }

    /// `edit` says whether it changed anything. Returns the endpoint if it did.
    pub(crate) async fn change_endpoint(
        &self,
        project: &Snapshot,
        route: &Route,
        mut edit: impl FnMut(&mut Endpoint, &mut ProjectChange) -> Result<bool>,
    ) -> Result<Option<Endpoint>> {
        let change = self.change_project(project, |current, change| {
            let Some(mut endpoint) = current.endpoint_at(route).cloned() else { return Ok(None) };
            if !edit(&mut endpoint, change)? {
                return Ok(None);
            }
            change.put(&endpoint);
            Ok(Some(endpoint))
        });
        Box::pin(change).await
    }

    /// Disables the endpoint, unless it has been given another URL since it was `known`.
    pub(crate) async fn disable(&self, project: &Snapshot, known: &Endpoint, reason: &str) -> Result<()> {
        let change = self.change_endpoint(project, &known.route, |endpoint, change| {
            if endpoint.state == EndpointState::Disabled || !endpoint.has_url_of(known) {
                return Ok(false);
            }
            endpoint.state = EndpointState::Disabled;
            endpoint.disabled_reason = Some(reason.to_owned());
            change.start(&self.new_drain(&endpoint.route));
            Notice::give(self, change, &endpoint.route, EndpointNews::Disabled, reason);
            Ok(true)
        });
        change.await.map(drop)
    }
}

impl Endpoint {
    pub fn check_enabled(&self) -> Result<()> {
        if self.state == EndpointState::Disabled {
            let detail = format!("the endpoint {} is disabled; set its state to active first", self.id());
            return Err(Error::new(Code::EndpointDisabled, detail));
        }
        Ok(())
    }
}
