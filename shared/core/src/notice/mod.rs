//! Telling the operator, by ordinary webhooks from the reserved project. That project gets no notices about
//! itself, so they cannot set each other off.

mod dead_letters;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;

pub(crate) use dead_letters::DeadLetterSummary;

use crate::engine::Engine;
use crate::error::Result;
use crate::event::Draft;
use crate::event_type::EventType;
use crate::id::Incarnation;
use crate::json;
use crate::message::Route;
use crate::ports::{Key, Listing};
use crate::project::{OPERATOR_PROJECT, ProjectChange};
use crate::store::{Record, keys};
use crate::sweep::{Chore, Step};
use crate::time::Time;

pub(crate) const TYPE_PREFIX: &str = "hookspan.";
const DEAD_LETTERS: &str = "hookspan.dead_letters";

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum EndpointNews {
    Failing,
    Recovered,
    Disabled,
}

impl EndpointNews {
    fn event_type(self) -> &'static str {
        match self {
            Self::Failing => "hookspan.endpoint.failing",
            Self::Recovered => "hookspan.endpoint.recovered",
            Self::Disabled => "hookspan.endpoint.disabled",
        }
    }
}

/// The reserved project's catalogue, by name.
pub(crate) fn event_types() -> Vec<EventType> {
    let at = "2027-01-02T00:00:00Z";
    let endpoint = json!({ "project": "acme", "endpoint_id": "billing", "reason": "an example", "at": at });
    let letters =
        json!({ "project": "acme", "count": 3, "endpoints": { "billing": 3 }, "since": at, "until": at });
    let event_type = |(name, description, example): (&str, &str, _)| EventType {
        name: name.to_owned(),
        description: Some(description.to_owned()),
        example: Some(json::to_raw(example)),
        unavailable: None,
    };
    let types = [
        (DEAD_LETTERS, "A project has new dead letters", &letters),
        (EndpointNews::Disabled.event_type(), "Hookspan has disabled an endpoint", &endpoint),
        (EndpointNews::Failing.event_type(), "An endpoint has started to fail", &endpoint),
        (EndpointNews::Recovered.event_type(), "An endpoint that was failing has succeeded", &endpoint),
    ];
    types.into_iter().map(event_type).collect()
}

/// Written with the change that it tells of, so that a crash cannot lose it.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Notice {
    id: Incarnation,
    news: EndpointNews,
    about: About,
    /// By the engine's time. Without it, the notice is due from the time that it tells of.
    #[serde(default)]
    due: Option<Time>,
}

#[derive(Clone, Serialize, Deserialize)]
struct About {
    project: String,
    endpoint_id: String,
    reason: String,
    at: Timestamp,
}

impl Notice {
    pub fn give(
        engine: &Engine,
        change: &mut ProjectChange,
        route: &Route,
        news: EndpointNews,
        reason: &str,
    ) {
        if route.project_id != OPERATOR_PROJECT {
            let (project, endpoint_id) = (route.project_id.clone(), route.endpoint_id.clone());
            let about = About {
                project,
                endpoint_id,
                reason: reason.to_owned(),
                at: engine.clock.show(engine.now()),
            };
            change.start(&Self { id: Incarnation(engine.random()), news, about, due: Some(engine.now()) });
        }
    }
}

impl Record for Notice {
    fn key(&self) -> Key {
        keys::notice(self.id)
    }

    fn listings(&self) -> Vec<Listing> {
        self.due_listing()
    }
}

impl Chore for Notice {
    fn due(&self) -> Option<Time> {
        self.due.or(Some(self.about.at.into()))
    }

    async fn step(self, engine: &Engine) -> Result<Step<Self>> {
        engine.notify(self.news.event_type(), &self.about, format!("notice-{}", self.id)).await?;
        Ok(Step::Finished)
    }
}

impl Engine {
    /// The reserved project is made when the operator first uses it. Until then nobody is listening.
    async fn notify(
        &self,
        event_type: &str,
        payload: &(impl Serialize + Sync),
        idempotency_key: String,
    ) -> Result<()> {
        if self.store.table.get(&keys::project(OPERATOR_PROJECT)).await?.is_some() {
            let draft = Draft::plain(event_type, json::to_raw(payload), Some(idempotency_key));
            self.publish_draft(&*self.existing_project(OPERATOR_PROJECT).await?, draft).await?;
        }
        Ok(())
    }
}
