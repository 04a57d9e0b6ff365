//! Notices to the operator, which go out as ordinary webhooks of the reserved project. That project gets no
//! notices about itself, so they cannot set each other off.

use hookspan_model::health::News;
use hookspan_model::id::{Incarnation, Route};
use hookspan_model::json;
use hookspan_model::project::OPERATOR_PROJECT;
use hookspan_model::reports::EventType;
use hookspan_model::time::Time;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::ports::ItemKey;
use crate::process::Process;
use crate::store::{Record, item_keys};

pub const TYPE_PREFIX: &str = "hookspan.";
pub const DEAD_LETTERS: &str = "hookspan.dead_letters";

pub fn event_type_of(news: News) -> String {
    format!("{TYPE_PREFIX}endpoint.{news}")
}

/// The reserved project's catalogue, by name.
pub fn event_types() -> Vec<EventType> {
    let at = "2027-01-02T00:00:00Z";
    let endpoint = json!({ "project": "acme", "endpoint_id": "billing", "reason": "an example", "at": at });
    let letters =
        json!({ "project": "acme", "count": 3, "endpoints": { "billing": 3 }, "since": at, "until": at });
    let event_type = |(name, description, example): (String, &str, _)| EventType {
        name,
        description: Some(description.to_owned()),
        example: Some(json::to_raw(example)),
        unavailable: None,
    };
    let types = [
        (DEAD_LETTERS.to_owned(), "A project has new dead letters", &letters),
        (event_type_of(News::Disabled), "Hookspan has disabled an endpoint", &endpoint),
        (event_type_of(News::Failing), "An endpoint has started to fail", &endpoint),
        (event_type_of(News::Recovered), "An endpoint that was failing has succeeded", &endpoint),
    ];
    types.into_iter().map(event_type).collect()
}

/// A task that is written with the change that it tells of, so that a crash cannot lose it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Notice {
    pub id: Incarnation,
    pub news: News,
    pub about: About,
    /// Without it, the notice is due from the time that it tells of.
    #[serde(default)]
    due: Option<Time>,
}

/// The webhook's payload.
#[derive(Clone, Serialize, Deserialize)]
pub struct About {
    project: String,
    endpoint_id: String,
    reason: String,
    at: Timestamp,
}

impl Notice {
    /// `None` for an endpoint of the reserved project.
    pub fn about(route: &Route, news: News, reason: &str, process: &Process) -> Option<Self> {
        (route.project_id != OPERATOR_PROJECT).then(|| {
            let (project, endpoint_id, now) =
                (route.project_id.clone(), route.endpoint_id.clone(), process.now());
            let about = About { project, endpoint_id, reason: reason.to_owned(), at: process.show(now) };
            Self { id: Incarnation(process.random()), news, about, due: Some(now) }
        })
    }
}

impl Record for Notice {
    fn key(&self) -> ItemKey {
        item_keys::notice(self.id)
    }

    fn due(&self) -> Option<Time> {
        self.due.or(Some(self.about.at.into()))
    }
}
