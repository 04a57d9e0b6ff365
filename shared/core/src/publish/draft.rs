//! An event that has passed the checks on its own fields, and is not stored yet.

use hookspan_api::NewEvent;
use hookspan_model::endpoint::{Endpoint, PayloadFields};
use hookspan_model::event::{Facts, Target, check_payload};
use hookspan_model::project::Snapshot;
use hookspan_model::time::Time;
use hookspan_model::words::SkipReason;
use hookspan_model::{Error, Result, limits, text};
use serde_json::value::RawValue;

use crate::store::item_keys;

pub struct Draft {
    pub event_type: String,
    pub(super) payload: Box<RawValue>,
    pub(super) idempotency_key: Option<String>,
    tags: Vec<String>,
    deliver_at: Option<Time>,
    /// The one endpoint of a test event.
    only: Option<Target>,
}

impl Draft {
    pub fn new(new: NewEvent, idempotency_key: Option<&str>, wall: Time) -> Result<Self> {
        check_payload("payload", &new.payload, limits::PAYLOAD_BYTES)?;
        let key =
            idempotency_key.map(|key| text::label("idempotency_key", key, limits::IDEMPOTENCY_KEY_BYTES));
        let mut tags = Vec::new();
        for tag in new.tags.iter().flatten() {
            let tag = text::label("tags", tag, limits::TAG_BYTES)?.to_owned();
            if !tags.contains(&tag) {
                tags.push(tag);
            }
            if tags.len() > limits::TAGS {
                return Err(Error::invalid("tags", format!("give at most {}", limits::TAGS)));
            }
        }
        let deliver_at = new.deliver_at.map(Time::from).filter(|at| *at > wall);
        if deliver_at > Some(wall + limits::DELIVER_AHEAD) {
            return Err(Error::invalid("deliver_at", "use a time at most 30 days ahead"));
        }
        let event_type = text::name("type", &new.event_type)?;
        Ok(Self {
            tags,
            deliver_at,
            ..Self::own(event_type, new.payload, key.transpose()?.map(str::to_owned))
        })
    }

    /// An event that Hookspan makes itself.
    pub fn own(event_type: &str, payload: Box<RawValue>, idempotency_key: Option<String>) -> Self {
        let (event_type, tags) = (event_type.to_owned(), Vec::new());
        Self { event_type, payload, idempotency_key, tags, deliver_at: None, only: None }
    }

    /// A test event for this endpoint alone, whatever it subscribes to.
    pub fn test(event_type: &str, payload: Box<RawValue>, endpoint: &Endpoint) -> Self {
        let only = Some(Target::new(endpoint.route.endpoint, endpoint.id()));
        Self { only, ..Self::own(event_type, payload, None) }
    }

    /// Tells a repeat from another event with the same idempotency key.
    pub(super) fn digest(&self) -> String {
        item_keys::digest(&[&self.event_type, self.payload.get()])
    }

    /// Works out which endpoints are owed the event.
    pub(super) fn facts(&self, project: &Snapshot) -> Facts {
        let (mut targets, mut skipped) = (Vec::from_iter(self.only.clone()), Vec::new());
        let mut fields = PayloadFields::new(&self.payload);
        for endpoint in project.endpoints.iter().filter(|_| self.only.is_none()) {
            match endpoint.skips(&self.event_type, &mut fields) {
                None => targets.push(Target::new(endpoint.route.endpoint, endpoint.id())),
                Some(SkipReason::NotSubscribed) => {}
                Some(reason) => skipped.push((endpoint.route.endpoint, reason)),
            }
        }
        Facts {
            event_type: self.event_type.clone(),
            payload_bytes: self.payload.get().len(),
            targets,
            idempotency_key: self.idempotency_key.clone(),
            key_digest: None,
            tags: self.tags.clone(),
            deliver_at: self.deliver_at,
            skipped,
            test: self.only.is_some(),
            erased: false,
        }
    }
}
