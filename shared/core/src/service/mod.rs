//! The use cases, one service to a file. Each takes and returns the types of `hookspan_api`, and names the
//! right that it needs in the type of its first argument.

mod access;
mod activity;
mod auth;
mod catalogue;
mod deliveries;
mod deployment;
mod endpoint_fields;
mod endpoint_views;
mod endpoints;
mod events;
mod keys;
mod paging;
mod projects;
mod publishing;
mod replays;
mod secrets;
mod sessions;

pub use access::{Access, Administer, AnyKey, Caller, Manage, Oversee, Permit, Publish, Read, Reads, Right};
pub use activity::ActivityService;
pub use auth::AuthService;
pub use catalogue::CatalogueService;
pub use deliveries::DeliveryService;
pub use deployment::DeploymentService;
pub use endpoints::EndpointService;
pub use events::EventService;
pub use keys::KeyService;
pub use projects::ProjectService;
pub use publishing::{IntakeMessage, PublishingService};
pub use replays::ReplayService;
pub use secrets::SecretService;
pub use sessions::SessionService;

pub use crate::repos::event_types::Saved;
