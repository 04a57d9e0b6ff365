//! Replaying one delivery.

use super::{Delivery, DeliveryView, Mode};
use crate::access::{Access, Manage};
use crate::engine::Engine;
use crate::error::{Code, Error, Result};

impl Engine {
    /// A finished delivery starts its schedule anew; one that is still owed is tried now.
    pub async fn replay_delivery(&self, access: &Access<Manage>, id: &str) -> Result<DeliveryView> {
        let project = &access.project;
        let known = self.existing_delivery(project, id).await?;
        let refusal = |why| Error::new(Code::Conflict, format!("the delivery cannot be replayed: {why}"));
        if known.erased {
            return Err(refusal("its event is erased"));
        }
        project
            .endpoint_at(&known.route)
            .ok_or_else(|| refusal("its endpoint is deleted"))?
            .check_enabled()?;
        let stored = self.delivery_row(project, known.id()).await?;
        if stored.is_none() {
            self.require_claims(project, known.event).await?;
        }
        let mut latest = known.clone();
        let asked = stored.as_deref().unwrap_or(&known).clone();
        let replay = |row: Option<&Delivery>| {
            latest = row.unwrap_or(&known).clone();
            // A write that seems to have lost may have happened, and its replay may be over already.
            let overtaken = latest.generation != asked.generation
                || (asked.is_owed() && latest.attempt_count > asked.attempt_count);
            if overtaken || latest.erased || latest.is_claimed(self.now()) {
                return None;
            }
            let row = if latest.is_owed() { latest.clone() } else { latest.clone().anew() };
            latest = self.queued(Delivery { not_before: None, ..row }, self.now(), Mode::Forced);
            Some(latest.clone())
        };
        let edited = self.edit_delivery(stored, replay).await?;
        self.sync().await?;
        self.tolerate("queue a replay", self.follow_up(vec![Ok(edited)]).await);
        access.audit("delivery.replay", id);
        Ok(latest.full_view(&access.permit.caller, &self.clock))
    }
}
