//! An endpoint's health, and moving it in and out of the slow lane.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Endpoint, Observed};
use crate::engine::Engine;
use crate::error::Result;
use crate::json::{is_default, words};
use crate::project::Snapshot;
use crate::time::Time;

/// A request that is still open after this is slow.
pub(crate) const SLOW: Duration = Duration::from_secs(2);

/// Above this share of slow requests an endpoint is slow. One in a thousand must not flip it.
const SLOW_SHARE: f64 = 0.12;

/// It is quick again after this long without a slow request, and this many quick ones.
const CALM: Duration = Duration::from_secs(10);
const QUICK_IN_A_ROW: u32 = 3;

words! {
    pub enum Health {
        Healthy = "healthy",
        Slow = "slow",
        Failing = "failing",
    }
}

/// The part of an endpoint's health that seldom changes. It is on the endpoint's record, so a healthy
/// endpoint costs no read; what changes often is in its `Pulse`.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Condition {
    /// It has failed lately, so its successes are reported too.
    #[serde(skip_serializing_if = "is_default")]
    pub suspect: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub failing_since: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub circuit_opened: Option<Time>,
    #[serde(skip_serializing_if = "is_default")]
    pub slow_since: Option<Time>,
    /// It is sent to at a rising rate.
    #[serde(skip_serializing_if = "is_default")]
    pub ramping: bool,
    /// Someone said that the receiver is back, and no success has shown it yet.
    #[serde(skip_serializing_if = "is_default")]
    pub resume_asked: bool,
    /// Deliveries that last failed before this do not wait for their schedule.
    #[serde(skip_serializing_if = "is_default")]
    pub resumed_at: Option<Time>,
}

impl Condition {
    pub fn health(&self) -> Health {
        match (self.failing_since, self.slow_since) {
            (Some(_), _) => Health::Failing,
            (None, Some(_)) => Health::Slow,
            (None, None) => Health::Healthy,
        }
    }

    pub fn circuit_is_open(&self) -> bool {
        self.circuit_opened.is_some()
    }

    pub fn is_slow(&self) -> bool {
        self.slow_since.is_some()
    }
}

impl Engine {
    /// Called while the request still hangs, so that others leave the first-attempt queue before its timeout.
    pub(crate) async fn note_hanging(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
    ) -> Result<()> {
        let now = self.now();
        let slow_share = {
            let mut recent = observed.recent.lock();
            recent.hanging(self.settings.delivery_timeout, now);
            recent.slow_share
        };
        if endpoint.condition.is_slow() || slow_share < SLOW_SHARE {
            return Ok(());
        }
        self.set_slow(project, endpoint, observed, Some(now)).await
    }

    pub(crate) async fn note_duration(
        &self,
        project: &Snapshot,
        endpoint: &Endpoint,
        observed: &Observed,
        took: Duration,
    ) -> Result<()> {
        let now = self.now();
        let quick_again = {
            let mut recent = observed.recent.lock();
            recent.ended(took, now);
            let calm = |since: Time| now.since(since.max(recent.slow_at)) >= CALM;
            endpoint.condition.slow_since.is_some_and(calm) && recent.quick_in_a_row >= QUICK_IN_A_ROW
        };
        if quick_again { self.set_slow(project, endpoint, observed, None).await } else { Ok(()) }
    }

    async fn set_slow(
        &self,
        project: &Snapshot,
        known: &Endpoint,
        observed: &Observed,
        since: Option<Time>,
    ) -> Result<()> {
        let Ok(_reporting) = observed.reporting.try_lock() else { return Ok(()) };
        let change = self.change_endpoint(project, &known.route, |endpoint, _| {
            let changed = endpoint.condition.is_slow() != since.is_some() && endpoint.has_url_of(known);
            endpoint.condition.slow_since = since;
            Ok(changed)
        });
        change.await.map(drop)
    }
}
