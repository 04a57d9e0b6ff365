//! A delivery's row as it is stored. Nearly every row is a success that is paid for by the byte for a month,
//! so the body leaves out what the item's key and expiry say, and what a success has gets a short name.

use std::borrow::Cow;
use std::sync::Arc;

use serde::{Deserialize, Serialize, Serializer};

use super::{Attempt, Delivery, State};
use crate::error::Result;
use crate::event::Target;
use crate::id::{DeliveryId, Incarnation};
use crate::json::is_default;
use crate::message::Route;
use crate::ports::Item;
use crate::store::{FromItem, keys, unreadable};
use crate::time::Time;

#[derive(Serialize, Deserialize)]
struct Body<'a> {
    #[serde(rename = "p")]
    project_id: Cow<'a, str>,
    /// Only one that the caller chose.
    #[serde(rename = "e", default, skip_serializing_if = "is_default")]
    endpoint_id: Option<String>,
    #[serde(rename = "t")]
    event_type: Cow<'a, str>,
    #[serde(rename = "a")]
    attempts: Cow<'a, [Attempt]>,
    /// How many more were made.
    #[serde(default, skip_serializing_if = "is_default")]
    dropped: u32,
    /// A success has none.
    #[serde(default, skip_serializing_if = "is_default")]
    state: Option<State>,
    /// Only while the item has no expiry.
    #[serde(default, skip_serializing_if = "is_default")]
    kept_until: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    generation: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    step: usize,
    #[serde(default, skip_serializing_if = "is_default")]
    deliver_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    not_before: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    held_since: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    replayed_by: Vec<Incarnation>,
    #[serde(default, skip_serializing_if = "is_default")]
    erased: bool,
}

impl Serialize for Delivery {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let body = Body {
            project_id: (&self.route.project_id).into(),
            endpoint_id: Target::new(self.route.endpoint, &self.route.endpoint_id).chosen_id,
            event_type: (&self.event_type).into(),
            attempts: (&self.attempts).into(),
            dropped: self.attempt_count - self.attempts.len() as u32,
            state: (self.state != State::Succeeded).then(|| self.state.clone()),
            kept_until: self.due().map(|_| self.kept_until),
            generation: self.generation,
            step: self.step,
            deliver_at: self.deliver_at,
            not_before: self.not_before,
            held_since: self.held_since,
            replayed_by: self.replayed_by.clone(),
            erased: self.erased,
        };
        body.serialize(serializer)
    }
}

impl FromItem for Delivery {
    fn from_item(item: &Item) -> Result<Self> {
        let body = Body::from_item(item)?;
        let (Ok(project), Ok(id), Some(kept_until)) = (
            keys::tenant(&item.key).parse(),
            DeliveryId::from_bare(&item.key.sort),
            body.kept_until.or(item.expires),
        ) else {
            return Err(unreadable(&item.key, "it is not a delivery"));
        };
        let route = Route {
            project_id: body.project_id.into(),
            project,
            endpoint_id: Target { endpoint: id.endpoint, chosen_id: body.endpoint_id }.endpoint_id(),
            endpoint: id.endpoint,
        };
        Ok(Self {
            route: Arc::new(route),
            event: id.event,
            event_type: body.event_type.into(),
            state: body.state.unwrap_or(State::Succeeded),
            generation: body.generation,
            step: body.step,
            attempt_count: body.attempts.len() as u32 + body.dropped,
            attempts: body.attempts.into(),
            kept_until,
            deliver_at: body.deliver_at,
            not_before: body.not_before,
            held_since: body.held_since,
            replayed_by: body.replayed_by,
            erased: body.erased,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::endpoint::default_id;
    use crate::id::EventId;
    use crate::json;
    use crate::message::DeadReason;
    use crate::store::{ITEM_FORMAT, Record};

    fn attempted(endpoint_id: String, attempts: u64) -> Delivery {
        let route = Route {
            project_id: "acme".into(),
            project: Incarnation(1),
            endpoint_id,
            endpoint: Incarnation(2),
        };
        let mut row = Delivery::first(route.into(), EventId::new(3, 4, 5), "paid".into(), Time(9000));
        for at in 0..attempts {
            let (url, status) = ("https://a.example/".into(), Some(200));
            row.add_attempt(Attempt {
                at: Time(at),
                url,
                status,
                ms: 7,
                error: None,
                response: None,
                masked: false,
            });
        }
        row
    }

    fn stored(row: &Delivery) -> Item {
        let body = json::to_string(row);
        Item { key: row.key(), format: ITEM_FORMAT, revision: 0, body, blob: None, expires: row.expires() }
    }

    #[test]
    fn a_success_holds_only_what_its_item_does_not_say() {
        let row = Delivery { state: State::Succeeded, ..attempted(default_id(Incarnation(2)), 1) };
        let body = r#"{"p":"acme","t":"paid","a":[{"t":0,"u":"https://a.example/","s":200,"d":7}]}"#;
        assert_eq!(stored(&row).body, body);
        assert!(Delivery::from_item(&stored(&row)).unwrap() == row);
    }

    #[test]
    fn every_state_and_field_comes_back() {
        let dead = |due| State::Dead { reason: DeadReason::Gone, at: Time(1), due };
        let full = Delivery {
            generation: 2,
            step: 3,
            deliver_at: Some(Time(4)),
            not_before: Some(Time(5)),
            held_since: Some(Time(6)),
            replayed_by: vec![Incarnation(7), Incarnation(8)],
            erased: true,
            ..attempted("ep_chosen".into(), 70)
        };
        for state in [
            full.state.clone(),
            State::Waiting { at: Time(1), due: Time(2) },
            State::Held { due: Time(1) },
            State::Succeeded,
            dead(None),
            dead(Some(Time(2))),
            State::Cancelled,
        ] {
            let row = Delivery { state, ..full.clone() };
            assert!(Delivery::from_item(&stored(&row)).unwrap() == row, "{}", stored(&row).body);
        }
    }
}
