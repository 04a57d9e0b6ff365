//! Telling the operator of dead deliveries: each on the dead-letter queue, and a project's in sum by a notice.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::delivery::{Delivery, State};
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::project::OPERATOR_PROJECT;
use hookspan_model::time::Time;
use hookspan_model::words::DeadReason;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::ports::{DeadLetter, Durability, ItemKey, MESSAGE_FORMAT, Queue};
use crate::process::{Counter, Process};
use crate::store::{Record, Store, item_keys};

/// How long after a project's first dead letter its notice comes.
const FIRST_NOTICE_AFTER: Duration = Duration::from_secs(10);

/// The task that sums up a project's dead letters for a notice.
#[derive(Clone, Serialize, Deserialize)]
pub struct DeadLetterSummary {
    pub project: Incarnation,
    pub counting: Option<Counts>,
    /// Set apart before it is published, so that a second try publishes the same bytes.
    pub closed: Option<Counts>,
    pub due: Time,
}

/// The notice's payload.
#[derive(Clone, Serialize, Deserialize)]
pub struct Counts {
    project: String,
    count: u64,
    endpoints: BTreeMap<String, u64>,
    pub since: Timestamp,
    until: Timestamp,
}

impl Record for DeadLetterSummary {
    fn key(&self) -> ItemKey {
        item_keys::dead_letter_summary(self.project)
    }

    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    fn durability(&self) -> Durability {
        Durability::Ordered
    }
}

pub struct DeadLetters {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub process: Process,
}

impl DeadLetters {
    pub(super) async fn send(&self, rows: &[&Delivery]) -> Result<()> {
        let mut routes: Vec<_> = rows.iter().map(|row| &*row.route).collect();
        routes.retain(|route| route.project_id != OPERATOR_PROJECT);
        routes.sort_by_key(|route| route.project);
        let by_project: Vec<_> = routes.chunk_by(|one, other| one.project == other.project).collect();
        for routes in by_project {
            self.count(routes).await?;
        }
        self.queue.send_dead_letters(rows.iter().filter_map(|row| self.letter(row)).collect()).await?;
        self.process.metrics.add(Counter::DeadLetters, rows.len());
        for row in rows.iter().filter(|row| row.dead_reason() == Some(DeadReason::Expired)) {
            self.process.metrics.add(Counter::Faults, 1);
            tracing::error!(delivery_id = %row.id(), "the table deleted an event that was still owed");
        }
        Ok(())
    }

    /// Takes the route of each dead letter of one project.
    async fn count(&self, routes: &[&Route]) -> Result<()> {
        let (project, now) = (routes[0].project, self.process.now());
        let count = |summary: Option<&DeadLetterSummary>| {
            let first =
                DeadLetterSummary { project, counting: None, closed: None, due: now + FIRST_NOTICE_AFTER };
            let (mut summary, at) = (summary.cloned().unwrap_or(first), self.process.show(now));
            let counts = summary.counting.get_or_insert_with(|| Counts {
                project: routes[0].project_id.clone(),
                count: 0,
                endpoints: BTreeMap::new(),
                since: at,
                until: at,
            });
            counts.until = counts.until.max(at);
            for route in routes {
                counts.count += 1;
                *counts.endpoints.entry(route.endpoint_id.clone()).or_default() += 1;
            }
            Some(summary)
        };
        self.store.update(&item_keys::dead_letter_summary(project), count).await.map(drop)
    }

    fn letter(&self, row: &Delivery) -> Option<DeadLetter> {
        let State::Dead { reason, at, .. } = row.state else { return None };
        let last = row.attempts.last();
        Some(DeadLetter {
            format: MESSAGE_FORMAT,
            project: row.route.project_id.clone(),
            delivery_id: row.id(),
            event_id: row.event,
            endpoint_id: row.route.endpoint_id.clone(),
            event_type: row.event_type.clone(),
            attempts: row.attempt_count,
            reason,
            last_status_code: last.and_then(|last| last.status),
            last_error: last.and_then(|last| last.error.clone()),
            dead_at: self.process.show(at),
        })
    }
}
