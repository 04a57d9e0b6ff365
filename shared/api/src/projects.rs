//! Projects.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::present;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewProject {
    /// Made up if absent. Your own id for the customer is the better choice.
    #[schema(pattern = "^[A-Za-z0-9_.-]{1,128}$")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    #[schema(maximum = 1000)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_endpoints: Option<u32>,
}

/// A field that is absent is kept; null clears it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields, default)]
pub struct ProjectFields {
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub name: Option<Option<String>>,
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    #[schema(maximum = 1000)]
    pub max_endpoints: Option<Option<u32>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = Project)]
pub struct ProjectView {
    pub id: String,
    pub name: Option<String>,
    /// Null means the deployment's limit.
    pub max_endpoints: Option<u32>,
    pub created_at: Timestamp,
}
