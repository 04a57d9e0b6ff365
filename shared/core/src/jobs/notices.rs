//! Publishing notices to the operator: of an endpoint's health, and of a project's dead letters.

use std::sync::Arc;

use hookspan_model::project::OPERATOR_PROJECT;
use hookspan_model::time::HOUR;
use hookspan_model::{Result, json};
use serde::Serialize;

use crate::publish::{Draft, Publisher};
use crate::repos::dead_letters::DeadLetterSummary;
use crate::repos::notices::{DEAD_LETTERS, Notice, event_type_of};
use crate::tasks::{Progress, Task};

/// The reserved project is made when the operator first uses it. Until then nobody is listening.
async fn notify(
    publisher: &Publisher,
    event_type: &str,
    payload: &(impl Serialize + Sync),
    key: String,
) -> Result<()> {
    if publisher.projects.record(OPERATOR_PROJECT).await?.is_some() {
        let project = publisher.projects.existing(OPERATOR_PROJECT).await?;
        publisher.publish(&project, Draft::own(event_type, json::to_raw(payload), Some(key))).await?;
    }
    Ok(())
}

pub struct HealthNotifier(pub Arc<Publisher>);

impl Task for HealthNotifier {
    type Record = Notice;

    const KINDS: &[&str] = &["notice"];

    async fn step(&self, notice: Notice) -> Result<Progress<Notice>> {
        notify(&self.0, &event_type_of(notice.news), &notice.about, format!("notice-{}", notice.id)).await?;
        Ok(Progress::Finished)
    }
}

/// Sends one notice soon after a project's first dead letter, and then at most one an hour.
pub struct DeadLetterNotifier(pub Arc<Publisher>);

fn closed(summary: DeadLetterSummary) -> DeadLetterSummary {
    DeadLetterSummary { closed: summary.counting, counting: None, ..summary }
}

impl Task for DeadLetterNotifier {
    type Record = DeadLetterSummary;

    const KINDS: &[&str] = &["summary"];

    async fn step(&self, summary: DeadLetterSummary) -> Result<Progress<DeadLetterSummary>> {
        let Some(counts) = &summary.closed else {
            return Ok(if summary.counting.is_some() {
                Progress::Next(closed(summary))
            } else {
                Progress::Finished
            });
        };
        notify(&self.0, DEAD_LETTERS, counts, format!("dead-letters-{}-{}", summary.project, counts.since))
            .await?;
        Ok(Progress::Next(DeadLetterSummary { closed: None, due: self.0.process.now() + HOUR, ..summary }))
    }

    /// More dead letters were counted during the step.
    fn merge(stepped: &DeadLetterSummary, current: &DeadLetterSummary) -> Option<DeadLetterSummary> {
        match (&stepped.closed, &current.closed) {
            (Some(_), None) if current.due == stepped.due => Some(closed(current.clone())),
            (None, Some(_)) => {
                Some(DeadLetterSummary { counting: current.counting.clone(), ..stepped.clone() })
            }
            _ => None,
        }
    }
}
