//! Erasing one event. What is left says that it happened, and holds a digest that keeps its idempotency key used.

use super::{Event, Facts};
use crate::access::{Access, Administer};
use crate::delivery::Delivery;
use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::json;
use crate::ports::Expect;
use crate::store::{TRIES, contended};

impl Engine {
    /// Each step can be repeated, so a request that fails half-way can be sent again.
    pub async fn erase_event(&self, access: &Access<Administer>, id: &str) -> Result<()> {
        let project = &access.project;
        let entry = self.retained_entry(project.incarnation, id.parse().ok()).await?;
        let entry = entry.ok_or_else(|| Error::not_found("event", id))?;
        // A first attempt carries the payload in its message, and must now find that it is cancelled.
        self.require_claims(project, entry.event.id).await?;
        let erase = |known: Delivery| async move {
            let erased = |row: Option<&Delivery>| Some(row.unwrap_or(&known).clone().erased());
            self.edit_delivery(self.delivery_row(project, known.id()).await?, erased).await
        };
        let mut deliveries = self.deliveries_of(project, &entry);
        // Rows that are past retention are not shown, but still hold responses.
        deliveries.extend(entry.rows.iter().filter(|row| !self.is_row_retained(row)).cloned());
        self.try_each(deliveries.into_iter().map(erase)).await?;
        self.delete_attachments(&entry.event).await?;
        self.leave_tombstone(&entry.event).await?;
        access.audit("event.erase", id);
        Ok(())
    }

    pub(crate) async fn leave_tombstone(&self, known: &Event) -> Result<()> {
        for _ in 0..TRIES {
            let Some((event, item)) = self.event(known.project, known.id).await? else { return Ok(()) };
            let (idempotency_key, key_digest, tags) = (None, event.key_digest(), Vec::new());
            let facts =
                Facts { erased: true, payload_bytes: 0, idempotency_key, key_digest, tags, ..event.facts };
            let tombstone = self.store.item(item.key, json::to_string(&facts), None, item.expires);
            if self.synced.put_item(tombstone, Expect::Revision(item.revision)).await? {
                return Ok(());
            }
        }
        Err(contended(&known.key()))
    }
}
