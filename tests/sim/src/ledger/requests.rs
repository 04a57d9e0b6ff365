//! The checks on each request as it reaches its receiver.

use std::hash::Hash;
use std::time::Duration;

use hookspan_core::ports::{Destination, Reply, Request};
use hookspan_core::timing::TABLE_CALL;
use hookspan_model::id::DeliveryId;
use hookspan_model::limits::OVERLAP_SECONDS;
use hookspan_model::project::OPERATOR_PROJECT;
use hookspan_model::time::{MINUTE, SECOND, Time};
use hookspan_signature::{ID_HEADER, Verifier};
use jiff::Timestamp;

use super::{Check, Ledger, Signing, State, number_in};
use crate::receiver::{self, Behaviour};
use crate::world::START;

const CHANGES_GOVERN_AFTER: Duration = SECOND;
const REPAIRED_WITHIN: Duration = Duration::from_secs(15 * 60);

/// Allows for a cold start, a mapping that has to scale, a batching window and SQS's whole seconds.
pub const ON_TIME: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
pub struct Arrival {
    pub behaviour: Behaviour,
    /// `None` for a notice to the operator.
    pub publication: Option<usize>,
    pub is_first: bool,
    endpoint: usize,
    id: DeliveryId,
    at: Time,
}

impl Ledger {
    /// `None` if it is not a delivery to the endpoint that its URL names.
    pub fn note_request(&mut self, request: &Request, now: Time) -> Option<Arrival> {
        let Destination::Url(to) = &request.destination;
        let (endpoint, url) = receiver::addressed(to)?;
        let id: DeliveryId = request.headers.get(ID_HEADER)?.to_str().ok()?.parse().ok()?;
        let own = self.endpoints.get(endpoint).filter(|own| own.incarnation == Some(id.endpoint))?;
        (now, id).hash(&mut self.trace);
        self.tell(now, format_args!("request {id} to {to}"));
        let arrival = Arrival {
            behaviour: own.setup.behaviour,
            publication: number_in(&request.body),
            is_first: self.deliveries.entry(id).or_default().requests == 0,
            endpoint,
            id,
            at: now,
        };
        if let Some(number) = arrival.publication {
            self.note_event(number, id.event, now);
        }
        let faults = [
            (Check::Bytes, self.wrong_bytes(&arrival, request)),
            (Check::Changes, self.outdated(&arrival, request, url)),
            (Check::Once, self.repeated(&arrival)),
            (Check::NotEarly, self.early(&arrival)),
        ];
        for (check, what) in faults {
            if let Some(what) = what {
                self.fail(check, now, format_args!("{id} to endpoint {endpoint} {what}"));
            }
        }
        self.check_lateness(&arrival);
        Some(arrival)
    }

    pub fn note_reply(
        &mut self,
        arrival: &Arrival,
        reply: &Reply,
        retry_after: Option<Duration>,
        ends: Time,
    ) {
        let status = if let Reply::Answered { status, .. } = reply { *status } else { 0 };
        self.tell(arrival.at, format_args!("  answered {status} after {:?}", ends.since(arrival.at)));
        let delivery = self.deliveries.entry(arrival.id).or_default();
        let endpoint = &mut self.endpoints[arrival.endpoint];
        endpoint.requests.push((arrival.at, status == 200));
        delivery.requests += 1;
        delivery.replied_at = ends;
        delivery.not_before = retry_after.map_or(Time(0), |wait| ends + wait);
        let disabled_from = match status {
            200 => {
                delivery.successes += 1;
                delivery.succeeded_at = Some(arrival.at);
                Time::END
            }
            410 => arrival.at,
            _ => arrival.at + self.settings.disable_after - self.skew,
        };
        endpoint.may_be_disabled_from = endpoint.may_be_disabled_from.min(disabled_from);
    }

    fn wrong_bytes(&self, arrival: &Arrival, request: &Request) -> Option<&'static str> {
        let (endpoint, event) = (&self.endpoints[arrival.endpoint], arrival.id.event);
        let Some(number) = arrival.publication else {
            return (self.projects[endpoint.project].id != OPERATOR_PROJECT)
                .then_some("has an unknown payload");
        };
        let publication = &self.publications[number];
        let mut body = publication.payload(number);
        if !endpoint.setup.raw {
            let (name, mut at) = (publication.event_type, Timestamp::from(event.time()).to_string());
            // Once the clock has been stepped, an id no longer says what the clock showed.
            if self.clock_error.is_some() {
                at = String::from_utf8_lossy(&request.body).split('"').nth(11).unwrap_or_default().to_owned();
            }
            body = format!(r#"{{"id":"{event}","type":"{name}","timestamp":"{at}","data":{body}}}"#);
        }
        let right = request.body == body && publication.project == endpoint.project;
        (!right).then_some("has other bytes than were published")
    }

    fn outdated(&self, arrival: &Arrival, request: &Request, url: usize) -> Option<&'static str> {
        let (endpoint, now) = (&self.endpoints[arrival.endpoint], arrival.at);
        let since = now - CHANGES_GOVERN_AFTER;
        let clock = Time(now.0.saturating_add_signed(self.clock_error.unwrap_or(0)));
        let signs = |secret: &String| {
            Verifier::new(endpoint.setup.scheme, [secret]).is_ok_and(|verifier| {
                verifier.verify_at(verifier.headers(&request.headers), &request.body, clock.seconds()).is_ok()
            })
        };
        // Some runs outlast the longest rotation window.
        let windows_are_open = now < START + OVERLAP_SECONDS * SECOND;
        let least = |signing: &Signing| if windows_are_open { signing.live.len() } else { 1 };
        let signed_as = |signing: &Signing| {
            signing.live.iter().filter(|secret| signs(secret)).count() >= least(signing)
                && !signing.ended.iter().any(signs)
        };
        // An attempt that was claimed before an erasure may still be waiting for the table's replies.
        let in_flight = if self.is_calm_since(since) { Duration::ZERO } else { TABLE_CALL * 4 };
        let erased = arrival.publication.and_then(|number| self.publications[number].erased);
        if !endpoint.state.possible(since, now).any(|state| *state == State::Active) {
            Some("came although the endpoint is not active")
        } else if !endpoint.url.possible(since, now).any(|own| *own == url) {
            Some("came to an old URL")
        } else if !endpoint.signing.possible(since, now).any(signed_as) {
            Some("is not signed by the secrets that are live")
        } else {
            erased.filter(|(_, at)| *at + in_flight < since).map(|_| "came although its event is erased")
        }
    }

    fn repeated(&self, arrival: &Arrival) -> Option<&'static str> {
        let delivery = &self.deliveries[&arrival.id];
        let asked_for = delivery.replays + self.endpoints[arrival.endpoint].full_replays;
        (delivery.successes > asked_for && !self.may_repeat(arrival.id)).then_some("came again after a 2xx")
    }

    pub(super) fn may_repeat(&self, id: DeliveryId) -> bool {
        // A clock that AWS has put right may still be fast by as much as a reply's date is inexact.
        let inexact = if self.has_wrong_clocks { 3 * SECOND } else { Duration::ZERO };
        self.last_cause_to_repeat >= id.event.time() - self.skew - inexact
    }

    fn early(&self, arrival: &Arrival) -> Option<&'static str> {
        let (delivery, now) = (&self.deliveries[&arrival.id], arrival.at + self.skew);
        let endpoint = &self.endpoints[arrival.endpoint];
        if delivery.replays > 0 {
            return None;
        }
        if arrival.publication.and_then(|number| self.publications[number].deliver_at) > Some(now) {
            return Some("came before deliver_at");
        }
        let excused = endpoint.resumed || self.may_repeat(arrival.id);
        (now < delivery.not_before && !excused).then_some("came before its Retry-After")
    }

    /// A fault's effects, such as a lock that a slow call holds, can outlast it a little.
    pub fn is_calm_since(&self, time: Time) -> bool {
        self.last_fault + MINUTE < time
    }

    fn check_lateness(&mut self, arrival: &Arrival) {
        let (delivery, endpoint) = (&self.deliveries[&arrival.id], &self.endpoints[arrival.endpoint]);
        let (published, now) = (arrival.id.event.time(), arrival.at);
        let held_back = endpoint.setup.rate_limit.is_some()
            || (endpoint.restrained && !endpoint.setup.punctual)
            || endpoint.may_be_disabled(published, now)
            || endpoint.state.possible(published - self.skew, now).any(|state| *state != State::Active);
        let replayed = delivery.replays > 0 || delivery.successes > 0 || endpoint.resumed;
        if held_back || replayed {
            return;
        }
        let due = if arrival.is_first {
            published.max(
                arrival.publication.and_then(|own| self.publications[own].deliver_at).unwrap_or_default(),
            )
        } else {
            let waits = self.settings.retry_schedule.iter().take(delivery.requests as usize);
            let asked = delivery.not_before.since(delivery.replied_at);
            delivery.replied_at + waits.copied().fold(asked, Duration::max).mul_f64(1.2)
        };
        let (late, id) = (now.since(due), arrival.id);
        if endpoint.setup.punctual && self.is_calm_since(published) && late > ON_TIME + self.skew {
            self.fail(Check::Isolated, now, format_args!("{id} came {late:?} late"));
        } else if now.since(due.max(self.last_fault)) > REPAIRED_WITHIN {
            self.fail(Check::Repaired, now, format_args!("{id} came {late:?} late"));
        }
        let endpoint = &mut self.endpoints[arrival.endpoint];
        let latest =
            if arrival.is_first { &mut endpoint.latest_first_attempt } else { &mut endpoint.latest_retry };
        *latest = late.max(*latest);
    }
}
