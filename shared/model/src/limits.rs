//! The stated limits.

use std::ops::RangeInclusive;
use std::time::Duration;

pub const PAYLOAD_BYTES: usize = 1 << 20;
pub const PAYLOAD_DEPTH: usize = 128;
pub const BATCH_EVENTS: usize = 100;
pub const BATCH_BYTES: usize = 4 << 20;
/// Project ids, endpoint ids and event type names.
pub const NAME_BYTES: usize = 128;
pub const IDEMPOTENCY_KEY_BYTES: usize = 255;
pub const URL_BYTES: usize = 2048;
pub const HEADERS: usize = 20;
pub const HEADER_BYTES: usize = 8 * 1024;
pub const LIVE_SECRETS: usize = 5;
pub const SECRET_BYTES: usize = 512;
pub const OVERLAP_SECONDS: u32 = 604_800;
pub const TAGS: usize = 5;
pub const TAG_BYTES: usize = 128;
pub const DELIVER_AHEAD: Duration = Duration::from_hours(30 * 24);
pub const PAGE: usize = 250;
/// Names, descriptions and reasons.
pub const TEXT_BYTES: usize = 1024;
pub const EXAMPLE_BYTES: usize = 64 * 1024;
pub const SUBSCRIPTIONS: usize = 250;
pub const FILTER_BYTES: usize = 8 * 1024;
/// The most that `max_endpoints` can be: an event lists its endpoints, and must fit one item.
pub const ENDPOINTS: u32 = 1000;
pub const RATE_LIMIT: RangeInclusive<f64> = 0.001..=100_000.0;
pub const RETRIES: usize = 50;
pub const PORTAL_LINK_SECONDS: u32 = 30 * 86_400;
/// How much of a response's body is read, and how much of a failed attempt's is kept.
pub const RESPONSE_READ: usize = 64 * 1024;
pub const RESPONSE_KEPT: usize = 2 * 1024;
/// The most requests that are open at once to one endpoint, and to one project's endpoints.
pub const ENDPOINT_REQUESTS: usize = 256;
pub const PROJECT_REQUESTS: usize = 512;
/// SQS's limit on a message's delay. Longer waits are spent in the table.
pub const MAX_DELAY: Duration = Duration::from_mins(15);
