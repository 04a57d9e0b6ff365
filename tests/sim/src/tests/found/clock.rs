//! A function whose idea of the time is wrong.

use hookspan_core::message::Message;
use hookspan_core::ports::{Received, WorkQueue};
use hookspan_core::time::{HOUR, MINUTE, SECOND};
use tokio::time::sleep;

use super::answers;
use crate::backend::{Lane, Link, Role};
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
            for receipt in world.queues.receive(Lane::Deliveries, 10, SECOND, world.now()) {
                let (queue, message) = (WorkQueue::Deliveries, Message::decode(&receipt.body).unwrap());
                let batch = vec![Received { queue, message, receives: receipt.receives }];
                engine.dispatch_batch(batch, world.now() + MINUTE).await;
            }
        }
        assert_eq!(answers(deployment), [true]);
        world.queues.purge_work();
    });
}
