//! What a publisher wants published, and the checks on what it is told.

use hookspan_model::id::{DeliveryId, EventId};
use hookspan_model::time::Time;

use super::{CANARY, Check, Ledger, State};

pub const TYPES: [&str; 2] = ["payment.settled", "invoice.paid"];

const NUMBER: &str = r#"{"publication":"#;

/// One event as its publisher means it, however many requests it takes.
pub struct Publication {
    pub project: usize,
    pub event_type: &'static str,
    pub padding: usize,
    pub deliver_at: Option<Time>,
    pub began: Time,
    pub accepted_at: Option<Time>,
    /// Its publisher has had a final answer.
    pub ended: bool,
    pub event: Option<EventId>,
    /// When erasing it was first tried, and when that was acknowledged.
    pub erased: Option<(Time, Time)>,
}

impl Publication {
    pub fn new(project: usize, now: Time) -> Self {
        Self {
            project,
            event_type: TYPES[0],
            padding: 0,
            deliver_at: None,
            began: now,
            accepted_at: None,
            ended: false,
            event: None,
            erased: None,
        }
    }

    /// Parsing it and writing it again would change it. SQS refuses U+FFFF, which an odd padding brings.
    pub fn payload(&self, number: usize) -> String {
        let (padding, odd) = ("x".repeat(self.padding), if self.padding % 2 == 1 { "\u{ffff}" } else { "" });
        format!(r#"{NUMBER}{number}, "z":1.10,"a":"\u00e9 {CANARY}{odd}{padding}"}}"#)
    }
}

/// Which publication's payload is in the text.
pub fn number_in(text: &[u8]) -> Option<usize> {
    let head = String::from_utf8_lossy(&text[..text.len().min(300)]);
    head.split_once(NUMBER)?.1.split_once(',')?.0.parse().ok()
}

impl Ledger {
    /// Whether its project may have been deleted since it was first published.
    pub fn was_deleted(&self, publication: &Publication) -> bool {
        self.projects[publication.project]
            .deletions
            .iter()
            .any(|(_, made_again)| *made_again >= publication.began)
    }

    /// An event of this publication has been seen: in a reply, a request or the feed.
    pub fn note_event(&mut self, number: usize, event: EventId, now: Time) {
        let first = *self.publications[number].event.get_or_insert(event);
        // A key lasts as long as its event.
        let apart = event.time().since(first.time()).max(first.time().since(event.time()));
        let key_was_freed = apart + self.skew >= self.settings.retention;
        if first != event && !key_was_freed && !self.was_deleted(&self.publications[number]) {
            self.fail(Check::OneEvent, now, format_args!("publication {number} made {first} and {event}"));
        }
    }

    pub fn note_accepted(&mut self, number: usize, event: EventId, deliveries: &[DeliveryId], now: Time) {
        self.tell(now, format_args!("accepted publication {number} as {event}"));
        self.note_event(number, event, now);
        for id in deliveries {
            self.deliveries.entry(*id).or_default().owed_from.get_or_insert(Time(0));
        }
        let publication = &mut self.publications[number];
        publication.ended = true;
        publication.accepted_at.get_or_insert(now);
        let (began, event_type) = (publication.began, publication.event_type);
        for number in self.projects[publication.project].endpoints.clone() {
            let endpoint = &self.endpoints[number];
            let subscribes = !endpoint.setup.narrow || event_type == TYPES[0];
            let takes = |state: &State| subscribes && matches!(state, State::Active | State::Paused);
            let wrong = match deliveries.iter().any(|id| Some(id.endpoint) == endpoint.incarnation) {
                true => !endpoint.state.possible(began, now).any(takes),
                false => {
                    endpoint.state.possible(began, now).all(takes) && !endpoint.may_be_disabled(began, now)
                }
            };
            if wrong {
                self.fail(Check::Changes, now, format_args!("{event} is wrong about endpoint {number}"));
            }
        }
    }

    pub fn note_fed(&mut self, project: usize, event: EventId, payload: &str, now: Time) {
        let feed = self.projects[project].feed.get_or_insert_default();
        let in_order = feed.last().is_none_or(|(last, _)| *last < event);
        feed.push((event, now));
        if !in_order {
            self.fail(Check::Feed, now, format_args!("{event} is repeated or out of order"));
        }
        let number = number_in(payload.as_bytes());
        match number.filter(|number| self.publications[*number].payload(*number) == payload) {
            Some(number) => self.note_event(number, event, now),
            None => self.fail(Check::Bytes, now, format_args!("the feed has other bytes for {event}")),
        }
    }
}
