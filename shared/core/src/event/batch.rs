//! Publishing many events at once, from the batch route or the intake queue. Each has its own result.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use super::{Accepted, Draft, NewEvent};
use crate::access::{Caller, Permit, Publish, Scope};
use crate::engine::Engine;
use crate::error::{Code, Error, Problem, Result};
use crate::ports::{Outgoing, Verdict};
use crate::time::SECOND;
use crate::{json, limits, text};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Batch<'a> {
    /// Each is parsed alone, so that one bad event does not refuse the rest.
    #[serde(borrow)]
    #[schema(value_type = Vec<BatchEvent>, max_items = 100)]
    pub events: Vec<&'a RawValue>,
}

/// Also the body of a message on the intake queue.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct BatchEvent {
    pub project: String,
    #[serde(rename = "type")]
    pub event_type: String,
    #[schema(value_type = Value)]
    pub payload: Box<RawValue>,
    pub idempotency_key: Option<String>,
    pub tags: Option<Vec<String>>,
    pub deliver_at: Option<Timestamp>,
}

#[derive(Serialize, ToSchema)]
pub struct BatchResults {
    /// In the order of the events.
    pub results: Vec<BatchResult>,
}

#[derive(Serialize, ToSchema)]
pub struct BatchResult {
    /// 202: durable. 429 or 5xx: send it again.
    pub status: u16,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub event: Option<Accepted>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Problem>,
}

pub struct IntakeMessage {
    /// The queue's id for it, which is the default idempotency key.
    pub id: String,
    pub body: String,
}

impl Engine {
    /// An event with no idempotency key of its own gets the batch's, if there is one, with its place added.
    pub async fn publish_batch(
        &self,
        permit: &Permit<Publish>,
        batch: Batch<'_>,
        idempotency_key: Option<&str>,
    ) -> Result<BatchResults> {
        if batch.events.len() > limits::BATCH_EVENTS {
            let detail =
                format!("events: {} in one batch; send at most {}", batch.events.len(), limits::BATCH_EVENTS);
            return Err(Error::new(Code::TooLarge, detail));
        }
        let key = idempotency_key
            .map(|key| text::label("Idempotency-Key", key, limits::IDEMPOTENCY_KEY_BYTES - 3))
            .transpose()?;
        let keys: Vec<_> =
            (0..batch.events.len()).map(|place| key.map(|key| format!("{key}:{place}"))).collect();
        let events =
            batch.events.iter().zip(&keys).map(|(event, key)| (event.get(), key.as_deref())).collect();
        let result = |result: Result<Accepted>| match result {
            Ok(accepted) => BatchResult { status: 202, event: Some(accepted), error: None },
            Err(error) => BatchResult {
                status: error.code.status().as_u16(),
                event: None,
                error: Some(error.problem()),
            },
        };
        Ok(BatchResults {
            results: self.publish_each(&permit.caller, events).await.into_iter().map(result).collect(),
        })
    }

    /// A refused message gets `Verdict::Fault` with the reason.
    pub async fn intake(&self, messages: Vec<IntakeMessage>) -> Vec<Verdict> {
        // Whoever may write to the queue may publish.
        let caller =
            Caller { key_id: "intake".into(), scope: Scope::Publish, project: None, incarnation: None };
        let events: Vec<_> =
            messages.iter().map(|message| (message.body.as_str(), Some(message.id.as_str()))).collect();
        let verdict = |result: Result<Accepted>| match result {
            Ok(_) => Verdict::Done,
            Err(error) if error.code == Code::Unavailable => {
                Verdict::Later(SECOND.mul_f64(5.0 + 25.0 * self.chance()))
            }
            Err(error) => {
                Verdict::Fault(format!("{}: {error}", json::to_string(&error.code).trim_matches('"')))
            }
        };
        self.publish_each(&caller, events).await.into_iter().map(verdict).collect()
    }

    /// Takes each event's JSON and its default idempotency key.
    async fn publish_each(
        &self,
        caller: &Caller,
        events: Vec<(&str, Option<&str>)>,
    ) -> Vec<Result<Accepted>> {
        let mut messages = Vec::new();
        let stored = self.each(events.into_iter().map(|(json, key)| self.admit_one(caller, json, key))).await;
        let results = stored.into_iter().map(|result| {
            let (accepted, own) = result.inspect_err(|error| self.report("store an event", error))?;
            messages.extend(own);
            Ok(accepted)
        });
        let results = results.collect();
        self.queue_first_attempts(messages).await;
        results
    }

    async fn admit_one(
        &self,
        caller: &Caller,
        json: &str,
        default_key: Option<&str>,
    ) -> Result<(Accepted, Vec<Outgoing>)> {
        let BatchEvent { project, event_type, payload, idempotency_key, tags, deliver_at } =
            json::parse(json.as_bytes())?;
        let project = text::name("project", &project)?;
        let new = NewEvent { event_type, payload, tags, deliver_at };
        let draft =
            Draft::new(new, idempotency_key.as_deref().or(default_key), self.clock.to_wall(self.now()))?;
        let (access, _) =
            futures::future::join(self.enter(caller.clone(), project), self.event_type(&draft.event_type))
                .await;
        self.admit(&access?, draft).await
    }
}
