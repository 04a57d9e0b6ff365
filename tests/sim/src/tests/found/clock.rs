//! A function whose idea of the time is wrong.

use hookspan_core::ports::{Message, Received, Verdict, WorkQueue};
use hookspan_model::time::{HOUR, MINUTE, SECOND};
use tokio::time::sleep;

use super::answers;
use crate::backend::{Link, QueueName, Role};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::tests::with_endpoint;

#[test]
fn a_function_whose_clock_correction_is_stale_gets_as_far_as_the_reply_that_mends_it() {
    // The mapping runs nothing, or a function with a right clock would do the work.
    let plan = Plan { concurrency: [0, 2, 2], ..Plan::standard() };
    with_endpoint(plan, Behaviour::Healthy, async |deployment, _| {
        let world = &deployment.world;
        let link = Link::new(world, Role::Dispatch);
        let engine = link.engine(world.plan.hosting).await.unwrap();
        // This leaves the correction of a clock that was two hours slow, and has been put right since.
        link.clock.check(world.now(), world.now() + 2 * HOUR);
        deployment.publish_many(0, 1).await;
        // The first batch may do no more than mend the clock.
        for _ in 0..2 {
            sleep(SECOND).await;
            for receipt in world.queues.receive(QueueName::Deliveries, 10, SECOND, world.now()) {
                let (queue, message) = (WorkQueue::Deliveries, Message::decode(&receipt.body).unwrap());
                let batch = vec![Received { queue, message, receives: receipt.receives }];
                engine.worker.handle_batch(batch, world.now() + MINUTE).await;
            }
        }
        assert_eq!(answers(deployment), [true]);
        world.queues.purge_work();
    });
}

#[test]
fn a_batch_gets_its_whole_time_once_a_fast_clock_is_put_right() {
    let plan = Plan { concurrency: [0, 2, 2], ..Plan::standard() };
    with_endpoint(plan, Behaviour::Slow(5 * SECOND), async |deployment, _| {
        let world = &deployment.world;
        let link = Link::new(world, Role::Dispatch);
        let engine = link.engine(world.plan.hosting).await.unwrap();
        link.clock.check(world.now(), world.now() + 2 * HOUR);
        deployment.publish_many(0, 1).await;
        sleep(SECOND).await;
        let receipt = world.queues.receive(QueueName::Deliveries, 1, MINUTE, world.now()).remove(0);
        let (queue, message) = (WorkQueue::Deliveries, Message::decode(&receipt.body).unwrap());
        let batch = vec![Received { queue, message, receives: 1 }];
        assert_eq!(engine.worker.handle_batch(batch, world.now() + MINUTE).await, [Verdict::Done]);
        world.queues.purge_work();
    });
}
