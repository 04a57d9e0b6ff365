//! The catalogue of event types.

use std::sync::Arc;

use futures::TryStreamExt;
use hookspan_api::{EventType, EventTypeFields, Page, Paging};
use hookspan_model::event::check_payload;
use hookspan_model::{Error, Result, limits, text};

use super::paging::{Pager, Step, cost_of_bytes};
use super::{Access, Administer, Permit, Reads, Right, Saved};
use crate::repos::event_types::EventTypes;
use crate::repos::notices::TYPE_PREFIX;

pub struct CatalogueService {
    pub(crate) event_types: Arc<EventTypes>,
}

impl CatalogueService {
    pub async fn put(
        &self,
        permit: &Permit<Administer>,
        name: &str,
        fields: EventTypeFields,
    ) -> Result<(EventType, Saved)> {
        let name = text::name("name", name)?;
        if name.starts_with(TYPE_PREFIX) {
            return Err(Error::invalid("name", format!("{TYPE_PREFIX}* is reserved; choose another")));
        }
        if let Some(example) = &fields.example {
            check_payload("example", example, limits::EXAMPLE_BYTES)?;
        }
        let event_type = EventType {
            name: name.to_owned(),
            description: text::note("description", fields.description.as_deref())?,
            unavailable: text::note("unavailable", fields.unavailable.as_deref())?,
            example: fields.example,
        };
        let saved = self.event_types.save(&event_type).await?;
        permit.audit("event_type.put", None, name);
        Ok((event_type, saved))
    }

    pub async fn get(&self, _: &Permit<impl Right>, name: &str) -> Result<EventType> {
        self.event_types
            .get(name)
            .await?
            .map(Arc::unwrap_or_clone)
            .ok_or_else(|| Error::not_found("event type", name))
    }

    pub async fn delete(&self, permit: &Permit<Administer>, name: &str) -> Result<()> {
        self.event_types.delete(&self.get(permit, name).await?).await?;
        permit.audit("event_type.delete", None, name);
        Ok(())
    }

    pub async fn list(&self, _: &Permit<impl Right>, paging: &Paging) -> Result<Page<EventType>> {
        let pager = Pager::new(paging)?;
        let step = |found: EventType| Step {
            position: found.name.clone(),
            cost: 1 + found.example.as_ref().map_or(0, |example| cost_of_bytes(example.get().len())),
            found: Some(found),
        };
        pager.fill(self.event_types.listed(pager.after.as_deref()).map_ok(step)).await
    }

    /// Every type that the project's endpoints can see, by name.
    pub async fn of_project(&self, access: &Access<impl Reads>) -> Result<Vec<EventType>> {
        self.event_types.of_project(&access.project).await
    }
}
