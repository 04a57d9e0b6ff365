//! Stops chosen calls to the table or the queues, so that a test decides what happens meanwhile and how they end.

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use hookspan_core::ports::{
    DeadLetter, Durability, Index, IndexEntry, Item, ItemKey, Outgoing, PortError, PortResult, Ports, Queue,
    Range, Slice, Table, WorkQueue, Write, Written,
};
use hookspan_model::time::DAY;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::backend::Role;
use crate::hosting::Deployment;

/// An item is named by the start of its partition.
#[derive(Clone, Copy, Debug)]
pub enum Call<'a> {
    Read(&'a str),
    Write(&'a str),
    List(Index),
    Send(WorkQueue),
}

impl Call<'_> {
    fn covers(self, made: Call<'_>) -> bool {
        match (self, made) {
            (Self::Read(start), Call::Read(own)) | (Self::Write(start), Call::Write(own)) => {
                own.starts_with(start)
            }
            (Self::List(index), Call::List(own)) => index == own,
            (Self::Send(queue), Call::Send(own)) => queue == own,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// The call has had no effect yet.
    Request,
    /// It has had its effect, and the caller does not know.
    Reply,
}

#[derive(Clone, Copy)]
pub enum Ending {
    GoesOn,
    Fails,
    /// The SDK makes the call again, and the caller gets the second reply.
    IsResent,
}

struct Catch {
    role: Role,
    stage: Stage,
    call: Call<'static>,
    caught: watch::Sender<bool>,
    ending: watch::Sender<Option<Ending>>,
}

/// Holds every such call until it is told how they end. Once it is dropped, calls go on as usual.
pub struct Trap(Arc<Catch>);

impl Trap {
    pub fn set(deployment: &Deployment, role: Role, stage: Stage, call: Call<'static>) -> Self {
        let catch =
            Arc::new(Catch { role, stage, call, caught: Default::default(), ending: Default::default() });
        deployment.world.traps.0.lock().push(Arc::downgrade(&catch));
        Self(catch)
    }

    /// Panics if no such call comes, since the test would then prove nothing.
    pub async fn caught(&self) {
        let (Catch { role, call, .. }, mut caught) = (&*self.0, self.0.caught.subscribe());
        let came = timeout(2 * DAY, caught.wait_for(|caught| *caught)).await.is_ok();
        assert!(came, "{role:?} never made the call {call:?}");
    }

    /// Holds for the calls that are waiting, and for all that come until the trap is dropped.
    pub fn decide(&self, ending: Ending) {
        self.0.ending.send_replace(Some(ending));
    }

    pub fn release(self, ending: Ending) {
        self.decide(ending);
    }
}

#[derive(Clone, Default)]
pub struct Traps(Arc<Mutex<Vec<Weak<Catch>>>>);

impl Traps {
    pub fn around(&self, role: Role, ports: Ports) -> Ports {
        let trapped = Arc::new(Trapped { traps: self.clone(), role, table: ports.table, queue: ports.queue });
        Ports { table: trapped.clone(), queue: trapped, ..ports }
    }
}

struct Trapped {
    traps: Traps,
    role: Role,
    table: Arc<dyn Table>,
    queue: Arc<dyn Queue>,
}

impl Trapped {
    async fn ending(&self, stage: Stage, calls: &[Call<'_>]) -> Ending {
        let catches = |catch: &Arc<Catch>| {
            (catch.role, catch.stage) == (self.role, stage)
                && calls.iter().any(|call| catch.call.covers(*call))
        };
        let Some(mut ending) =
            self.traps.0.lock().iter().filter_map(Weak::upgrade).find(catches).map(|catch| {
                catch.caught.send_replace(true);
                catch.ending.subscribe()
            })
        else {
            return Ending::GoesOn;
        };
        ending.wait_for(Option::is_some).await.ok().and_then(|ending| *ending).unwrap_or(Ending::GoesOn)
    }

    async fn pass<T, F>(&self, calls: &[Call<'_>], make: impl Fn() -> F) -> PortResult<T>
    where
        F: Future<Output = PortResult<T>>,
    {
        if let Ending::Fails = self.ending(Stage::Request, calls).await {
            return Err(PortError::Throttled("too many requests".into()));
        }
        let reply = make().await;
        match self.ending(Stage::Reply, calls).await {
            Ending::GoesOn => reply,
            Ending::Fails => Err(PortError::Unavailable("timed out".into())),
            Ending::IsResent => make().await,
        }
    }
}

#[async_trait]
impl Table for Trapped {
    async fn get(&self, key: &ItemKey) -> PortResult<Option<Item>> {
        self.pass(&[Call::Read(&key.partition)], || self.table.get(key)).await
    }

    async fn range(&self, range: &Range) -> PortResult<Slice<Item>> {
        self.pass(&[Call::Read(&range.partition)], || self.table.range(range)).await
    }

    async fn index_range(&self, index: Index, range: &Range) -> PortResult<Slice<IndexEntry>> {
        self.pass(&[Call::List(index)], || self.table.index_range(index, range)).await
    }

    async fn write(&self, write: Write, durability: Durability) -> PortResult<Written> {
        self.pass(&[Call::Write(&write.key().partition)], || self.table.write(write.clone(), durability))
            .await
    }

    async fn transact(&self, writes: Vec<Write>) -> PortResult<bool> {
        let calls: Vec<_> = writes.iter().map(|write| Call::Write(&write.key().partition)).collect();
        self.pass(&calls, || self.table.transact(writes.clone())).await
    }
}

#[async_trait]
impl Queue for Trapped {
    async fn send(&self, messages: Vec<Outgoing>) -> PortResult<()> {
        let calls: Vec<_> = messages.iter().map(|message| Call::Send(message.queue)).collect();
        self.pass(&calls, || self.queue.send(messages.clone())).await
    }

    async fn send_dead_letters(&self, letters: Vec<DeadLetter>) -> PortResult<()> {
        self.queue.send_dead_letters(letters).await
    }

    async fn waiting(&self) -> PortResult<u64> {
        self.queue.waiting().await
    }
}
