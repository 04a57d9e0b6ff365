//! A method for each route. Most are named as its operation is in the OpenAPI document.

use http::Method;

use super::call::random_key;
use crate::*;

impl Client {
    /// The routes under one project. Nothing is sent yet.
    pub fn project(&self, id: &str) -> ProjectClient {
        ProjectClient { client: self.clone(), id: id.to_owned() }
    }

    /// Publishes up to 100 events, each with a result of its own. An event that has no idempotency key is given
    /// one in place, so that you can safely send again those whose result is a 429 or a 5xx.
    pub fn publish_batch(&self, events: &mut [BatchEvent]) -> Call<BatchResults> {
        for event in &mut *events {
            event.idempotency_key.get_or_insert_with(random_key);
        }
        let events: Vec<_> = events.iter().map(hookspan_model::json::to_raw).collect();
        self.publish_raw_batch(&Batch { events: events.iter().map(AsRef::as_ref).collect() }, None)
    }

    /// For events that are JSON already. One with no key of its own gets one made from `idempotency_key`.
    pub fn publish_raw_batch(&self, batch: &Batch, idempotency_key: Option<&str>) -> Call<BatchResults> {
        self.call(Method::POST, &["events", "batch"]).body(batch).idempotent(idempotency_key)
    }

    pub fn create_project(&self, new: &NewProject) -> Call<ProjectView> {
        self.call(Method::POST, &["projects"]).body(new)
    }

    pub fn list_projects(&self, paging: Paging) -> Pages<ProjectView> {
        Pages::new(self.call(Method::GET, &["projects"]), paging)
    }

    pub fn list_all_endpoints(&self, query: EndpointQuery) -> Pages<EndpointView> {
        Pages::new(self.call(Method::GET, &["endpoints"]).query(&query.filters()), query.paging())
    }

    /// Adds the type, or replaces all of it.
    pub fn put_event_type(&self, name: &str, fields: &EventTypeFields) -> Call<EventType> {
        self.call(Method::PUT, &["event-types", name]).body(fields)
    }

    pub fn list_event_types(&self, paging: Paging) -> Pages<EventType> {
        Pages::new(self.call(Method::GET, &["event-types"]), paging)
    }

    pub fn get_event_type(&self, name: &str) -> Call<EventType> {
        self.call(Method::GET, &["event-types", name])
    }

    pub fn delete_event_type(&self, name: &str) -> Call<Done> {
        self.call(Method::DELETE, &["event-types", name])
    }

    pub fn create_key(&self, new: &NewKey) -> Call<ApiKey> {
        self.call(Method::POST, &["keys"]).body(new)
    }

    pub fn list_keys(&self, paging: Paging) -> Pages<ApiKey> {
        Pages::new(self.call(Method::GET, &["keys"]), paging)
    }

    pub fn revoke_key(&self, id: &str) -> Call<Done> {
        self.call(Method::DELETE, &["keys", id])
    }

    pub fn whoami(&self) -> Call<CallerView> {
        self.call(Method::GET, &["whoami"])
    }

    pub fn rotate_key_ring(&self) -> Call<DeploymentStatus> {
        self.call(Method::POST, &["key-ring", "rotate"])
    }

    pub fn get_status(&self) -> Call<DeploymentStatus> {
        self.call(Method::GET, &["status"])
    }

    pub fn get_health(&self) -> Call<Done> {
        Call::new(self, Method::GET, &["health"])
    }

    pub fn get_openapi(&self) -> Call<serde_json::Value> {
        Call::new(self, Method::GET, &["openapi.json"])
    }

    fn call<T>(&self, method: Method, path: &[&str]) -> Call<T> {
        Call::new(self, method, &[&["v1"], path].concat())
    }
}

/// The routes under one project, from [`Client::project`].
#[derive(Clone, Debug)]
pub struct ProjectClient {
    client: Client,
    id: String,
}

impl ProjectClient {
    /// With no key, a random one keeps this call's own retries from publishing twice. Give a key of your own if
    /// you may repeat the call yourself, as after a crash.
    pub fn publish(&self, event: &NewEvent, idempotency_key: Option<&str>) -> Call<Accepted> {
        self.call(Method::POST, &["events"]).body(event).idempotent(idempotency_key)
    }

    pub fn get(&self) -> Call<ProjectView> {
        self.call(Method::GET, &[])
    }

    pub fn update(&self, fields: &ProjectFields) -> Call<ProjectView> {
        self.call(Method::PATCH, &[]).body(fields)
    }

    pub fn delete(&self) -> Call<Done> {
        self.call(Method::DELETE, &[])
    }

    pub fn create_endpoint(&self, new: &NewEndpoint) -> Call<EndpointView> {
        self.call(Method::POST, &["endpoints"]).body(new)
    }

    pub fn list_endpoints(&self, query: EndpointQuery) -> Pages<EndpointView> {
        Pages::new(self.call(Method::GET, &["endpoints"]).query(&query.filters()), query.paging())
    }

    pub fn get_endpoint(&self, id: &str) -> Call<EndpointView> {
        self.call(Method::GET, &["endpoints", id])
    }

    pub fn update_endpoint(&self, id: &str, fields: &EndpointFields) -> Call<EndpointView> {
        self.call(Method::PATCH, &["endpoints", id]).body(fields)
    }

    pub fn delete_endpoint(&self, id: &str) -> Call<Done> {
        self.call(Method::DELETE, &["endpoints", id])
    }

    pub fn resume_endpoint(&self, id: &str) -> Call<EndpointView> {
        self.call(Method::POST, &["endpoints", id, "resume"])
    }

    pub fn get_activity(&self, endpoint: &str) -> Call<Activity> {
        self.call(Method::GET, &["endpoints", endpoint, "activity"])
    }

    pub fn get_secret(&self, endpoint: &str) -> Call<Secrets> {
        self.call(Method::GET, &["endpoints", endpoint, "secret"])
    }

    pub fn rotate_secret(&self, endpoint: &str, rotation: &Rotation) -> Call<Secrets> {
        self.call(Method::POST, &["endpoints", endpoint, "secret", "rotate"]).body(rotation)
    }

    pub fn send_test(&self, endpoint: &str, test: &TestEvent) -> Call<Accepted> {
        self.call(Method::POST, &["endpoints", endpoint, "test"]).body(test)
    }

    pub fn start_replay(&self, endpoint: &str, replay: &NewReplay) -> Call<JobView> {
        self.call(Method::POST, &["endpoints", endpoint, "replay"]).body(replay)
    }

    pub fn list_jobs(&self, paging: Paging) -> Pages<JobView> {
        Pages::new(self.call(Method::GET, &["jobs"]), paging)
    }

    pub fn get_job(&self, id: &str) -> Call<JobView> {
        self.call(Method::GET, &["jobs", id])
    }

    pub fn cancel_job(&self, id: &str) -> Call<JobView> {
        self.call(Method::DELETE, &["jobs", id])
    }

    pub fn list_events(&self, query: EventQuery) -> Pages<EventView> {
        Pages::new(self.call(Method::GET, &["events"]).query(&query.filters()), query.paging())
    }

    pub fn get_event(&self, id: &str) -> Call<EventView> {
        self.call(Method::GET, &["events", id])
    }

    pub fn erase_event(&self, id: &str) -> Call<Done> {
        self.call(Method::DELETE, &["events", id])
    }

    /// One page. The feed has no end, so come back with its `next_cursor`.
    pub fn get_feed(&self, query: &FeedQuery) -> Call<Page<EventView>> {
        self.call(Method::GET, &["feed"]).query(query)
    }

    pub fn list_deliveries(&self, query: DeliveryQuery) -> Pages<DeliveryView> {
        Pages::new(self.call(Method::GET, &["deliveries"]).query(&query.filters()), query.paging())
    }

    pub fn get_delivery(&self, id: &str) -> Call<DeliveryView> {
        self.call(Method::GET, &["deliveries", id])
    }

    pub fn replay_delivery(&self, id: &str) -> Call<DeliveryView> {
        self.call(Method::POST, &["deliveries", id, "replay"])
    }

    pub fn create_portal_link(&self, new: &NewPortalLink) -> Call<PortalLink> {
        self.call(Method::POST, &["portal-links"]).body(new)
    }

    pub fn revoke_portal_links(&self) -> Call<Done> {
        self.call(Method::DELETE, &["portal-links"])
    }

    fn call<T>(&self, method: Method, path: &[&str]) -> Call<T> {
        self.client.call(method, &[&["projects", &self.id], path].concat())
    }
}
