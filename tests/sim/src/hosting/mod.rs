//! What runs the engine: Lambda's functions, or one process that is started again whenever it ends.

mod functions;
mod mapping;
mod one_process;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::plan::Hosting;
use hookspan_core::Engine;
use hookspan_core::ports::{ADMIN_KEY_SECRET, Message, Received, Verdict, WorkQueue};
use hookspan_model::time::{HOUR, SECOND, Time, millis};
use hookspan_model::words::SecretStorage;

use crate::backend::{Link, QueueName, Receipt, Role};
use crate::fault::Fault;
use crate::ledger::Check;
use crate::world::{START, World};

pub const ADMIN_KEY: &str = "hsk_the-admin-key-of-the-simulator";

/// Counted from the receive.
const LONGEST_VISIBILITY: Duration = Duration::from_secs(12 * HOUR.as_secs());

type Process = (Arc<Link>, Engine);

pub struct Deployment {
    pub world: Arc<World>,
    hosting: Cell<Hosting>,
    /// The processes that can take work, by role.
    ready: RefCell<[Vec<Process>; Role::Inspector as usize]>,
}

impl Deployment {
    pub fn start(world: &Arc<World>) -> Rc<Self> {
        world.vault.lock().put(ADMIN_KEY_SECRET, "first", ADMIN_KEY.into(), START);
        let deployment = Rc::new(Self {
            world: world.clone(),
            hosting: Cell::new(world.plan.hosting),
            ready: RefCell::default(),
        });
        if world.plan.is_one_process() {
            deployment.spawn(Self::keep_serving);
        } else {
            deployment.spawn(Self::sweep_each_minute);
            for queue_name in [QueueName::Deliveries, QueueName::Retries, QueueName::Intake] {
                deployment.spawn(|deployment| deployment.map(queue_name));
            }
        }
        deployment.spawn(Self::wreak_havoc);
        deployment
    }

    pub fn spawn<F: Future<Output = ()> + 'static>(self: &Rc<Self>, task: impl FnOnce(Rc<Self>) -> F) {
        self.world.spawn(task(self.clone()));
    }

    /// Serves one request. `None` if no reply comes.
    pub async fn request<T>(&self, role: Role, work: impl AsyncFnOnce(&Engine) -> T) -> Option<T> {
        if !self.world.plan.is_one_process() {
            return self.invoke(role, async |engine, _| work(engine).await).await;
        }
        let (link, engine) = self.ready.borrow()[Role::Serve as usize].first().cloned()?;
        link.run(work(&engine)).await
    }

    /// Deploys the other `SecretStorage`. Invocations that are running go on with the old one.
    pub fn switch_secret_storage(&self) {
        if let Hosting::Functions(old) = self.hosting.get() {
            let sealed = old == SecretStorage::Sealed;
            let new = if sealed { SecretStorage::SecretsManager } else { SecretStorage::Sealed };
            self.hosting.set(Hosting::Functions(new));
            self.ready.take();
        }
    }

    /// Ends every process and empties the work queues. Returns when the service may start again.
    pub async fn stop_for(&self, length: Duration) {
        let world = &self.world;
        *world.stopped_until.lock() = world.now() + length;
        self.ready.take().into_iter().flatten().for_each(|(link, _)| link.end());
        world.queues.purge_work();
        world.note(Fault::Stop);
        world.wait_out_a_stop().await;
        world.note(Fault::Stop);
        world.written.notify_one();
    }

    /// The faults that come of no call.
    async fn wreak_havoc(self: Rc<Self>) {
        let world = &self.world;
        while world.now() < START + world.plan.faults.last_for {
            world.idle(20 * SECOND).await;
            if world.strikes(Fault::Purge) {
                world.queues.purge_work();
            }
            if world.strikes(Fault::Outage) {
                *world.outage_until.lock() = world.now() + world.up_to(90 * SECOND);
            }
        }
    }

    /// Waits for the next tick at which something is due. The sweeps in between would find nothing.
    async fn next_sweep(&self, every: Duration, engine_time: impl Fn() -> Time) {
        let world = &self.world;
        loop {
            let now = world.now();
            world.sleep_until(Time(now.0 - now.0 % millis(every)) + every).await;
            let due = world.table.lock().at(world.now()).next_due();
            let due_in = due.map(|due| (due - world.plan.skew).since(engine_time()));
            if due_in == Some(Duration::ZERO) {
                return;
            }
            world.wait(&world.written, due_in.map(|due_in| world.now() + due_in - every)).await;
        }
    }

    fn open(&self, receipt: &Receipt) -> Option<Received> {
        let queue = if receipt.queue_name == QueueName::Deliveries {
            WorkQueue::Deliveries
        } else {
            WorkQueue::Retries
        };
        let message = Message::decode(&receipt.body).map_err(|error| self.world.fail(Check::NoFaults, error));
        Some(Received { queue, message: message.ok()?, receives: receipt.receives })
    }

    fn settle(&self, receipt: &Receipt, verdict: Verdict) {
        let world = &self.world;
        let until = match verdict {
            // Deleting it has failed, so it comes back.
            Verdict::Done if world.strikes(Fault::Duplicate) => return,
            Verdict::Done => None,
            Verdict::Later(wait) => Some(world.now() + world.plan.as_queued(wait)),
            Verdict::Fault(reason) => {
                world.ledger.lock().note_refusal(receipt, &reason, world.now());
                None
            }
        };
        if until > Some(receipt.received_at + LONGEST_VISIBILITY) {
            world.fail(Check::Limits, "a message is hidden for over 12 hours");
        }
        world.queues.settle(receipt, until);
    }
}
