//! When an endpoint may be sent to: its health, its pace, the backlog that waits for it, and whose turn it is.

mod backlog;
mod drain;
mod health;
mod pace;
mod rate_shards;
mod turns;

pub(crate) use backlog::Backlog;
pub(crate) use drain::Drainer;
pub(crate) use health::HealthTracker;
pub(crate) use pace::{Pacer, Patience, Slot};
pub use turns::{Caps, Turn, Turns};
