//! The types of Hookspan's API with their OpenAPI schemas, and a client of it.
//!
//! ```no_run
//! # #[cfg(feature = "client")]
//! # async fn example() -> Result<(), Box<dyn std::error::Error>> {
//! use hookspan_api::{Client, DeliveryQuery, NewEvent, Status};
//!
//! let client = Client::new("https://hooks.example.com", &std::env::var("HOOKSPAN_API_KEY")?)?;
//! let acme = client.project("acme");
//!
//! let payload = serde_json::value::to_raw_value(&serde_json::json!({"amount": "12.50"}))?;
//! let event = acme.publish(&NewEvent::new("payment.settled", payload), Some("pay-17")).await?;
//! println!("{} has {} deliveries", event.id, event.deliveries.len());
//!
//! let dead = DeliveryQuery { status: Some(Status::Dead), ..Default::default() };
//! for delivery in acme.list_deliveries(dead).rest().await? {
//!     acme.replay_delivery(&delivery.id.to_string()).await?;
//! }
//! # Ok(())
//! # }
//! ```
//!
//! The client runs on Tokio. It retries reading, updating and publishing, which cannot do their work twice,
//! and sends any other request once. Turn off the default feature `client` to have the types alone.

#[cfg(feature = "client")]
mod client;
mod deliveries;
mod deployment;
mod endpoints;
mod events;
mod keys;
mod page;
mod problem;
mod projects;

#[cfg(feature = "client")]
pub use client::{Call, Client, Done, Error, Pages, ProjectClient, Refusal};
pub use deliveries::*;
pub use deployment::*;
pub use endpoints::*;
pub use events::*;
pub use hookspan_model::endpoint::{Filter, Headers};
pub use hookspan_model::id::{DeliveryId, EventId};
pub use hookspan_model::reports::*;
pub use hookspan_model::words::*;
pub use hookspan_model::{Scheme, limits};
pub use keys::*;
pub use page::{Page, Paging};
pub use problem::{Code, Problem};
pub use projects::*;

/// For a field where absent means "keep" and null means "clear".
fn present<'de, T: serde::Deserialize<'de>, D: serde::Deserializer<'de>>(
    field: D,
) -> Result<Option<T>, D::Error> {
    T::deserialize(field).map(Some)
}

/// Implements `Debug` for types that hold secrets. It prints only the fields that are listed, so a field that
/// is added later stays out of logs.
macro_rules! debug_only {
    ($($name:ident { $($field:ident),* })*) => {$(
        impl std::fmt::Debug for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.debug_struct(stringify!($name))
                    $(.field(stringify!($field), &self.$field))*
                    .finish_non_exhaustive()
            }
        }
    )*};
}
use debug_only;
