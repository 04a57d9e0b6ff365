//! The background work, one `Task` to a file. The drain, which belongs with an endpoint's pace, is in `flow`.

pub mod credentials_migration;
pub mod erasure;
pub mod notices;
pub mod repair_scan;
pub mod replay;
pub mod secret_move;
pub mod trim;
pub mod vault_cleanup;
