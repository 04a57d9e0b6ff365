//! One process's way to the back end. Every call takes time and can go wrong, and the process can end at any.

use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use crate::plan::Hosting;
use futures::future::{Either, select};
use hookspan_core::Engine;
use hookspan_core::ports::{Capabilities, Clock, PortError, PortResult, Ports};
use hookspan_core::process::clock::CorrectedClock;
use hookspan_core::settings::Settings;
use hookspan_core::timing::TABLE_CALL;
use hookspan_model::time::{Time, millis};
use hookspan_model::words::SecretStorage;
use tokio::sync::Notify;
use tokio::time::sleep;

use crate::fault::Fault;
use crate::world::World;

/// How long the SDK waits before it sends a request again.
const TRY_TIMEOUT: Duration = Duration::from_millis(1400);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Ingest,
    Api,
    Intake,
    Dispatch,
    Sweep,
    Serve,
    /// The simulator's own reader, whose calls are instant and never fail.
    Inspector,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Table,
    Other,
}

/// A process's own clock.
pub struct LocalClock {
    world: Arc<World>,
    /// How far it is ahead of the slowest possible one.
    ahead: Duration,
    /// Whether it has the world's clock error.
    pub is_wrong: AtomicBool,
}

impl Clock for LocalClock {
    fn now(&self) -> Time {
        let right = self.world.now() + self.ahead - self.world.plan.skew / 2;
        let error = if self.is_wrong.load(Relaxed) { self.world.clock_error() } else { 0 };
        Time(right.0.saturating_add_signed(error))
    }
}

pub struct Link {
    pub(super) world: Arc<World>,
    pub(super) role: Role,
    pub clock: Arc<CorrectedClock<LocalClock>>,
    ended: AtomicBool,
    ending: Notify,
}

impl Link {
    pub fn new(world: &Arc<World>, role: Role) -> Arc<Self> {
        let ahead = world.plan.skew * world.below(3) as u32 / 2;
        let own = LocalClock { world: world.clone(), ahead, is_wrong: world.plan.is_one_process().into() };
        let clock = Arc::new(CorrectedClock::new(own));
        Arc::new(Self { world: world.clone(), role, clock, ended: false.into(), ending: Notify::new() })
    }

    pub async fn engine(self: &Arc<Self>, hosting: Hosting) -> hookspan_model::Result<Engine> {
        let (capabilities, secret_storage) = match hosting {
            Hosting::Functions(storage) => (Capabilities::AWS, storage),
            Hosting::OneProcess => (Capabilities::EMBEDDED, SecretStorage::Sealed),
        };
        let ports = Ports {
            capabilities,
            table: self.clone(),
            queue: self.clone(),
            vault: self.clone(),
            sender: self.clone(),
            clock: self.clock.clone(),
            random: self.clone(),
        };
        #[cfg(test)]
        let ports = self.world.traps.around(self.role, ports);
        Engine::start(ports, Settings { secret_storage, ..self.world.plan.settings.clone() }).await
    }

    /// Waits for a reply that AWS has just sent, and shows its date to the process's clock.
    async fn await_reply(&self, sent: Time, back: Duration) {
        let date = Time(self.world.now().seconds() * 1000);
        pause(back).await;
        if !self.world.plan.is_one_process() {
            self.clock.check(sent, date);
        }
    }

    /// `None` if the process ends first, in which case the work is dropped where it stands.
    pub async fn run<T>(&self, work: impl Future<Output = T>) -> Option<T> {
        let ending = pin!(self.ending.notified());
        if self.has_ended() {
            return None;
        }
        match select(ending, Box::pin(work)).await {
            Either::Right((output, _)) if !self.has_ended() => Some(output),
            _ => None,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Relaxed)
    }

    pub fn end(&self) {
        self.ended.store(true, Relaxed);
        self.ending.notify_waiters();
    }

    pub(super) fn strikes(&self, fault: Fault) -> bool {
        self.role != Role::Inspector && self.world.strikes(fault)
    }

    /// Never returns if the process ends here, or has ended.
    pub(super) async fn may_crash(&self) {
        if self.has_ended() || self.strikes(Fault::Crash) {
            self.end();
            std::future::pending::<()>().await;
        }
    }

    /// The time to the service and the time back, which together are at most `most`.
    fn latency(&self, writes: bool, most: Duration) -> (Duration, Duration) {
        let world = &self.world;
        if self.strikes(Fault::Slow) {
            let whole = world.millis(millis(most) / 10, millis(most));
            let there = world.pick(&[Duration::ZERO, whole / 2, whole]);
            return (there, whole - there);
        }
        match (self.role, writes) {
            (Role::Inspector, _) | (Role::Serve, false) => Default::default(),
            (Role::Serve, true) => (world.millis(1, 2), Duration::ZERO),
            (_, false) => (Duration::ZERO, world.millis(2, 6)),
            (_, true) => (world.millis(1, 6), world.millis(0, 3)),
        }
    }

    async fn refusal(&self, service: Service) -> PortResult<()> {
        let out = self.world.now() < *self.world.outage_until.lock();
        let out = out && service == Service::Table && self.role != Role::Inspector;
        if out {
            self.world.note(Fault::Outage);
        }
        if out || self.strikes(Fault::Throttle) {
            sleep(self.world.millis(5, 1000)).await;
            return Err(PortError::Throttled("too many requests".into()));
        }
        Ok(())
    }

    pub(super) async fn read<T>(&self, service: Service, read: impl FnOnce(&World) -> T) -> PortResult<T> {
        self.may_crash().await;
        self.refusal(service).await?;
        let ((there, back), sent) = (self.latency(false, TABLE_CALL), self.clock.own.now());
        pause(there).await;
        let found = read(&self.world);
        self.await_reply(sent, back).await;
        Ok(found)
    }

    /// The whole call ends within `limit`. `resendable` says that a second try has its effect again.
    pub(super) async fn write<T>(
        &self,
        service: Service,
        (limit, resendable): (Duration, bool),
        effect: impl Fn(&World) -> T + Send + 'static,
    ) -> PortResult<T> {
        self.may_crash().await;
        self.refusal(service).await?;
        let ((there, back), sent) = (self.latency(true, limit), self.clock.own.now());
        if self.role != Role::Serve && self.strikes(Fault::Crash) {
            // The request has left, and lands although its sender is gone.
            let (world, lands_in) = (self.world.clone(), self.world.up_to(limit));
            tokio::spawn(async move {
                sleep(lands_in).await;
                effect(&world);
            });
            self.end();
            return std::future::pending().await;
        }
        pause(there).await;
        if self.has_ended() {
            return std::future::pending().await;
        }
        let mut result = effect(&self.world);
        if self.strikes(Fault::LostReply) {
            sleep(self.world.up_to(limit - there)).await;
            let errors: [fn(String) -> PortError; 2] = [PortError::Unavailable, PortError::Throttled];
            return Err(self.world.pick(&errors)("timed out".into()));
        }
        if resendable && there + back + TRY_TIMEOUT < limit && self.strikes(Fault::Resend) {
            sleep(TRY_TIMEOUT).await;
            result = effect(&self.world);
        }
        self.await_reply(sent, back).await;
        self.may_crash().await;
        Ok(result)
    }
}

async fn pause(duration: Duration) {
    if !duration.is_zero() {
        sleep(duration).await;
    }
}
