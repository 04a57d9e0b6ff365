//! Faults that the engine has had. Each is set up on purpose, since a seed's run shifts with every change.
//! Those that only a load brings about are with the scenarios.

mod calls;
mod circuit;
mod clock;

use crate::hosting::Deployment;

/// Whether each request to the first endpoint got a 2xx.
fn answers(deployment: &Deployment) -> Vec<bool> {
    deployment.world.ledger.lock().endpoints[0].requests.iter().map(|(_, succeeded)| *succeeded).collect()
}
