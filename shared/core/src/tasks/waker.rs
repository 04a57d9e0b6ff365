//! Having a task run at its time, and not at the next sweep. A wake that is lost only makes it late.

use std::sync::Arc;
use std::time::Duration;

use hookspan_model::Result;
use hookspan_model::id::Incarnation;

use crate::ports::{Expect, ItemKey, Message, Outgoing, Queue, Wake, WorkQueue};
use crate::process::Process;
use crate::store::{Put, Record, Store, Stored, item_keys};

/// A chain of wakes ends here, and the next sweep starts a new one.
const MOST_HOPS: u32 = 5000;

#[derive(Clone)]
pub struct Waker {
    pub store: Store,
    pub queue: Arc<dyn Queue>,
    pub process: Process,
}

impl Waker {
    /// Stores a task, and wakes it.
    pub async fn start<R: Record>(&self, task: R, expect: Expect) -> Result<Put<R>> {
        let put = self.store.put(task, expect).await?;
        if let Put::Done(stored) = &put {
            self.wake(stored, 0).await;
        }
        Ok(put)
    }

    /// Does nothing if the sweep would be in time.
    pub(super) async fn wake(&self, task: &Stored<impl Record>, hops: u32) {
        let Some(delay) = task.due().map(|due| due.since(self.process.now())) else { return };
        if hops < MOST_HOPS && delay < self.store.capabilities.sweep_gap {
            let item: ItemKey = task.key();
            let project = item_keys::project_in(&item).parse().unwrap_or(Incarnation(0));
            self.send(vec![Wake { project, item, revision: task.revision, hops }], delay).await;
        }
    }

    pub async fn send(&self, wakes: Vec<Wake>, delay: Duration) {
        // The retries queue gathers batches, which can take many seconds when it is quiet.
        let outgoing = |wake| Outgoing { queue: WorkQueue::Deliveries, delay, message: Message::Wake(wake) };
        if !wakes.is_empty() {
            self.process
                .tolerate("wake a task", self.queue.send(wakes.into_iter().map(outgoing).collect()).await);
        }
    }
}
