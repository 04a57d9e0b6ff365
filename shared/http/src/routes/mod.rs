//! The API, a file for each of the contract's nouns.

mod deliveries;
mod endpoints;
mod event_types;
mod events;
mod keys;
mod projects;
pub mod publish;
pub mod service;

use hookspan_core::Engine;
use utoipa_axum::router::OpenApiRouter;

type Routes = OpenApiRouter<Engine>;
type Shared = axum::extract::State<Engine>;

pub fn all() -> Routes {
    service::routes()
        .merge(event_types::routes())
        .merge(projects::routes())
        .merge(endpoints::routes())
        .merge(publish::routes())
        .merge(events::routes())
        .merge(deliveries::routes())
        .merge(keys::routes())
}
