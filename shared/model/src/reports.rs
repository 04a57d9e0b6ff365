//! Records that are stored just as the API shows them. Changing one changes a stored form.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::words::{Include, JobStatus};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct EventType {
    pub name: String,
    pub description: Option<String>,
    /// The payload of a test event.
    #[cfg_attr(feature = "openapi", schema(value_type = Value, required = false))]
    pub example: Option<Box<RawValue>>,
    /// Why the type can be neither published nor subscribed to.
    pub unavailable: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema), schema(as = Job))]
pub struct JobView {
    pub id: String,
    pub endpoint_id: String,
    pub include: Include,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
    pub dry_run: bool,
    pub status: JobStatus,
    /// Events or dead letters looked at so far.
    pub scanned: u64,
    /// Those of them that are to be sent.
    pub matched: u64,
    /// Those handed to the endpoint's backlog. A dry run has none.
    pub replayed: u64,
    pub created_at: Timestamp,
    pub finished_at: Option<Timestamp>,
}

/// The latest report of deliveries that cannot be sent.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stall {
    pub project: String,
    pub endpoint_id: String,
    pub reason: String,
    pub at: Timestamp,
}
