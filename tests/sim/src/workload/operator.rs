//! What the operator does beside publishing: erasing, deleting, revoking, moving secrets and reading the feed.

use std::cell::Cell;

use futures::future::join_all;
use hookspan_api::Code;
use hookspan_api::{FeedQuery, NewKey};
use hookspan_core::Engine;
use hookspan_core::service::{Access, Administer, Caller, Read};
use hookspan_model::id::EventId;
use hookspan_model::time::{SECOND, Time};
use hookspan_model::words::Scope;

use crate::backend::Role;
use crate::hosting::Deployment;
use crate::ledger::{Check, State};

impl Deployment {
    pub(super) async fn erase(&self, number: usize) {
        let world = &self.world;
        let (project, event, began) = {
            let publication = &mut world.ledger.lock().publications[number];
            let Some(event) = publication.event else { return };
            publication.erased = Some((world.now(), Time::END));
            (publication.project, event.to_string(), world.now())
        };
        let erase =
            async |engine: &Engine, access: &Access<Administer>| engine.events.erase(access, &event).await;
        if self.within(project, erase).await.is_ok() {
            world.ledger.lock().publications[number].erased = Some((began, world.now()));
        }
    }

    pub(super) async fn delete_and_make_again(&self, project: usize) {
        let (world, began) = (&self.world, self.world.now());
        let endpoints = {
            let mut ledger = world.ledger.lock();
            ledger.projects[project].deletions.push((began, Time::END));
            let endpoints = ledger.projects[project].endpoints.clone();
            endpoints.iter().for_each(|own| ledger.endpoints[*own].state.begin(State::Absent, began));
            endpoints
        };
        let delete =
            async |engine: &Engine, access: &Access<Administer>| engine.projects.delete(access).await;
        self.expect_done("delete a project", self.within(project, delete).await, Some(Code::NotFound)).await;
        for own in endpoints {
            world.ledger.lock().endpoints[own].state.acknowledge(world.now());
        }
        self.create_project(project).await;
        if let Some((_, made_again)) = world.ledger.lock().projects[project].deletions.last_mut() {
            *made_again = world.now();
        }
    }

    pub(super) async fn use_and_revoke_a_key(&self) {
        let create = async |engine: &Engine, caller: Caller| {
            let new = NewKey { scope: Scope::Publish, project: None, description: None };
            engine.keys.create(&caller.permit()?, new).await
        };
        let Ok(made) = self.insist(Role::Api, create).await else {
            return self.world.fail(Check::NoFaults, "no key could be made");
        };
        let key = made.key.unwrap_or_default();
        let try_it = || self.request(Role::Ingest, async |engine| engine.auth.authenticate(&key).await);
        let refused = |reply: &Option<hookspan_model::Result<Caller>>| matches!(reply, Some(Err(error)) if Code::from(error.kind) == Code::Unauthorized);
        if join_all([try_it(), try_it(), try_it()]).await.iter().any(refused) {
            self.world.fail(Check::Changes, "a new key is refused");
        }
        let revoke =
            async |engine: &Engine, caller: Caller| engine.keys.revoke(&caller.permit()?, &made.id).await;
        self.expect_done("revoke a key", self.insist(Role::Api, revoke).await, Some(Code::NotFound)).await;
        tokio::time::sleep(5 * SECOND).await;
        if join_all([try_it(), try_it(), try_it()]).await.iter().any(|reply| matches!(reply, Some(Ok(_)))) {
            self.world.fail(Check::Changes, "a key works 5 s after it was revoked");
        }
    }

    pub(super) async fn move_secrets(&self) {
        if self.world.odds(0.5) {
            return self.switch_secret_storage();
        }
        let rotate = async |engine: &Engine, caller: Caller| {
            engine.deployment.rotate_key_ring(&caller.permit()?).await
        };
        self.expect_done("rotate the key ring", self.insist(Role::Api, rotate).await, Some(Code::Conflict))
            .await;
    }

    /// Reads until the feed has nothing more, well after the last event was published.
    pub(super) async fn read_feed(&self, project: usize, published_by: &Cell<Time>) {
        let world = &self.world;
        world.ledger.lock().projects[project].feed = Some(Vec::new());
        let mut query = FeedQuery { limit: Some(world.pick(&[3, 50])), ..FeedQuery::default() };
        loop {
            let began = world.now();
            let read =
                async |engine: &Engine, access: &Access<Read>| engine.events.feed(access, &query).await;
            let page = self.within(project, read).await.ok();
            let events = page.as_ref().map_or(&[][..], |page| &page.data);
            for event in events {
                let payload = event.payload.as_ref().map_or("", |payload| payload.get());
                world.ledger.lock().note_fed(project, event.id, payload, world.now());
            }
            let caught_up = events.is_empty();
            query.cursor = page.and_then(|page| page.next_cursor).or(query.cursor);
            if caught_up && began > published_by.get() + 15 * SECOND {
                // Marks when the reader passed the end.
                world.ledger.lock().projects[project]
                    .feed
                    .get_or_insert_default()
                    .push((EventId::MAX, world.now()));
                return;
            }
            if caught_up {
                world.idle(world.plan.busy_for.min(10 * SECOND) / 2).await;
            }
        }
    }
}
