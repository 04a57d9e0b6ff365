//! Lambda: each process runs one invocation at a time, under its function's timeout.

use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;

use hookspan_core::{Engine, Share};
use hookspan_model::time::{MINUTE, SECOND, Time};
use tokio::time::{sleep, timeout};

use super::Deployment;
use crate::backend::{Link, Role};
use crate::fault::Fault;

/// What a function keeps back from its time, to settle messages and reply.
const CLOSING_SECONDS: u32 = 5;

pub(super) fn timeout_seconds(role: Role) -> u32 {
    match role {
        Role::Dispatch => 60,
        Role::Sweep => 55,
        _ => 30,
    }
}

impl Deployment {
    /// The work is given its deadline. `None` if the process crashes or times out.
    pub(super) async fn invoke<T>(
        &self,
        role: Role,
        work: impl AsyncFnOnce(&Engine, Time) -> T,
    ) -> Option<T> {
        let (world, hosting) = (&self.world, self.hosting.get());
        let warm = {
            let ready = &mut self.ready.borrow_mut()[role as usize];
            // Now and then Lambda starts a process although one is free.
            let reused = ready.len() > 3 || (!ready.is_empty() && world.odds(0.95));
            reused.then(|| ready.swap_remove(world.below(ready.len())))
        };
        let (link, engine) = match warm {
            Some(process) => process,
            None => {
                sleep(world.millis(30, 150)).await;
                let link = Link::new(world, role);
                let engine = link.engine(hosting).await.ok()?;
                (link, engine)
            }
        };
        // A function may wake with a wrong clock. Its deadline is by Lambda's own.
        link.clock.own.is_wrong.store(world.clock_error() != 0 && world.odds(0.5), Relaxed);
        let limit = timeout_seconds(role) * SECOND;
        let deadline = world.now() + limit - CLOSING_SECONDS * SECOND;
        let output = timeout(limit, link.run(work(&engine, deadline))).await;
        let output = output.inspect_err(|_| world.note(Fault::Crash)).ok().flatten()?;
        if hosting == self.hosting.get() {
            self.ready.borrow_mut()[role as usize].push((link, engine));
        }
        Some(output)
    }

    pub(super) async fn sweep_each_minute(self: Rc<Self>) {
        let of = self.world.plan.sweeps.try_into().expect("a plan has a sweep");
        loop {
            self.world.wait_out_a_stop().await;
            for share in (0..self.world.plan.sweeps).filter(|_| !self.world.strikes(Fault::MissedSweep)) {
                self.spawn(|deployment| async move {
                    deployment
                        .invoke(Role::Sweep, async |engine, deadline| {
                            engine.sweep.run(Share { share, of }, deadline).await
                        })
                        .await;
                });
            }
            self.next_sweep(MINUTE, || self.world.now()).await;
        }
    }
}
