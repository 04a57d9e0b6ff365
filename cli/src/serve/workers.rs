//! What runs beside the API: dispatch, recovery, the sweep and the purge.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use hookspan_core::ports::{Contact, Dispatched, Inbox, Received, Verdict};
use hookspan_core::process::Counter;
use hookspan_core::{Engine, Share};
use hookspan_embedded::{MemoryQueue, Receipt, SqliteTable};
use hookspan_model::time::SECOND;
use tokio::time::sleep;

use super::server::Tasks;

const SWEEP_EVERY: Duration = SECOND;
const PURGE_EVERY: Duration = Duration::from_secs(2);
/// A sweep with more to do starts again at once, so this only bounds the wait for a stop.
const SWEEP_FOR: Duration = Duration::from_secs(3);

pub fn spawn(tasks: &Tasks, engine: &Engine, queue: MemoryQueue, table: Arc<SqliteTable>) {
    let stopping = || tasks.stopping.clone();
    tasks.running.spawn(stopping().run_until_cancelled_owned(dispatch(engine.clone(), queue, tasks.clone())));
    tasks.running.spawn(stopping().run_until_cancelled_owned(recover(engine.clone())));
    tasks.running.spawn(stopping().run_until_cancelled_owned(purge(engine.clone(), table)));
    tasks.running.spawn(sweep(engine.clone(), tasks.clone()));
}

async fn dispatch(engine: Engine, queue: MemoryQueue, tasks: Tasks) {
    while let Ok(messages) = queue.receive().await {
        for (receipt, received) in messages {
            tasks.running.spawn(handle(engine.clone(), queue.clone(), receipt, received));
        }
        // Starting one batch a lap of the run queue keeps that queue short when the processor is the limit.
        tokio::task::yield_now().await;
    }
}

async fn handle(engine: Engine, queue: MemoryQueue, receipt: Receipt, received: Received) {
    // A turn that was never settled would narrow its endpoint's window for good.
    let dispatched =
        AssertUnwindSafe(engine.worker.handle(received, None)).catch_unwind().await.unwrap_or_else(|_| {
            Dispatched { verdict: Verdict::Fault("handling it panicked".into()), contact: Contact::None }
        });
    if matches!(dispatched.verdict, Verdict::Fault(_)) {
        engine.process.metrics.add(Counter::Faults, 1);
    }
    if let Err(error) = queue.settle(receipt, dispatched).await {
        engine.process.report("settle a message", &error.into());
    }
}

/// If this fails, the sweep still finds what is owed, only later.
async fn recover(engine: Engine) {
    if let Err(error) = engine.sweep.recover().await {
        engine.process.report("queue what the last run owed", &error);
    }
}

async fn sweep(engine: Engine, tasks: Tasks) {
    while !tasks.stopping.is_cancelled() {
        let (began, next) = (engine.process.now(), sleep(SWEEP_EVERY));
        match AssertUnwindSafe(engine.sweep.run(Share::default(), began + SWEEP_FOR)).catch_unwind().await {
            // The wait below is over already if the sweep ran out of time.
            Ok(Ok(_)) => {}
            Ok(Err(error)) => engine.process.report("sweep", &error),
            Err(_) => tracing::error!("the sweep panicked"),
        }
        tasks.stopping.run_until_cancelled(next).await;
    }
}

/// The sweep extends the life of whatever is still owed, so only what expired before all that it has left to do may go.
async fn purge(engine: Engine, table: Arc<SqliteTable>) {
    loop {
        sleep(PURGE_EVERY).await;
        let purge = async { Ok(table.purge(engine.sweep.swept_until().await?).await?) };
        if let Err(error) = purge.await {
            engine.process.report("delete what has expired", &error);
        }
    }
}
