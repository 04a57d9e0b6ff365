//! The races that a seed's workload seldom or never brings about.

use hookspan_model::time::{DAY, HOUR, MINUTE, SECOND};
use tokio::time::sleep;

use super::{behave, with_endpoint};
use crate::backend::QueueName;
use crate::ledger::State;
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::world::START;

#[test]
fn a_sweep_that_meets_a_backlog_neither_multiplies_it_nor_sends_twice() {
    const EVENTS: usize = 3000;
    let mut plan = Plan { concurrency: [1, 2, 2], ..Plan::standard() };
    plan.settings.repair_after = 30 * SECOND;
    // Ten requests at a time take ten minutes, so ten sweeps find deliveries overdue.
    with_endpoint(plan, Behaviour::Slow(SECOND * 19 / 10), async |deployment, _| {
        let world = &deployment.world;
        deployment.publish_at_once(0, EVENTS).await;
        sleep(20 * MINUTE).await;
        let sent = world.queues.at(QueueName::Deliveries, world.now()).sent as usize;
        assert!((EVENTS * 3 / 2..EVENTS * 4).contains(&sent), "{sent} messages");
        assert_eq!(world.ledger.lock().endpoints[0].requests.len(), EVENTS);
    });
}

#[test]
fn a_stale_failure_does_not_undo_the_success_of_a_replay() {
    with_endpoint(Plan::standard(), Behaviour::HangsUntil(START + DAY), async |deployment, owner| {
        deployment.publish_many(0, 1).await;
        sleep(SECOND).await;
        behave(deployment, Behaviour::Healthy);
        owner.replay_one().await;
        sleep(HOUR).await;
        let requests = &deployment.world.ledger.lock().endpoints[0].requests;
        assert_eq!(requests.iter().map(|(_, succeeded)| *succeeded).collect::<Vec<_>>(), [false, true]);
    });
}

#[test]
fn a_delivery_that_is_owed_outlives_its_retention() {
    let mut plan = Plan { ttl_lag: SECOND, ..Plan::standard() };
    plan.settings.retention = HOUR;
    with_endpoint(plan, Behaviour::Healthy, async |deployment, owner| {
        owner.set_state(State::Paused).await;
        deployment.publish_many(0, 3).await;
        sleep(9 * DAY).await;
        owner.set_state(State::Active).await;
    });
}
