//! A project's dead letters, summed up: one notice soon after the first, then at most one an hour.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::DEAD_LETTERS;
use crate::engine::Engine;
use crate::error::Result;
use crate::id::Incarnation;
use crate::message::Route;
use crate::ports::{Key, Listing};
use crate::project::OPERATOR_PROJECT;
use crate::store::{Record, keys};
use crate::sweep::{Chore, Step};
use crate::time::{HOUR, Time};

const FIRST_AFTER: Duration = Duration::from_secs(10);

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct DeadLetterSummary {
    project: Incarnation,
    counting: Option<Counts>,
    /// Set apart before it is published, so that a second try publishes the same bytes.
    closed: Option<Counts>,
    due: Time,
}

#[derive(Clone, Serialize, Deserialize)]
struct Counts {
    project: String,
    count: u64,
    endpoints: BTreeMap<String, u64>,
    since: Timestamp,
    until: Timestamp,
}

impl Record for DeadLetterSummary {
    fn key(&self) -> Key {
        keys::dead_letter_summary(self.project)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl DeadLetterSummary {
    fn close(self) -> Self {
        Self { closed: self.counting, counting: None, ..self }
    }
}

impl Chore for DeadLetterSummary {
    fn due(&self) -> Option<Time> {
        Some(self.due)
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        let Some(closed) = &self.closed else {
            return Ok(if self.counting.is_some() { Step::Next(self.close()) } else { Step::Finished });
        };
        engine
            .notify(DEAD_LETTERS, closed, format!("dead-letters-{}-{}", self.project, closed.since))
            .await?;
        Ok(Step::Next(Self { closed: None, due: engine.now() + HOUR, ..self }))
    }

    /// More dead letters were counted during the step.
    fn merge(&self, current: &Self) -> Option<Self> {
        match (&self.closed, &current.closed) {
            (Some(_), None) if current.due == self.due => Some(current.clone().close()),
            (None, Some(_)) => Some(Self { counting: current.counting.clone(), ..self.clone() }),
            _ => None,
        }
    }
}

impl Engine {
    pub(crate) async fn count_dead_letters(&self, mut routes: Vec<&Route>) -> Result<()> {
        routes.retain(|route| route.project_id != OPERATOR_PROJECT);
        routes.sort_by_key(|route| route.project);
        let by_project: Vec<_> = routes.chunk_by(|one, other| one.project == other.project).collect();
        for routes in by_project {
            let (project, now) = (routes[0].project, self.now());
            let count = |summary: Option<&DeadLetterSummary>| {
                let first =
                    DeadLetterSummary { project, counting: None, closed: None, due: now + FIRST_AFTER };
                let mut summary = summary.cloned().unwrap_or(first);
                let counts = summary.counting.get_or_insert_with(|| Counts {
                    project: routes[0].project_id.clone(),
                    count: 0,
                    endpoints: BTreeMap::new(),
                    since: self.clock.show(now),
                    until: self.clock.show(now),
                });
                counts.until = counts.until.max(self.clock.show(now));
                for route in routes {
                    counts.count += 1;
                    *counts.endpoints.entry(route.endpoint_id.clone()).or_default() += 1;
                }
                Some(summary)
            };
            self.store.update(&keys::dead_letter_summary(project), count).await?;
        }
        Ok(())
    }
}
