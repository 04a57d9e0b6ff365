//! Hookspan's ports on one machine: the table in SQLite, the queues in memory, and the vault in a key file.

mod backup;
mod data;
mod pairing;
mod queue;
mod table;
mod vault;

pub use backup::backup;
pub use data::{Data, DataError};
pub use queue::{MemoryQueue, Receipt};
pub use table::SqliteTable;
pub use vault::KeyFile;
