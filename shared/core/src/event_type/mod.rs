//! The catalogue of event types.

pub(crate) mod pattern;

use std::sync::Arc;

use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::access::{Access, Administer, Permit, Reads, Right};
use crate::engine::Engine;
use crate::error::{Code, Error, Result, quoted};
use crate::page::{Page, Paging, Seen};
use crate::ports::{Expect, Key};
use crate::project::Snapshot;
use crate::store::{Record, Stored, keys, range};
use crate::{event, limits, notice, text};

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct EventType {
    pub name: String,
    pub description: Option<String>,
    /// The payload of a test event.
    #[schema(value_type = Value, required = false)]
    pub example: Option<Box<RawValue>>,
    /// Why the type can be neither published nor subscribed to.
    pub unavailable: Option<String>,
}

impl Record for EventType {
    fn key(&self) -> Key {
        keys::event_type(&self.name)
    }
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct EventTypeFields {
    pub description: Option<String>,
    /// Any JSON value: the payload of a test event.
    #[schema(value_type = Value, required = false)]
    pub example: Option<Box<RawValue>>,
    /// A reason. The type can then be neither published nor subscribed to.
    pub unavailable: Option<String>,
}

impl Engine {
    /// Also says whether the type is new.
    pub async fn put_event_type(
        &self,
        permit: &Permit<Administer>,
        name: &str,
        fields: EventTypeFields,
    ) -> Result<(EventType, bool)> {
        let name = text::name("name", name)?;
        if name.starts_with(notice::TYPE_PREFIX) {
            return Err(Error::invalid(
                "name",
                format!("{}* is reserved; choose another", notice::TYPE_PREFIX),
            ));
        }
        if let Some(example) = &fields.example {
            event::check_payload("example", example, limits::EXAMPLE_BYTES)?;
        }
        let event_type = EventType {
            name: name.to_owned(),
            description: text::note("description", fields.description.as_deref())?,
            unavailable: text::note("unavailable", fields.unavailable.as_deref())?,
            example: fields.example,
        };
        let mut new = false;
        let replace = |old: Option<&EventType>| {
            new = old.is_none();
            Some(event_type.clone())
        };
        let written = self.synced.update(&event_type.key(), replace).await;
        self.event_types.forget(name).await;
        written?;
        if !new {
            self.outlast(self.timing.long_lease).await;
        }
        permit.audit("event_type.put", None, name);
        Ok((event_type, new))
    }

    pub async fn get_event_type(&self, _: &Permit<impl Right>, name: &str) -> Result<EventType> {
        let found = self.event_type(name).await?.ok_or_else(|| Error::not_found("event type", name))?;
        Ok(EventType::clone(&found))
    }

    pub async fn delete_event_type(&self, permit: &Permit<Administer>, name: &str) -> Result<()> {
        let found = self.event_type(name).await?.ok_or_else(|| Error::not_found("event type", name))?;
        let deleted = self.synced.delete(found.key(), Expect::Anything).await;
        self.event_types.forget(name).await;
        deleted?;
        self.outlast(self.timing.long_lease).await;
        permit.audit("event_type.delete", None, name);
        Ok(())
    }

    pub async fn list_event_types(&self, _: &Permit<impl Right>, paging: &Paging) -> Result<Page<EventType>> {
        let types = self.store.records(range(keys::EVENT_TYPES).after(paging.after()?.as_deref()));
        let seen = |stored: Stored<EventType>| Seen {
            position: stored.name.clone(),
            // Large examples end a page early, which keeps it inside a function's reply.
            cost: 1 + stored.example.as_ref().map_or(0, |example| example.get().len() / 512),
            found: Some(stored.value),
        };
        paging.fill(types.map_ok(seen)).await
    }

    /// Every type that the project's endpoints can see, by name.
    pub async fn catalogue(&self, access: &Access<impl Reads>) -> Result<Vec<EventType>> {
        self.catalogue_of(&access.project).await
    }

    async fn catalogue_of(&self, project: &Snapshot) -> Result<Vec<EventType>> {
        if project.is_operator() {
            return Ok(notice::event_types());
        }
        self.store.records(range(keys::EVENT_TYPES)).map_ok(|stored| stored.value).try_collect().await
    }

    pub(crate) async fn event_type(&self, name: &str) -> Result<Option<Arc<EventType>>> {
        if !text::is_name(name) {
            return Ok(None);
        }
        let load = |_| async {
            Ok(self.store.get(&keys::event_type(name)).await?.map(|stored| Arc::new(stored.value)))
        };
        self.event_types.get(name, load).await
    }

    /// The type, if the project can be sent it.
    pub(crate) async fn available_type(&self, project: &Snapshot, name: &str) -> Result<Arc<EventType>> {
        let found = match project.is_operator() {
            true => notice::event_types().into_iter().find(|known| known.name == name).map(Arc::new),
            false => self.event_type(name).await?,
        };
        let found = found.ok_or_else(|| unknown("type", name, None))?;
        if let Some(reason) = &found.unavailable {
            return Err(unavailable("type", name, reason));
        }
        Ok(found)
    }

    /// A subscription that could never fire is refused, not left silent.
    pub(crate) async fn subscriptions(&self, project: &Snapshot, patterns: &[String]) -> Result<Vec<String>> {
        if !(1..=limits::SUBSCRIPTIONS).contains(&patterns.len()) {
            let mend =
                format!("give 1 to {} names or patterns, or leave it out for all", limits::SUBSCRIPTIONS);
            return Err(Error::invalid("event_types", mend));
        }
        let catalogue = self.catalogue_of(project).await?;
        let mut checked = Vec::new();
        for pattern in patterns {
            let pattern = pattern::parse("event_types", pattern)?;
            let matching = catalogue.iter().filter(|known| pattern::matches(pattern, &known.name));
            match matching.map(|known| known.unavailable.as_deref()).min() {
                Some(None) if checked.iter().any(|earlier| earlier == pattern) => {}
                Some(None) => checked.push(pattern.to_owned()),
                Some(Some(reason)) => return Err(unavailable("event_types", pattern, reason)),
                None => {
                    let lower = pattern.to_ascii_lowercase();
                    let near = catalogue
                        .iter()
                        .find(|known| pattern::matches(&lower, &known.name.to_ascii_lowercase()));
                    return Err(unknown("event_types", pattern, near));
                }
            }
        }
        Ok(checked)
    }
}

fn unknown(field: &str, name: &str, near: Option<&EventType>) -> Error {
    let mend = match near {
        Some(near) => format!("letter case counts, and the catalogue has {}", near.name),
        None => "check its spelling and letter case, or add it with PUT /v1/event-types/{name}".to_owned(),
    };
    Error::new(
        Code::UnknownEventType,
        format!("{field}: {} matches nothing in the catalogue; {mend}", quoted(name)),
    )
}

fn unavailable(field: &str, name: &str, reason: &str) -> Error {
    Error::new(Code::EventTypeUnavailable, format!("{field}: {} is unavailable: {reason}", quoted(name)))
}
