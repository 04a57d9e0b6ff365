//! A call that is slow, fails or is sent again, while something else happens.

use futures::future::join;
use hookspan_core::ports::{Index, WorkQueue};
use hookspan_model::id::DeliveryId;
use hookspan_model::time::{MINUTE, SECOND};
use hookspan_model::words::Include;
use tokio::time::sleep;

use super::answers;
use crate::backend::Role;
use crate::hosting::Deployment;
use crate::ledger::{Setup, State};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::tests::trap::{Call, Ending, Stage, Trap};
use crate::tests::with_endpoint;
use crate::workload::Owner;
use crate::world::START;

async fn publish_one(deployment: &Deployment) -> DeliveryId {
    deployment.publish_many(0, 1).await;
    *deployment.world.ledger.lock().deliveries.keys().last().unwrap()
}

/// The reply, which shows the endpoint as active, comes over a second after the pause was acknowledged.
async fn pause_during(read: Trap, deployment: &Deployment, owner: Owner<'_>) {
    read.caught().await;
    owner.set_state(State::Paused).await;
    sleep(SECOND * 3 / 2).await;
    read.release(Ending::GoesOn);
    sleep(10 * SECOND).await;
    assert!(answers(deployment).is_empty(), "a request left during the pause");
    owner.set_state(State::Active).await;
}

#[test]
fn a_slow_read_does_not_let_a_request_past_a_pause() {
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, owner| {
        let read = Trap::set(deployment, Role::Dispatch, Stage::Reply, Call::Read("endpoints#"));
        publish_one(deployment).await;
        pause_during(read, deployment, owner).await;
    });
}

#[test]
fn a_second_slow_read_does_not_let_a_request_past_a_pause() {
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, owner| {
        let first = Trap::set(deployment, Role::Dispatch, Stage::Reply, Call::Read("endpoints#"));
        publish_one(deployment).await;
        first.caught().await;
        sleep(2 * SECOND).await;
        let second = Trap::set(deployment, Role::Dispatch, Stage::Reply, Call::Read("project#"));
        first.release(Ending::GoesOn);
        pause_during(second, deployment, owner).await;
    });
}

#[test]
fn a_move_to_the_retries_queue_that_fails_but_happens_sends_nothing_twice() {
    with_endpoint(Plan::standard(), Behaviour::Slow(8 * SECOND), async |deployment, _| {
        publish_one(deployment).await;
        sleep(SECOND).await;
        // The first request marks the endpoint as slow while the second message is on its way, so that is moved.
        let message = Trap::set(deployment, Role::Ingest, Stage::Request, Call::Send(WorkQueue::Deliveries));
        let send = Trap::set(deployment, Role::Dispatch, Stage::Reply, Call::Send(WorkQueue::Retries));
        let hold_up = async {
            message.caught().await;
            sleep(2 * SECOND).await;
            message.release(Ending::GoesOn);
        };
        join(publish_one(deployment), hold_up).await;
        send.caught().await;
        send.release(Ending::Fails);
        sleep(10 * MINUTE).await;
        assert_eq!(answers(deployment), [true; 2]);
    });
}

#[test]
fn a_write_that_the_sdk_sends_again_records_its_attempt_once() {
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, owner| {
        let record = Trap::set(deployment, Role::Dispatch, Stage::Reply, Call::Write("log#"));
        let id = publish_one(deployment).await;
        record.caught().await;
        assert_eq!(answers(deployment), [true], "the write that is held is not the attempt's record");
        // The row changes, so the second try seems to lose. `Attempts` then counts the records.
        owner.replay(id).await;
        record.release(Ending::IsResent);
    });
}

#[test]
fn a_replay_whose_write_the_sdk_sends_again_is_made_once() {
    for is_finished in [false, true] {
        with_endpoint(Plan::standard(), Behaviour::FailsOnce(1), async |deployment, owner| {
            let id = publish_one(deployment).await;
            sleep(SECOND).await;
            if is_finished {
                owner.replay(id).await;
            }
            sleep(SECOND).await;
            // The message for the retry makes the replay's attempt between the two tries of its write.
            let retry = Trap::set(deployment, Role::Dispatch, Stage::Request, Call::Read("log#"));
            retry.caught().await;
            let write = Trap::set(deployment, Role::Api, Stage::Reply, Call::Write("log#"));
            let expected: &[bool] = if is_finished { &[false, true, true] } else { &[false, true] };
            let overtake = async {
                write.caught().await;
                sleep(SECOND / 10).await;
                retry.release(Ending::GoesOn);
                sleep(SECOND).await;
                assert_eq!(answers(deployment), expected, "the replay is not over yet");
                write.release(Ending::IsResent);
            };
            join(owner.replay(id), overtake).await;
            sleep(10 * MINUTE).await;
            assert_eq!(answers(deployment), expected);
        });
    }
}

#[test]
fn a_stale_drain_does_not_kill_a_delivery_that_came_after_the_endpoint_was_active_again() {
    with_endpoint(Plan::standard(), Behaviour::FailsOnce(1), async |deployment, owner| {
        let list = Trap::set(deployment, Role::Dispatch, Stage::Request, Call::List(Index::Endpoint));
        owner.set_state(State::Disabled).await;
        list.caught().await;
        owner.set_state(State::Active).await;
        // Its first attempt fails, which puts it in the index that the drain is about to read.
        publish_one(deployment).await;
        sleep(SECOND).await;
        assert_eq!(answers(deployment), [false]);
        list.release(Ending::GoesOn);
        sleep(MINUTE).await;
        assert_eq!(answers(deployment), [false, true]);
    });
}

#[test]
fn a_job_that_repeats_a_step_replays_nothing_again_although_another_job_came_between() {
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, owner| {
        publish_one(deployment).await;
        // A job that cannot store its progress repeats its step.
        let progress = Trap::set(deployment, Role::Dispatch, Stage::Request, Call::Write("jobs#"));
        progress.decide(Ending::Fails);
        for _ in 0..2 {
            sleep(10 * SECOND).await;
            owner.start_job(Include::All).await;
        }
        progress.caught().await;
        sleep(10 * SECOND).await;
        drop(progress);
        sleep(10 * MINUTE).await;
        assert_eq!(answers(deployment), [true; 3]);
    });
}

#[test]
fn a_task_whose_step_fails_after_one_that_was_stored_does_not_wait_for_the_sweep() {
    const EVENTS: usize = 30;
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, _| {
        deployment.publish_many(0, EVENTS).await;
        // The limit makes the job take several steps.
        let setup = Setup { rate_limit: Some(2.0), ..Setup::new("newer", Behaviour::Healthy) };
        let (world, newer) = (&deployment.world, deployment.add_endpoint(0, setup).await);
        // Sweeps come on the minute.
        world.sleep_until(START + MINUTE + 5 * SECOND).await;
        let stored = Trap::set(deployment, Role::Dispatch, Stage::Reply, Call::Write("jobs#"));
        Owner::of(deployment, newer).start_job(Include::Missed).await;
        stored.caught().await;
        let next = Trap::set(deployment, Role::Dispatch, Stage::Request, Call::Write("jobs#"));
        stored.release(Ending::GoesOn);
        next.caught().await;
        next.release(Ending::Fails);
        world.sleep_until(START + 2 * MINUTE - SECOND).await;
        assert_eq!(world.ledger.lock().endpoints[newer].requests.len(), EVENTS);
    });
}

#[test]
fn a_project_is_not_spread_again_for_what_it_wrote_before_the_last_spread() {
    with_endpoint(Plan::standard(), Behaviour::Healthy, async |deployment, _| {
        let world = &deployment.world;
        deployment.publish_at_once(0, 400).await;
        // The first refusal spreads the project. Later ones on the old shard still find that burst in it.
        let write = Trap::set(deployment, Role::Ingest, Stage::Request, Call::Write("log#"));
        write.decide(Ending::Fails);
        deployment.publish_steadily(0, SECOND / 100, world.now() + SECOND).await;
        sleep(SECOND).await;
        let table = world.table.lock();
        let project = table.items().find(|item| item.key.partition == "project#project").unwrap();
        assert!(project.body.contains(r#""shards":4,"#), "{}", project.body);
    });
}
