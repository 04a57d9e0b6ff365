//! A repository for each kind of record. Each owns its cache, and does what must go with a write.

pub mod api_keys;
pub mod credentials;
pub mod dead_letters;
pub mod deliveries;
mod delivery_row;
pub mod drains;
pub mod event_ids;
pub mod event_types;
pub mod events;
pub mod flow_states;
pub mod key_ring;
pub mod log;
pub mod log_summaries;
pub mod notices;
pub mod project_editor;
pub mod projects;
pub mod repair_cursors;
pub mod signing_secrets;
pub mod stalls;
