//! API keys and portal links.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::{Scope, debug_only};

/// Whoever presented a valid key.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Caller)]
pub struct CallerView {
    pub key_id: String,
    pub scope: Scope,
    /// The one project that a `project` key reaches.
    #[schema(required)]
    pub project: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub scope: Scope,
    /// Required with the scope `project`, and refused with the others.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct ApiKey {
    pub id: String,
    pub scope: Scope,
    pub project: Option<String>,
    pub description: Option<String>,
    /// Null for the deployment's own key.
    pub created_at: Option<Timestamp>,
    /// Shown once, when the key is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPortalLink {
    #[schema(minimum = 1, maximum = 2_592_000, default = 86_400)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_in_seconds: Option<u32>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct PortalLink {
    pub url: String,
    pub expires_at: Timestamp,
}

// A portal link's URL holds its token.
debug_only! {
    ApiKey { id, scope, project, description, created_at }
    PortalLink { expires_at }
}
