//! What an open circuit holds, and what it probes with.

use hookspan_core::ports::Index;
use hookspan_model::time::{DAY, HOUR, MINUTE, SECOND, Time};
use hookspan_model::words::Include;
use tokio::time::sleep;

use crate::backend::Role;
use crate::hosting::Deployment;
use crate::ledger::{Publication, Setup, State};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::tests::trap::{Call, Ending, Stage, Trap};
use crate::tests::{behave, with_endpoint};
use crate::workload::Owner;
use crate::world::START;

const DEAD: Behaviour = Behaviour::DeadBetween(START, Time::END);

fn with_schedule(seconds: &[u32]) -> Plan {
    let mut plan = Plan::standard();
    plan.settings.retry_schedule = seconds.iter().map(|wait| *wait * SECOND).collect();
    plan
}

/// Six deliveries fail twice, five seconds apart.
async fn open_the_circuit(deployment: &Deployment) {
    deployment.publish_many(0, 6).await;
    sleep(15 * SECOND).await;
    assert!(deployment.world.ledger.lock().endpoints.last().unwrap().circuit_opened);
}

#[test]
fn a_pause_does_not_shorten_the_time_that_a_circuit_holds_a_delivery() {
    with_endpoint(with_schedule(&[1, 600, 10, 10]), DEAD, async |deployment, owner| {
        deployment.publish_many(0, 1).await;
        for state in [State::Paused, State::Active] {
            sleep(5 * SECOND).await;
            owner.set_state(state).await;
        }
        sleep(3 * SECOND).await;
        open_the_circuit(deployment).await;
    });
}

#[test]
fn probes_go_on_after_the_whole_backlog_has_waited_out_a_retry_after() {
    with_endpoint(Plan::standard(), DEAD, async |deployment, _| {
        open_the_circuit(deployment).await;
        behave(deployment, Behaviour::BusyUntil(START + 12 * HOUR, DAY));
    });
}

#[test]
fn a_last_attempt_is_not_given_up_without_a_probe() {
    with_endpoint(with_schedule(&[86_400]), Behaviour::Healthy, async |deployment, owner| {
        let ledger = &deployment.world.ledger;
        deployment.publish_many(0, 5).await;
        sleep(DAY).await;
        behave(deployment, DEAD);
        // The fifth failure opens the circuit, which then has nothing to probe with for a day.
        let ids: Vec<_> = ledger.lock().deliveries.keys().copied().collect();
        for id in ids {
            owner.replay(id).await;
            sleep(2 * SECOND).await;
        }
        assert!(ledger.lock().endpoints[0].circuit_opened);
        behave(deployment, Behaviour::Healthy);
        sleep(HOUR).await;
        // The drain cannot list what is held, so the sweep comes to it first.
        let lists = [Role::Dispatch, Role::Sweep]
            .map(|role| Trap::set(deployment, role, Stage::Request, Call::List(Index::Endpoint)));
        lists.iter().for_each(|list| list.decide(Ending::Fails));
        lists[0].caught().await;
        sleep(3 * MINUTE).await;
        drop(lists);
        sleep(DAY).await;
        assert!(ledger.lock().deliveries.values().all(|delivery| delivery.successes == 2));
    });
}

#[test]
fn a_resume_does_not_probe_with_an_event_that_is_scheduled_for_later() {
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, _| {
        let later = Publication { deliver_at: Some(START + HOUR), ..Publication::new(0, START) };
        deployment.publish(deployment.intend(later), true).await;
        let setup = Setup::new("newer", Behaviour::DeadBetween(START, START + MINUTE));
        let owner = Owner::of(deployment, deployment.add_endpoint(0, setup).await);
        open_the_circuit(deployment).await;
        owner.start_job(Include::Missed).await;
        sleep(10 * SECOND).await;
        owner.resume().await;
    });
}
