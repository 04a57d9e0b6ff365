//! A workload over months: long stops, clocks that are stepped, long pauses and restored backups.
//! After each upheaval, all that is owed must arrive, and new events must be published and found as usual.

use std::collections::BTreeSet;
use std::time::Duration;

use hookspan_api::{DeliveryQuery, FeedQuery};
use hookspan_core::Engine;
use hookspan_core::service::{Access, Read};
use hookspan_model::id::{DeliveryId, EventId};
use hookspan_model::limits;
use hookspan_model::time::{DAY, HOUR, MINUTE, SECOND};
use hookspan_model::words::{Include, Status};
use tokio::time::sleep;

use super::Owner;
use crate::fault::Fault;
use crate::hosting::Deployment;
use crate::ledger::{Check, Publication, Setup, State};
use crate::receiver::Behaviour;

/// DynamoDB deletes what has expired whether or not the functions run, so their stop has a limit.
pub const LONGEST_STOP_ON_AWS: Duration = Duration::from_hours(30 * 24);

/// Counted from the last fault: time for a repair, and then for a backlog.
const SETTLED_WITHIN: Duration = Duration::from_mins(45);

/// The one project of this workload.
const PROJECT: usize = 0;

#[derive(Clone, Copy, Debug)]
pub enum Upheaval {
    /// The service stops for this long, while so many events are owed. Its queues are lost.
    Stop(Duration, usize),
    /// The clock runs wrong by so many seconds for a while, and is then put right, with a restart or without.
    WrongClock { seconds: i64, restart: bool },
    /// An endpoint is paused for this long, and then disabled.
    LongPause(Duration),
    /// A backup that was taken while so many events were owed is restored at this age.
    Restore(Duration, usize),
}

impl Upheaval {
    pub fn draw(chance: &mut fastrand::Rng, one_process: bool, retention: Duration) -> Self {
        let longest = if one_process { 120 * DAY } else { LONGEST_STOP_ON_AWS };
        let stop = [2 * HOUR, 3 * DAY, longest][chance.usize(..3)];
        let owed = [10, 10, 10, 600][chance.usize(..4)];
        let seconds = [3, 120, 7200, 40 * 86_400][chance.usize(..4)] * if chance.bool() { 1 } else { -1 };
        match chance.usize(..5) {
            0 => Self::Stop(stop, owed),
            1 | 2 => Self::WrongClock { seconds, restart: chance.bool() },
            3 => Self::LongPause(retention.mul_f64(0.5 + 2.0 * chance.f64())),
            _ => Self::Restore(stop, owed),
        }
    }
}

/// The project's slow endpoint, its rate-limited one, and a reader of its feed.
struct Tenant<'a> {
    deployment: &'a Deployment,
    slow: usize,
    feed: FeedQuery,
}

impl Deployment {
    pub async fn endure(&self, upheavals: &[Upheaval]) {
        self.add_project("project").await;
        let slow = self.add_endpoint(PROJECT, Setup::new("slow", Behaviour::Slow(SECOND))).await;
        let limited = Setup { rate_limit: Some(50.0), ..Setup::new("limited", Behaviour::Healthy) };
        self.add_endpoint(PROJECT, limited).await;
        let mut tenant = Tenant { deployment: self, slow, feed: FeedQuery::default() };
        for upheaval in upheavals {
            self.world.ledger.lock().tell(self.world.now(), format_args!("{upheaval:?}"));
            match *upheaval {
                Upheaval::Stop(length, owed) => {
                    tenant.publish(owed).await;
                    self.stop_for(length).await;
                }
                Upheaval::WrongClock { seconds, restart } => tenant.wrong_clock(seconds, restart).await,
                Upheaval::LongPause(length) => tenant.long_pause(length).await,
                Upheaval::Restore(age, owed) => tenant.restore(age, owed).await,
            }
            tenant.publish_and_poll().await;
            tenant.all_is_settled().await;
        }
    }
}

impl Tenant<'_> {
    async fn publish(&self, events: usize) -> Vec<EventId> {
        let (deployment, world) = (self.deployment, &self.deployment.world);
        let intend = |_| deployment.intend(Publication::new(PROJECT, world.now()));
        let numbers: Vec<_> = (0..events).map(intend).collect();
        for batch in numbers.chunks(limits::BATCH_EVENTS) {
            deployment.publish_batch(batch.to_vec()).await;
        }
        let ledger = world.ledger.lock();
        numbers.iter().filter_map(|number| ledger.publications[*number].event).collect()
    }

    async fn publish_and_poll(&mut self) {
        let world = &self.deployment.world;
        let began = world.now();
        let mut unseen = BTreeSet::from_iter(self.publish(5).await);
        sleep(15 * SECOND).await;
        loop {
            let read =
                async |engine: &Engine, access: &Access<Read>| engine.events.feed(access, &self.feed).await;
            let Ok(page) = self.deployment.within(PROJECT, read).await else { break };
            unseen.retain(|id| page.data.iter().all(|event| event.id != *id));
            let moved = std::mem::replace(&mut self.feed.cursor, page.next_cursor) != self.feed.cursor;
            if unseen.is_empty() || !moved || world.now().since(began) > 5 * MINUTE {
                break;
            }
        }
        // Faults can keep a reader waiting until the retention has passed.
        if let Some(event) = unseen.first().filter(|_| world.ledger.lock().is_calm_since(began + MINUTE * 2))
        {
            world.fail(Check::Feed, format_args!("the feed skipped {event}"));
        }
    }

    async fn all_is_settled(&self) {
        let (world, began) = (&self.deployment.world, self.deployment.world.now());
        loop {
            let (owed, last_fault) = {
                let ledger = world.ledger.lock();
                (ledger.unsettled().next(), ledger.last_fault)
            };
            let Some(owed) = owed else { return };
            if world.now() > began.max(last_fault) + SETTLED_WITHIN {
                return world.fail(Check::Delivered, format_args!("{owed} is neither delivered nor dead"));
            }
            sleep(10 * SECOND).await;
        }
    }

    async fn wrong_clock(&mut self, seconds: i64, restart: bool) {
        self.publish(5).await;
        self.deployment.world.set_clock_error(seconds * 1000);
        self.publish_and_poll().await;
        self.publish(5).await;
        self.deployment.world.set_clock_error(0);
        if restart {
            self.deployment.stop_for(SECOND).await;
            self.publish(20).await;
            self.deployment.stop_for(SECOND).await;
        }
    }

    async fn long_pause(&self, length: Duration) {
        let (world, owner) = (&self.deployment.world, Owner::of(self.deployment, self.slow));
        owner.set_state(State::Paused).await;
        let endpoint = world.ledger.lock().endpoints[self.slow].incarnation.expect("it has been stored");
        let held = self.publish(5).await.into_iter().map(|event| DeliveryId { event, endpoint });
        let held: BTreeSet<_> = held.collect();
        sleep(length).await;
        owner.set_state(State::Disabled).await;
        let disabled = world.now();
        self.all_is_settled().await;
        owner.set_state(State::Active).await;
        let retention = world.plan.settings.retention;
        world.sleep_until(disabled + retention / 2).await;

        let query = DeliveryQuery { status: Some(Status::Dead), ..DeliveryQuery::default() };
        let list =
            async |engine: &Engine, access: &Access<Read>| engine.deliveries.list(access, &query).await;
        let listed = self.deployment.within(PROJECT, list).await.map_or(Vec::new(), |page| page.data);
        if world.now() >= disabled + retention * 3 / 4 {
            return;
        }
        for id in &held {
            if listed.iter().all(|view| view.id != *id) {
                world.fail(Check::Kept, format_args!("the dead letter {id} is in no list"));
            }
        }
        if world.ledger.lock().is_calm_since(disabled) {
            for id in &held {
                world.ledger.lock().deliveries.entry(*id).or_default().owed_from = Some(world.now());
            }
            owner.start_job(Include::Dead).await;
        }
    }

    async fn restore(&self, age: Duration, owed: usize) {
        let world = &self.deployment.world;
        self.publish(owed).await;
        let (backup, taken) = (world.table.lock().clone(), world.now());
        let owed_then: BTreeSet<_> = world.ledger.lock().unsettled().collect();
        let since = BTreeSet::from_iter(self.publish(5).await);
        let restore = async {
            // Functions that were running have ended by then.
            sleep(2 * MINUTE).await;
            *world.table.lock() = backup;
            world.note(Fault::Restore);
            for (id, delivery) in &mut world.ledger.lock().deliveries {
                if since.contains(&id.event) {
                    delivery.owed_from = None;
                } else if owed_then.contains(id) {
                    delivery.owed_from = Some(world.now());
                }
            }
        };
        futures::future::join(self.deployment.stop_for((taken + age).since(world.now())), restore).await;
    }
}
