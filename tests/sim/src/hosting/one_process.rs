//! `hookspan serve`: one process, whose queues end with it.

use std::cell::RefCell;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use crate::plan::Hosting;
use futures::future::{join, join3, select};
use hookspan_core::Engine;
use hookspan_core::flow::{Caps, Turns};
use hookspan_core::ports::Message;
use hookspan_model::id::Incarnation;
use hookspan_model::time::{DAY, SECOND};

use super::{Deployment, Process};
use crate::backend::{Link, QueueName, Role};
use crate::fault::Fault;

const CAPS: Caps = Caps { first: 4, endpoint: 256, project: 1024, total: 2048 };
const SWEEP_FOR: Duration = Duration::from_secs(3);

impl Deployment {
    pub(super) async fn keep_serving(self: Rc<Self>) {
        let world = &self.world;
        loop {
            let link = Link::new(world, Role::Serve);
            if let Some(Ok(engine)) = link.run(link.engine(Hosting::OneProcess)).await
                && *world.stopped_until.lock() <= world.now()
            {
                let process = (link.clone(), engine.clone());
                self.ready.borrow_mut()[Role::Serve as usize] = vec![process.clone()];
                link.run(join3(self.dispatch(&process), self.sweep(&engine), engine.sweep.recover())).await;
            }
            world.queues.purge_work();
            if world.strikes(Fault::PowerCut) {
                world.table.lock().cut_power(|unsynced| world.below(unsynced + 1), world.now());
            }
            tokio::time::sleep(world.millis(50, 5000)).await;
            world.wait_out_a_stop().await;
            world.note(Fault::Crash);
        }
    }

    async fn dispatch(self: &Rc<Self>, process: &Process) {
        let (world, queues) = (&self.world, &self.world.queues);
        let (turns, queue_names) =
            (Rc::new(RefCell::new(Turns::new(CAPS))), [QueueName::Deliveries, QueueName::Retries]);
        loop {
            // A message in memory stays hidden until it is settled.
            for receipt in queue_names
                .into_iter()
                .flat_map(|queue_name| queues.receive(queue_name, usize::MAX, DAY, world.now()))
            {
                let Some(received) = self.open(&receipt) else { continue };
                let endpoint = match &received.message {
                    Message::Delivery(task) => task.route.endpoint,
                    Message::Wake(_) => Incarnation(0),
                };
                turns.borrow_mut().push(received.message.project(), endpoint, (receipt, received));
            }
            for (turn, (receipt, received)) in std::iter::from_fn(|| turns.borrow_mut().start()) {
                let ((link, engine), turns, began) = (process.clone(), turns.clone(), world.now());
                self.spawn(|deployment| async move {
                    if let Some(dispatched) = link.run(engine.worker.handle(received, None)).await {
                        turns.borrow_mut().finish(
                            turn,
                            deployment.world.now().since(began),
                            dispatched.contact,
                        );
                        deployment.settle(&receipt, dispatched.verdict);
                    }
                });
            }
            let [first, second] = queue_names.map(|queue_name| {
                let queue = queues.at(queue_name, world.now());
                let next = if queue.can_receive() { Some(world.now()) } else { queue.next_visible() };
                world.wait(queues.changed(queue_name), next)
            });
            select(pin!(first), pin!(second)).await;
        }
    }

    async fn sweep(&self, engine: &Engine) {
        loop {
            let sweep = engine.sweep.run(Default::default(), engine.process.now() + SWEEP_FOR);
            if let (_, Ok(swept_until)) = join(sweep, engine.sweep.swept_until()).await {
                self.world.table.lock().purge(swept_until, self.world.now());
            }
            self.next_sweep(SECOND, || engine.process.now()).await;
        }
    }
}
