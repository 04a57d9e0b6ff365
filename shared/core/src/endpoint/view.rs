//! Reading endpoints.

use std::collections::BTreeSet;

use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{
    BodyForm, Credentials, Endpoint, EndpointState, Filter, Headers, Health, OnClientError, masked_url,
};
use crate::Scheme;
use crate::access::{Access, Caller, Manage, Oversee, Permit, Reads};
use crate::clock::Timebase;
use crate::engine::Engine;
use crate::error::{Code, Error, Result};
use crate::page::{Page, Paging, Seen, paged};
use crate::ports::{Index, IndexEntry};
use crate::store::{Scan, keys, range};

#[derive(Clone, Serialize, ToSchema)]
#[schema(as = Endpoint)]
pub struct EndpointView {
    pub id: String,
    pub project: String,
    /// A `read` key sees `[hidden]` in place of its query.
    pub url: String,
    pub description: Option<String>,
    /// Null means all.
    pub event_types: Option<Vec<String>>,
    pub scheme: Scheme,
    pub signature_header: Option<String>,
    pub body: BodyForm,
    /// A `read` key sees the names only.
    pub headers: Headers,
    pub filter: Filter,
    #[serde(serialize_with = "whole_if_possible")]
    pub rate_limit: Option<f64>,
    pub on_client_error: OnClientError,
    pub state: EndpointState,
    pub disabled_reason: Option<String>,
    pub health: Health,
    pub failing_since: Option<Timestamp>,
    pub created_at: Timestamp,
    /// Only in the reply to its creation. Under `standard-ed25519` this is the public key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
}

/// A client that sent 10 may not be able to read 10.0.
fn whole_if_possible<S: serde::Serializer>(rate: &Option<f64>, serializer: S) -> Result<S::Ok, S::Error> {
    match rate {
        Some(rate) if rate.fract() == 0.0 => serializer.serialize_u64(*rate as u64),
        other => other.serialize(serializer),
    }
}

paged! {
    pub struct EndpointQuery {
        pub health: Option<Health>,
    }
}

impl Endpoint {
    /// Without its `credentials`, it shows their masks.
    pub(super) fn view(&self, credentials: Option<&Credentials>, clock: &Timebase) -> EndpointView {
        let endpoint = self.clone();
        EndpointView {
            id: self.id().to_owned(),
            project: self.route.project_id.clone(),
            url: credentials.map_or_else(|| masked_url(&self.url), |own| own.url(&self.url)).into(),
            description: endpoint.description,
            event_types: endpoint.event_types,
            scheme: self.scheme,
            signature_header: endpoint.signature_header,
            body: self.body,
            headers: credentials.map_or_else(|| self.headers.hidden(), |own| own.headers.clone()),
            filter: endpoint.filter,
            rate_limit: self.rate_limit,
            on_client_error: self.on_client_error,
            state: self.state,
            disabled_reason: endpoint.disabled_reason,
            health: self.condition.health(),
            failing_since: self.condition.failing_since.map(|since| clock.show(since)),
            created_at: clock.show(self.created_at),
            secret: None,
        }
    }
}

impl EndpointQuery {
    async fn seen(
        &self,
        engine: &Engine,
        position: String,
        endpoint: Option<&Endpoint>,
        caller: &Caller,
    ) -> Result<Seen<EndpointView>> {
        let wanted =
            |endpoint: &&Endpoint| self.health.is_none_or(|health| health == endpoint.condition.health());
        // Large endpoints end a page early, which keeps it inside a function's reply.
        let cost = 1 + endpoint.map_or(0, |endpoint| crate::json::to_string(endpoint).len() / 512);
        let found = match endpoint.filter(wanted) {
            Some(endpoint) => Some(engine.endpoint_view(endpoint, caller).await?),
            None => None,
        };
        Ok(Seen { position, found, cost })
    }
}

impl Engine {
    /// Credentials that cannot be opened are shown masked, so that the endpoint can still be seen and mended.
    pub(super) async fn endpoint_view(&self, endpoint: &Endpoint, caller: &Caller) -> Result<EndpointView> {
        if !caller.may::<Manage>() {
            return Ok(endpoint.view(None, &self.clock));
        }
        let credentials = match self.open_credentials(endpoint).await {
            Err(error) if error.code == Code::Unavailable => return Err(error),
            Err(error) => Err(error),
            Ok(opened) => opened.ok_or_else(|| Error::unavailable("the vault does not show their key")),
        };
        let credentials = self.tolerate(&format!("open the credentials of {}", endpoint.id()), credentials);
        Ok(endpoint.view(credentials.as_deref(), &self.clock))
    }

    pub async fn get_endpoint(&self, access: &Access<impl Reads>, id: &str) -> Result<EndpointView> {
        self.endpoint_view(access.project.existing_endpoint(id)?, &access.permit.caller).await
    }

    pub async fn list_endpoints(
        &self,
        access: &Access<impl Reads>,
        query: &EndpointQuery,
    ) -> Result<Page<EndpointView>> {
        let (paging, endpoints) = (query.paging(), &access.project.endpoints);
        let after = paging.after()?;
        let start = endpoints.partition_point(|endpoint| Some(endpoint.id()) <= after.as_deref());
        let seen = |place: usize| {
            let endpoint = &endpoints[place];
            query.seen(self, endpoint.id().to_owned(), Some(endpoint), &access.permit.caller)
        };
        paging.fill(stream::iter(start..endpoints.len()).then(seen)).await
    }

    pub async fn list_all_endpoints(
        &self,
        permit: &Permit<Oversee>,
        query: &EndpointQuery,
    ) -> Result<Page<EndpointView>> {
        let paging: Paging = query.paging();
        let read = |entry: IndexEntry| async move {
            let mut ids = entry.sort.split(' ');
            let project = self.project(ids.next().unwrap_or_default()).await?;
            let endpoint = project.as_ref().and_then(|project| project.endpoint(ids.next()?));
            let endpoint = endpoint.filter(|endpoint| keys::endpoint(&endpoint.route) == entry.key);
            query.seen(self, entry.sort.clone(), endpoint, &permit.caller).await
        };
        let entries = self.endpoint_entries(query.health, paging.after()?.as_deref());
        paging.fill(entries.map_ok(read).try_buffered(paging.read_ahead())).await
    }

    /// Counts among the first thousand failing endpoints.
    pub(crate) async fn failing_projects(&self) -> Result<usize> {
        let failing = self.endpoint_entries(Some(Health::Failing), None).take(1000);
        let projects: BTreeSet<_> = failing.map_ok(|entry| entry.key.partition).try_collect().await?;
        Ok(projects.len())
    }

    pub(crate) fn endpoint_entries(&self, health: Option<Health>, after: Option<&str>) -> Scan<IndexEntry> {
        let (index, partition) = match health {
            None | Some(Health::Healthy) => (Index::Project, keys::ALL_ENDPOINTS.to_owned()),
            Some(health) => (Index::Endpoint, keys::endpoints_by_health(health.name())),
        };
        self.store.entries(index, range(partition).after(after))
    }
}
