//! Reading endpoints.

use futures::{StreamExt, TryStreamExt, stream};
use hookspan_api::{EndpointQuery, EndpointView, Page};
use hookspan_model::endpoint::{Credentials, Endpoint, masked_url};
use hookspan_model::{Error, Result, json};

use super::paging::{Pager, Step, cost_of_bytes};
use super::{Access, Caller, EndpointService, Manage, Oversee, Permit, Reads};
use crate::ports::IndexEntry;

impl EndpointService {
    pub async fn get(&self, access: &Access<impl Reads>, id: &str) -> Result<EndpointView> {
        self.view_for(&access.permit.caller, access.project.existing_endpoint(id)?).await
    }

    pub async fn list(
        &self,
        access: &Access<impl Reads>,
        query: &EndpointQuery,
    ) -> Result<Page<EndpointView>> {
        let (pager, endpoints) = (Pager::new(&query.paging())?, &access.project.endpoints);
        let start = endpoints.partition_point(|endpoint| Some(endpoint.id()) <= pager.after.as_deref());
        let step = |place: usize| {
            self.step(&access.permit.caller, query, endpoints[place].id().to_owned(), Some(&endpoints[place]))
        };
        pager.fill(stream::iter(start..endpoints.len()).then(step)).await
    }

    /// The endpoints of all projects.
    pub async fn list_all(
        &self,
        permit: &Permit<Oversee>,
        query: &EndpointQuery,
    ) -> Result<Page<EndpointView>> {
        let pager = Pager::new(&query.paging())?;
        let read = |entry: IndexEntry| async move {
            let endpoint = self.projects.listed_endpoint(&entry).await?;
            self.step(&permit.caller, query, entry.sort, endpoint.as_ref()).await
        };
        let entries = self.projects.listed_endpoints(query.health, pager.after.as_deref());
        pager.fill(entries.map_ok(read).try_buffered(pager.read_ahead())).await
    }

    async fn step(
        &self,
        caller: &Caller,
        query: &EndpointQuery,
        position: String,
        endpoint: Option<&Endpoint>,
    ) -> Result<Step<EndpointView>> {
        let cost = 1 + endpoint.map_or(0, |endpoint| cost_of_bytes(json::to_string(endpoint).len()));
        let found = match endpoint
            .filter(|endpoint| query.health.is_none_or(|health| health == endpoint.condition.health()))
        {
            Some(endpoint) => Some(self.view_for(caller, endpoint).await?),
            None => None,
        };
        Ok(Step { position, found, cost })
    }

    /// Credentials that cannot be opened are shown masked, so that the endpoint can still be seen and mended.
    pub(super) async fn view_for(&self, caller: &Caller, endpoint: &Endpoint) -> Result<EndpointView> {
        if !caller.may::<Manage>() {
            return Ok(self.view(endpoint, None));
        }
        let opened = match self.credentials.open(endpoint).await {
            Err(error) if error.is_transient() => return Err(error),
            opened => opened.and_then(|opened| {
                opened.ok_or_else(|| Error::unavailable("the vault does not show their key"))
            }),
        };
        let credentials =
            self.process.tolerate(&format!("open the credentials of {}", endpoint.id()), opened);
        Ok(self.view(endpoint, credentials.as_deref()))
    }

    /// Without its `credentials`, it shows their masks.
    pub(super) fn view(&self, endpoint: &Endpoint, credentials: Option<&Credentials>) -> EndpointView {
        EndpointView {
            id: endpoint.id().to_owned(),
            project: endpoint.route.project_id.clone(),
            url: credentials.map_or_else(|| masked_url(&endpoint.url), |own| own.url(&endpoint.url)).into(),
            description: endpoint.description.clone(),
            event_types: endpoint.event_types.clone(),
            scheme: endpoint.scheme,
            signature_header: endpoint.signature_header.clone(),
            body: endpoint.body,
            headers: credentials.map_or_else(|| endpoint.headers.hidden(), |own| own.headers.clone()),
            filter: endpoint.filter.clone(),
            rate_limit: endpoint.rate_limit,
            on_client_error: endpoint.on_client_error,
            state: endpoint.state,
            disabled_reason: endpoint.disabled_reason.clone(),
            health: endpoint.condition.health(),
            failing_since: endpoint.condition.failing_since.map(|since| self.process.show(since)),
            created_at: self.process.show(endpoint.created_at),
            secret: None,
        }
    }
}
