//! A seed's workload: a few projects with their publishers, endpoints, owners and feed readers.

mod operator;
mod owner;
mod publish;
mod upheaval;

use std::cell::Cell;
use std::time::Duration;

use futures::future::{join, join3};
use hookspan_model::limits;
use hookspan_model::project::OPERATOR_PROJECT;
use hookspan_model::time::{HOUR, MINUTE, SECOND, Time};
use hookspan_model::words::Include;
use hookspan_signature::Scheme;

pub use owner::Owner;
pub use upheaval::Upheaval;

use crate::hosting::Deployment;
use crate::ledger::{Publication, Setup, State, TYPES};
use crate::plan::CONCURRENCY_10;
use crate::receiver::Behaviour;
use crate::world::together;

impl Setup {
    pub fn new(id: &str, behaviour: Behaviour) -> Self {
        let (id, scheme) = (id.to_owned(), Scheme::Standard);
        Self { id, behaviour, scheme, raw: false, narrow: false, rate_limit: None, punctual: false }
    }
}

impl Deployment {
    pub async fn work(&self) {
        let world = &self.world;
        self.add_catalogue().await;
        if !world.plan.upheavals.is_empty() {
            return self.endure(&world.plan.upheavals).await;
        }
        if world.odds(0.3) {
            let project = self.add_project(OPERATOR_PROJECT).await;
            self.add_endpoint(project, Setup::new("operator", Behaviour::Healthy)).await;
        }
        let mut projects = Vec::new();
        for number in 0..2 + world.below(2) {
            projects.push(self.add_project(&format!("project-{number}")).await);
        }
        let published_by = Cell::new(Time::END);
        let publishing = async {
            let publishers = together((0..30).map(|_| self.publish_something(&projects)));
            join(publishers, self.burst(projects[0])).await;
            published_by.set(world.now());
        };
        let tenants =
            projects.iter().map(|project| self.tenant(*project, *project == projects[0], &published_by));
        join3(publishing, together(tenants), together([self.operate()])).await;
    }

    async fn operate(&self) {
        let world = &self.world;
        world.idle(world.plan.busy_for).await;
        if world.odds(0.3) {
            self.move_secrets().await;
        }
        if world.odds(0.3) {
            self.use_and_revoke_a_key().await;
        }
    }

    async fn tenant(&self, project: usize, first: bool, published_by: &Cell<Time>) {
        let world = &self.world;
        let hot = first && world.plan.hot_project;
        let endpoints = |lasting: bool| {
            let count = if hot { 1 } else { 1 + world.below(4) };
            together((0..count).map(move |number| self.endpoint_life(project, number, hot, lasting)))
        };
        let life = async {
            if !first && world.odds(0.2) {
                // A request to create it may still be on its way from a process that crashed.
                join(endpoints(false), tokio::time::sleep(5 * SECOND)).await;
                self.delete_and_make_again(project).await;
            }
            endpoints(true).await;
        };
        let feed = async {
            if first || world.odds(0.3) {
                self.read_feed(project, published_by).await;
            }
        };
        join(life, feed).await;
    }

    fn draw_setup(&self, id: &str, hot: bool) -> Setup {
        let world = &self.world;
        let soon = || world.now() + world.up_to(world.plan.busy_for);
        let later = || soon() + world.pick(&[Duration::ZERO, 2 * MINUTE, HOUR]);
        let behaviour = match world.below(16) {
            0 => Behaviour::Slow(world.millis(1000, 2900)),
            1 | 2 => Behaviour::Flaky(world.pick(&[0.1, 0.5, 0.9])),
            3 => Behaviour::Picky(5),
            4 => Behaviour::Busy(world.pick(&[2, 40, 1000]) * SECOND),
            5 => Behaviour::HangsUntil(later()),
            6 => Behaviour::DeadBetween(world.now(), later()),
            7 => Behaviour::DeadBetween(soon(), Time::END),
            8 => Behaviour::GoneFrom(soon()),
            9 => Behaviour::BusyUntil(later(), world.pick(&[10, 3600]) * SECOND),
            _ => Behaviour::Healthy,
        };
        let rate_limit = (!hot && world.odds(0.1)).then(|| world.pick(&[0.2, 2.0, 50.0]));
        // Three invocations are too few to keep anyone apart: one request that hangs holds one of them.
        let roomy = world.plan.is_one_process() || world.plan.concurrency != CONCURRENCY_10;
        Setup {
            scheme: world.pick(&[Scheme::Standard, Scheme::TimestampBody, Scheme::TimestampIdBody]),
            raw: world.odds(0.2),
            narrow: world.odds(0.2),
            rate_limit,
            punctual: behaviour == Behaviour::Healthy && roomy && !hot,
            ..Setup::new(id, behaviour)
        }
    }

    /// Makes an endpoint and meddles with it. It may be deleted, and its id used again.
    async fn endpoint_life(&self, project: usize, number: usize, hot: bool, lasting: bool) {
        let (world, id) = (&self.world, format!("endpoint-{number}"));
        let pause = world.plan.busy_for / 4;
        if world.odds(0.3) {
            world.idle(pause).await;
        }
        loop {
            let mut setup = self.draw_setup(&id, hot);
            let changes = world.pick(&[0, 0, 2, 6]);
            setup.punctual &= changes == 0;
            let endpoint = self.add_endpoint(project, setup).await;
            let owner = Owner::of(self, endpoint);
            for _ in 0..changes {
                world.idle(pause).await;
                owner.do_something().await;
            }
            if world.odds(0.15) {
                world.idle(pause).await;
                owner.delete().await;
                continue;
            }
            if lasting && changes > 0 {
                world.idle(world.pick(&[pause, 10 * MINUTE, HOUR])).await;
                owner.set_state(State::Active).await;
                match world.below(4) {
                    0 => owner.start_job(Include::Dead).await,
                    1 => owner.start_job(Include::Missed).await,
                    2 => owner.replay_one().await,
                    _ => {}
                }
            }
            return;
        }
    }

    fn draw_publication(&self, projects: &[usize], may_pad_oddly: bool) -> usize {
        let world = &self.world;
        let padding = match world.below(1000) {
            0 => limits::PAYLOAD_BYTES - 100,
            1..=5 => 70_000,
            6..=40 => 5000,
            41..=70 if may_pad_oddly => 1,
            _ => 0,
        };
        let ahead = world.pick(&[5 * SECOND, 10 * MINUTE, HOUR]);
        self.intend(Publication {
            event_type: world.pick(&TYPES),
            padding: if may_pad_oddly { padding } else { padding.min(70_000) },
            deliver_at: world.odds(0.08).then(|| world.now() + world.up_to(ahead)),
            ..Publication::new(world.pick(projects), world.now())
        })
    }

    async fn publish_something(&self, projects: &[usize]) {
        let world = &self.world;
        world.idle(world.plan.busy_for).await;
        let way = world.below(10);
        let by_intake = way == 0 && !world.plan.is_one_process();
        let number = self.draw_publication(projects, !by_intake);
        match way {
            0 if by_intake => return self.send_to_intake(number, world.odds(0.5)).await,
            1 | 2 => self.race(number, 2 + world.below(3)).await,
            3 | 4 => {
                let others = (0..world.below(8)).map(|_| self.draw_publication(projects, false));
                // It races with itself, too.
                self.publish_batch(others.chain([number, number]).collect()).await;
            }
            way => self.publish(number, way % 2 == 0).await,
        }
        if world.odds(0.06) {
            world.idle(world.pick(&[Duration::ZERO, 20 * SECOND])).await;
            self.erase(number).await;
        }
    }

    async fn burst(&self, project: usize) {
        let world = &self.world;
        if world.plan.hot_project {
            world.idle(world.plan.busy_for).await;
            together((0..8).map(|_| self.publish_many(project, limits::BATCH_EVENTS))).await;
        }
    }

    pub async fn publish_many(&self, project: usize, events: usize) {
        let numbers = (0..events).map(|_| self.intend(Publication::new(project, self.world.now())));
        self.publish_batch(numbers.collect()).await;
    }
}
