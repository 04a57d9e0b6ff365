//! The ways to publish: one event, a batch, messages of the intake queue, and a test event.

use std::sync::Arc;

use futures::future::join;
use hookspan_api::{Accepted, Batch, BatchEvent, BatchResults, NewEvent, TestEvent};
use hookspan_model::project::Snapshot;
use hookspan_model::time::SECOND;
use hookspan_model::words::Scope;
use hookspan_model::{Error, ErrorKind, Result, json, limits, text};

use super::{Access, AuthService, Caller, Manage, Permit, Publish};
use crate::ports::Verdict;
use crate::process::Process;
use crate::publish::{Admitted, Draft, Publisher};
use crate::repos::event_types::EventTypes;
use crate::store::Store;

pub struct IntakeMessage {
    /// The queue's id for it, which is the default idempotency key.
    pub id: String,
    pub body: String,
}

pub struct PublishingService {
    pub(crate) store: Store,
    pub(crate) process: Process,
    pub(crate) auth: AuthService,
    pub(crate) event_types: Arc<EventTypes>,
    pub(crate) publisher: Arc<Publisher>,
}

fn open_project(access: &Access<Publish>) -> Result<&Snapshot> {
    if access.project.is_operator() {
        return Err(Error::new(ErrorKind::Forbidden, "only Hookspan publishes to this one; use another")
            .at("project"));
    }
    Ok(&access.project)
}

impl PublishingService {
    pub async fn publish(
        &self,
        access: &Access<Publish>,
        new: NewEvent,
        idempotency_key: Option<&str>,
    ) -> Result<Accepted> {
        let draft = Draft::new(new, idempotency_key, self.process.wall_time())?;
        self.publisher.publish(open_project(access)?, draft).await
    }

    /// Reads what a publish is about to need, all at once, so that it need not wait for each in turn.
    pub async fn anticipate(&self, project_id: &str, event_type: &str) {
        let _ = join(self.auth.projects.get(project_id), self.event_types.get(event_type.trim())).await;
    }

    /// Sends the type's example to this endpoint alone, whatever it subscribes to.
    pub async fn send_test(&self, access: &Access<Manage>, id: &str, test: TestEvent) -> Result<Accepted> {
        let endpoint = access.project.existing_endpoint(id)?;
        endpoint.check_enabled()?;
        let event_type =
            self.event_types.available(&access.project, text::name("type", &test.event_type)?).await?;
        let payload = event_type.example.clone().unwrap_or_else(|| json::to_raw(&serde_json::Map::new()));
        self.publisher.publish(&access.project, Draft::test(&event_type.name, payload, endpoint)).await
    }

    /// An event with no idempotency key of its own gets the batch's, if there is one, with its place added.
    pub async fn batch(
        &self,
        permit: &Permit<Publish>,
        batch: Batch<'_>,
        idempotency_key: Option<&str>,
    ) -> Result<BatchResults> {
        let count = batch.events.len();
        if count > limits::BATCH_EVENTS {
            let cause = format!("{count} in one batch; send at most {}", limits::BATCH_EVENTS);
            return Err(Error::new(ErrorKind::TooLarge, cause).at("events"));
        }
        let key =
            idempotency_key.map(|key| text::label("Idempotency-Key", key, limits::IDEMPOTENCY_KEY_BYTES - 3));
        let key = key.transpose()?;
        let keys: Vec<_> = (0..count).map(|place| key.map(|key| format!("{key}:{place}"))).collect();
        let events =
            batch.events.iter().zip(&keys).map(|(event, key)| (event.get(), key.as_deref())).collect();
        Ok(BatchResults {
            results: self.publish_each(&permit.caller, events).await.into_iter().map(Into::into).collect(),
        })
    }

    /// A refused message gets `Verdict::Fault` with the reason.
    pub async fn intake(&self, messages: Vec<IntakeMessage>) -> Vec<Verdict> {
        // Whoever may write to the queue may publish.
        let caller =
            Caller { key_id: "intake".into(), scope: Scope::Publish, project: None, incarnation: None };
        let events =
            messages.iter().map(|message| (message.body.as_str(), Some(message.id.as_str()))).collect();
        let verdict = |result: Result<Accepted>| match result {
            Ok(_) => Verdict::Done,
            Err(error) if error.is_transient() => {
                Verdict::Later(SECOND.mul_f64(5.0 + 25.0 * self.process.chance()))
            }
            Err(error) => Verdict::Fault(format!("{}: {error}", error.kind)),
        };
        self.publish_each(&caller, events).await.into_iter().map(verdict).collect()
    }

    /// Takes each event's JSON and its default idempotency key. Each has its own result.
    async fn publish_each(
        &self,
        caller: &Caller,
        events: Vec<(&str, Option<&str>)>,
    ) -> Vec<Result<Accepted>> {
        let mut messages = Vec::new();
        let stored =
            self.store.each(events.into_iter().map(|(json, key)| self.admit(caller, json, key))).await;
        let results = stored.into_iter().map(|result| {
            let admitted = result.inspect_err(|error| self.process.report("store an event", error))?;
            messages.extend(admitted.messages);
            Ok(admitted.accepted)
        });
        let results = results.collect();
        self.publisher.send(messages).await;
        results
    }

    async fn admit(&self, caller: &Caller, json: &str, default_key: Option<&str>) -> Result<Admitted> {
        let BatchEvent { project, event_type, payload, idempotency_key, tags, deliver_at } =
            json::parse(json.as_bytes())?;
        let (project, new) =
            (text::name("project", &project)?, NewEvent { event_type, payload, tags, deliver_at });
        let draft = Draft::new(new, idempotency_key.as_deref().or(default_key), self.process.wall_time())?;
        let (access, _) =
            join(self.auth.enter(caller.clone(), project), self.event_types.get(&draft.event_type)).await;
        self.publisher.admit(open_project(&access?)?, draft).await
    }
}
