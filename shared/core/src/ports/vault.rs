//! Where secrets are kept: named, with versions that never change.

use async_trait::async_trait;
use secrecy::SecretString;

use super::PortResult;

/// The one secret that the deployment makes, not the engine.
pub const ADMIN_KEY_SECRET: &str = "admin-key";

/// Names are `ADMIN_KEY_SECRET`, `key-ring` and `endpoints/…`; a back end may put a prefix before them.
/// Versions are 32 to 64 letters and digits, chosen by the caller.
#[async_trait]
pub trait Vault: Send + Sync {
    /// Adds a version, making the secret if need be, and keeps it until it is released. Can be repeated.
    async fn put(&self, name: &str, version: &str, value: &SecretString) -> PortResult<()>;

    /// The version, or the newest if none is named. A new version may read as `None` for a while.
    async fn get(&self, name: &str, version: Option<&str>) -> PortResult<Option<SecretString>>;

    /// Lets the back end prune a version. Succeeds if it is already gone.
    async fn release(&self, name: &str, version: &str) -> PortResult<()>;

    /// Deletes every version. Succeeds if the secret is already gone. The name is not used again.
    async fn delete(&self, name: &str) -> PortResult<()>;
}
