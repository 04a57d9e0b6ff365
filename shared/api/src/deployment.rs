//! The deployment as a whole, and its catalogue of event types.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::{SecretStorage, Stall};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[schema(as = DeploymentStatus)]
pub struct DeploymentStatus {
    pub version: String,
    /// `functions` or `one_process`.
    pub hosting: String,
    pub secret_storage: SecretStorage,
    pub now: Timestamp,
    /// How long the oldest thing that is due has waited for the sweep. Functions sweep once a minute.
    pub sweep_lag_seconds: u64,
    /// Messages that are ready on the work queues.
    pub queued: u64,
    /// Some endpoints' secrets may not be stored as the settings say yet.
    pub moving_secrets: bool,
    /// Null unless deliveries were stalled in the last 7 minutes, as they are when a secret is missing.
    pub stall: Option<Stall>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventTypeFields {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Any JSON value: the payload of a test event.
    #[schema(value_type = Value, required = false)]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Box<RawValue>>,
    /// A reason. The type can then be neither published nor subscribed to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unavailable: Option<String>,
}
