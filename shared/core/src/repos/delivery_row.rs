//! A delivery's row as it is stored. Nearly every row is a success that is paid for by the byte for a month,
//! so the body leaves out what the item's key and expiry say, and what a success has gets a short name.

use std::borrow::Cow;

use hookspan_model::Result;
use hookspan_model::delivery::{Attempt, Delivery, IndexState, Mode, State};
use hookspan_model::event::Target;
use hookspan_model::id::{DeliveryId, Incarnation, Route};
use hookspan_model::json::is_default;
use hookspan_model::time::Time;
use hookspan_model::words::DeadReason;
use serde::{Deserialize, Serialize, Serializer};

use crate::ports::{Durability, Index, IndexKey, Item, ItemKey};
use crate::store::{Expires, FromItem, Record, Stored, item_keys, unreadable};

#[derive(Clone)]
pub(super) struct Row(pub Delivery);

pub(super) fn unwrapped(row: Stored<Row>) -> Stored<Delivery> {
    Stored { value: row.value.0, revision: row.revision }
}

impl Record for Row {
    fn key(&self) -> ItemKey {
        item_keys::delivery(self.0.route.project, self.0.id())
    }

    fn due(&self) -> Option<Time> {
        self.0.due()
    }

    /// A success is in no index, so it costs one write.
    fn index_keys(&self) -> Vec<IndexKey> {
        let row = &self.0;
        let place = |index, owner, state: Option<IndexState>| {
            let partition = item_keys::deliveries_in(owner, state?, row.event.shard());
            Some(IndexKey { index, key: ItemKey::new(partition, row.id().bare()) })
        };
        let in_project = place(Index::Project, row.route.project, IndexState::of(row.status()));
        in_project.into_iter().chain(place(Index::Endpoint, row.route.endpoint, row.index_state())).collect()
    }

    fn expires(&self) -> Expires {
        if self.0.due().is_some() { Expires::Never } else { Expires::At(self.0.kept_until) }
    }

    /// If a power cut takes a row's change, the engine makes it again. Only a replay that someone asked for
    /// would be forgotten.
    fn durability(&self) -> Durability {
        match self.0.queued() {
            Some(queued) if queued.mode == Mode::Forced && queued.claimed_until.is_none() => {
                Durability::Synced
            }
            _ => Durability::Ordered,
        }
    }

    fn format(&self) -> u8 {
        if self.0.dead_reason() == Some(DeadReason::Expired) { 2 } else { 1 }
    }
}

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

impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let row = &self.0;
        let body = Body {
            project_id: (&row.route.project_id).into(),
            endpoint_id: Target::new(row.route.endpoint, &row.route.endpoint_id).chosen_id,
            event_type: (&row.event_type).into(),
            attempts: (&row.attempts).into(),
            dropped: row.attempt_count - row.attempts.len() as u32,
            state: (row.state != State::Succeeded).then(|| row.state.clone()),
            kept_until: row.due().map(|_| row.kept_until),
            generation: row.generation,
            step: row.step,
            deliver_at: row.deliver_at,
            not_before: row.not_before,
            held_since: row.held_since,
            replayed_by: row.replayed_by.clone(),
            erased: row.erased,
        };
        body.serialize(serializer)
    }
}

impl FromItem for Row {
    fn from_item(item: &Item) -> Result<Self> {
        let body = Body::from_item(item)?;
        let (Ok(project), Ok(id), Some(kept_until)) = (
            item_keys::project_in(&item.key).parse(),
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
        Ok(Self(Delivery {
            route: route.into(),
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
        }))
    }
}

#[cfg(test)]
mod tests {
    use hookspan_model::id::{EventId, default_endpoint_id};
    use hookspan_model::json;

    use super::*;

    fn attempted(endpoint_id: String) -> Delivery {
        let route = Route {
            project_id: "acme".into(),
            project: Incarnation(1),
            endpoint_id,
            endpoint: Incarnation(2),
        };
        let first = Delivery::unrecorded(route.into(), EventId::new(3, 4, 5), "paid".into(), Time(9000));
        let attempt =
            Attempt { url: "https://a.example/".into(), status: Some(200), ms: 7, ..Attempt::default() };
        Delivery { attempts: vec![attempt], attempt_count: 1, ..first }
    }

    /// Checks that the delivery comes back whole, and returns its stored body.
    fn stored(delivery: Delivery) -> String {
        let row = Row(delivery);
        let expires = matches!(row.expires(), Expires::At(_)).then_some(row.0.kept_until);
        let item =
            Item { key: row.key(), format: 1, revision: 0, body: json::to_string(&row), blob: None, expires };
        assert_eq!(Row::from_item(&item).unwrap().0, row.0);
        item.body
    }

    #[test]
    fn a_success_holds_only_what_its_item_does_not_say() {
        let body =
            stored(Delivery { state: State::Succeeded, ..attempted(default_endpoint_id(Incarnation(2))) });
        assert_eq!(body, r#"{"p":"acme","t":"paid","a":[{"t":0,"u":"https://a.example/","s":200,"d":7}]}"#);
    }

    #[test]
    fn every_state_and_field_comes_back() {
        let full = Delivery {
            generation: 2,
            step: 3,
            attempt_count: 70,
            deliver_at: Some(Time(4)),
            not_before: Some(Time(5)),
            held_since: Some(Time(6)),
            replayed_by: vec![Incarnation(7), Incarnation(8)],
            erased: true,
            ..attempted("ep_chosen".into())
        };
        for state in [
            r#"{"queued":{"at":1,"due":2,"carrier":3,"sent_at":4,"mode":"probe","repairs":5,"claimed_until":6}}"#,
            r#"{"waiting":{"at":1,"due":2}}"#,
            r#"{"held":{"due":1}}"#,
            r#"{"dead":{"reason":"gone","at":1,"due":null}}"#,
            r#"{"dead":{"reason":"gone","at":1,"due":2}}"#,
            r#""cancelled""#,
        ] {
            assert!(
                stored(Delivery { state: serde_json::from_str(state).unwrap(), ..full.clone() })
                    .contains(state)
            );
        }
    }
}
