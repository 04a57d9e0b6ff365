//! Faults that the engine has had. Each is set up on purpose, since a seed's run shifts with every change.

use futures::future::join;
use hookspan_core::job::Include;
use hookspan_core::settings::Hosting;
use hookspan_core::time::{DAY, HOUR, MINUTE, SECOND, Time};
use tokio::time::sleep;

use super::{behave, with_endpoint};
use crate::fault::{Fault, Faults};
use crate::hosting::Deployment;
use crate::ledger::{Publication, Setup, State};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::workload::Owner;
use crate::world::START;

const DEAD: Behaviour = Behaviour::DeadBetween(START, Time::END);

fn with_faults(rates: &[(Fault, f64)]) -> Plan {
    Plan { faults: Faults::only(rates, 10 * MINUTE), ..Plan::standard() }
}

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
fn a_slow_read_does_not_let_a_request_past_a_pause() {
    with_endpoint(with_faults(&[(Fault::Slow, 0.2)]), Behaviour::Healthy, async |deployment, owner| {
        let toggle = async {
            for state in [State::Paused, State::Active].repeat(8) {
                sleep(3 * SECOND).await;
                owner.set_state(state).await;
            }
        };
        join(toggle, deployment.publish_steadily(0, SECOND / 5, START + 80 * SECOND)).await;
    });
}

#[test]
fn a_move_to_the_retries_queue_that_fails_but_happens_sends_nothing_twice() {
    let plan = with_faults(&[(Fault::Reorder, 0.8), (Fault::LostReply, 0.2)]);
    with_endpoint(plan, Behaviour::Slow(8 * SECOND), async |deployment, _| {
        deployment.publish_many(0, 100).await
    });
}

#[test]
fn a_write_that_the_sdk_sends_again_records_its_attempt_once() {
    let plan = with_faults(&[(Fault::Resend, 0.5), (Fault::Duplicate, 0.5)]);
    with_endpoint(plan, Behaviour::Healthy, async |deployment, _| deployment.publish_many(0, 30).await);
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
    // The sweep and the drain race for the delivery, and the seed decides which comes first.
    for seed in 0..6 {
        let plan =
            Plan { seed, hosting: Hosting::OneProcess, index_lag: 2 * SECOND, ..with_schedule(&[86_400]) };
        with_endpoint(plan, Behaviour::Healthy, async |deployment, owner| {
            deployment.publish_many(0, 5).await;
            sleep(DAY).await;
            behave(deployment, DEAD);
            // The fifth failure opens the circuit, which then has nothing to probe with for a day.
            let ids: Vec<_> = deployment.world.ledger.lock().deliveries.keys().copied().collect();
            for id in ids {
                owner.replay(id).await;
                sleep(SECOND).await;
            }
            behave(deployment, Behaviour::Healthy);
        });
    }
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

#[test]
fn a_replay_whose_write_the_sdk_sends_again_is_made_once() {
    with_endpoint(
        with_faults(&[(Fault::Resend, 0.3)]),
        Behaviour::FailsOnce(1),
        async |deployment, owner| {
            let ledger = &deployment.world.ledger;
            for _ in 0..40 {
                deployment.publish_many(0, 1).await;
                let (id, began) = (*ledger.lock().deliveries.keys().last().unwrap(), deployment.world.now());
                // The message for the retry, which the first replay makes needless, meets the second.
                for after in [SECOND / 2, SECOND * 24 / 5] {
                    deployment.world.sleep_until(began + after).await;
                    owner.replay(id).await;
                }
                sleep(8 * SECOND).await;
                assert!(ledger.lock().deliveries[&id].successes <= 2);
            }
        },
    );
}
