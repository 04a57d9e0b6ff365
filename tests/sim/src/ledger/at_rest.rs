//! The checks at the end of a run, when nothing is left to do.

use std::collections::BTreeSet;

use hookspan_api::DeliveryView;
use hookspan_model::id::{DeliveryId, EventId};
use hookspan_model::time::Time;
use hookspan_model::words::Status;

use super::{Check, Ledger, State};
use crate::backend::{Table, Vault};

impl Ledger {
    fn erased_events(&self) -> BTreeSet<EventId> {
        self.publications.iter().filter(|own| own.erased.is_some()).filter_map(|own| own.event).collect()
    }

    pub fn check_debts(&mut self, now: Time) {
        let erased = self.erased_events();
        let mut debts: Vec<_> =
            self.deliveries.iter().filter_map(|(id, own)| Some((*id, own.owed_from?))).collect();
        for endpoint in &self.endpoints {
            // Disabling an endpoint cancels its jobs.
            let standing =
                endpoint.job_debts.iter().filter(|(.., began)| !endpoint.may_be_disabled(*began, now));
            debts.extend(standing.map(|(id, from, _)| (*id, *from)));
        }
        for (id, from) in debts {
            let number = self.by_incarnation[&id.endpoint];
            let cancelled =
                erased.contains(&id.event) || *self.endpoints[number].state.latest() == State::Absent;
            let settled_at = self.deliveries.get(&id).and_then(|own| own.succeeded_at.max(own.dead_at));
            if !cancelled && settled_at < Some(from) {
                let what = if from == Time(0) { "it was accepted" } else { "it was replayed" };
                self.fail(
                    Check::Delivered,
                    now,
                    format_args!("{id} to endpoint {number} is lost, though {what}"),
                );
            }
        }
    }

    pub fn check_feeds(&mut self, now: Time) {
        let skipped =
            self.publications.iter().filter(|own| own.accepted_at.is_some() && own.erased.is_none());
        let skipped = skipped.filter(|own| !self.was_deleted(own)).filter_map(|own| {
            let (feed, event) = (self.projects[own.project].feed.as_ref()?, own.event?);
            let passed = feed.binary_search_by_key(&event, |(fed, _)| *fed).err()?;
            // A reader that falls behind by the whole retention does lose events.
            let behind = feed.get(passed).map(|(_, at)| at.since(event.time()) + self.skew);
            (behind < Some(self.settings.retention)).then_some(event)
        });
        for event in skipped.collect::<Vec<_>>() {
            self.fail(Check::Feed, now, format_args!("the feed skipped {event}"));
        }
    }

    pub fn check_leftovers(&mut self, table: &Table, vault: &Vault, now: Time) {
        let mut gone = self.erased_events();
        for publication in &self.publications {
            let deletions = &self.projects[publication.project].deletions;
            let deleted =
                deletions.iter().any(|(began, _)| publication.accepted_at.is_some_and(|at| at < *began));
            gone.extend(publication.event.filter(|_| deleted));
        }
        let gone: Vec<_> = gone.iter().map(|event| event.bare().to_string()).collect();
        for item in table.items().filter(|item| item.blob.is_some() || item.body.contains("\"response\"")) {
            if gone.iter().any(|event| item.key.sort.starts_with(event) || item.key.partition.contains(event))
            {
                self.fail(
                    Check::Erased,
                    now,
                    format_args!("{:?} still holds a payload or a response", item.key),
                );
            }
        }
        let live = self.endpoints.iter().filter(|endpoint| *endpoint.state.latest() != State::Absent).count();
        let secrets = vault.names().filter(|name| name.starts_with("endpoints/")).count();
        if secrets > live {
            self.fail(
                Check::Erased,
                now,
                format_args!("the vault has {secrets} secrets for {live} endpoints"),
            );
        }
    }

    /// Compares a delivery as the API shows it with what its receiver saw.
    pub fn check_view(&mut self, view: &DeliveryView, now: Time) {
        let id: DeliveryId = view.id;
        let number = self.by_incarnation[&id.endpoint];
        let may_repeat = self.may_repeat(id);
        let (seen, endpoint) = (&*self.deliveries.entry(id).or_default(), &self.endpoints[number]);
        let cancelled = || {
            *endpoint.state.latest() == State::Absent
                || self.publications.iter().any(|own| own.event == Some(id.event) && own.erased.is_some())
        };
        let replayed = seen.replays + endpoint.full_replays > 0;
        let agrees = match view.status {
            Status::Succeeded => seen.successes > 0,
            // No failure, however stale, may undo a success.
            Status::Dead => seen.dead_at.is_some() && (seen.successes == 0 || replayed || may_repeat),
            Status::Cancelled => cancelled(),
            Status::Pending | Status::Retrying | Status::Held => false,
        };
        let (requests, recorded) = (seen.requests, view.attempt_count);
        if !agrees {
            self.fail(Check::Status, now, format_args!("{id} to endpoint {number} ends {:?}", view.status));
        }
        if recorded > requests || (recorded < requests && !may_repeat) {
            self.fail(
                Check::Attempts,
                now,
                format_args!("{id} has {recorded} attempts for {requests} requests"),
            );
        }
    }
}
