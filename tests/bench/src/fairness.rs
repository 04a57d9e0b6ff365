//! The time from publish to arrival for a quiet project, alone and beside a troubled neighbour.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;
use tokio::sync::Semaphore;

use crate::client::{Api, Dialect};
use crate::ledger::Ledger;
use crate::load::{Load, Shape};
use crate::receiver::{Behaviour, Receiver};
use crate::report::{heading, millis, percentile, row, tolerate, whole};
use crate::target::{Server, Target};
use crate::{Options, runtime, usage};

/// A server that keeps the quiet project waiting for longer is not waited for.
const PATIENCE: Duration = Duration::from_secs(5);
const LONGEST_DRAIN: Duration = Duration::from_secs(90);

struct Neighbour {
    name: &'static str,
    /// Each has one endpoint.
    projects: usize,
    deliveries: usize,
    /// A healthy endpoint is paused while its backlog is published.
    receiver: Behaviour,
    flags: &'static [&'static str],
}

const HANGING: Neighbour = Neighbour {
    name: "5,000 deliveries to a hanging endpoint",
    projects: 1,
    deliveries: 5000,
    receiver: Behaviour::Hanging,
    flags: &[],
};

const NEIGHBOURS: &[Neighbour] = &[
    Neighbour { name: "Nothing", deliveries: 0, ..HANGING },
    HANGING,
    Neighbour { name: "100,000 deliveries to a hanging endpoint", deliveries: 100_000, ..HANGING },
    Neighbour {
        name: "100,000 to a hanging endpoint, with a 2 s timeout that opens its circuit",
        deliveries: 100_000,
        flags: &["--delivery-timeout", "2s"],
        ..HANGING
    },
    Neighbour {
        name: "200 hanging endpoints, with 100 deliveries each",
        projects: 200,
        deliveries: 20_000,
        ..HANGING
    },
    Neighbour {
        name: "A backlog of 100,000 draining",
        deliveries: 100_000,
        receiver: Behaviour::Quick,
        ..HANGING
    },
];

pub async fn report_latency(options: &Options) -> anyhow::Result<()> {
    heading("100 events a second, from publish to arrival", &["Server", "p50 ms", "p99 ms"]);
    for server in [Server::Hookspan, Server::Svix, Server::Relay] {
        if let Some(target) = Target::of(server, options).await? {
            let end = Instant::now() + options.duration() * 2;
            let [p50, p99] = quiet_project(&target.api, move || Instant::now() < end).await?;
            row(&[server.name(), &p50, &p99]);
        }
    }
    Ok(())
}

pub async fn report(options: &Options) -> anyhow::Result<()> {
    let columns = ["Beside", "Server", "p50 ms", "p99 ms", "Most requests hanging", "MiB"];
    heading("A healthy project at 100 events a second", &columns);
    for neighbour in NEIGHBOURS.iter().filter(|neighbour| options.selects(neighbour.name)) {
        let (server, target) = (Server::Hookspan, Target::hookspan(options, neighbour.flags).await?);
        tolerate(&[neighbour.name, server.name()], beside(neighbour, server, &target, options).await);
    }
    // Last of all, since it leaves Svix with a backlog.
    if let Some(svix) = Target::of(Server::Svix, options).await?.filter(|_| options.selects(HANGING.name)) {
        tolerate(&[HANGING.name, Server::Svix.name()], beside(&HANGING, Server::Svix, &svix, options).await);
    }
    Ok(())
}

async fn beside(
    neighbour: &Neighbour,
    server: Server,
    target: &Target,
    options: &Options,
) -> anyhow::Result<()> {
    let (api, drains) = (&target.api, neighbour.receiver == Behaviour::Quick);
    let receiver = Receiver::start(neighbour.receiver, Ledger::new(1, neighbour.deliveries))?;
    let projects = api.add_projects(neighbour.projects, 1, &receiver).await?;
    let set_state = async |state| {
        let endpoint = format!("/v1/projects/{}/endpoints/0", projects[0]);
        api.connect().await?.call("PATCH", &endpoint, json!({ "state": state })).await
    };
    if drains {
        set_state("paused").await?;
    }
    let shape = if api.dialect == Dialect::Svix { Shape::SINGLE } else { Shape::BATCHES };
    Load { api, projects: &projects, ledger: &receiver.ledger, shape }
        .flood_with(neighbour.deliveries)
        .await?;

    let [p50, p99] = if drains {
        set_state("active").await?;
        let (backlog, end) = (Arc::clone(&receiver.ledger), Instant::now() + LONGEST_DRAIN);
        // A drain starts gently, and those easy seconds would flatter the figures.
        while backlog.owed() > neighbour.deliveries * 9 / 10 && Instant::now() < end {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        let figures = quiet_project(api, move || backlog.owed() > 0 && Instant::now() < end).await?;
        receiver.ledger.settle().await?;
        figures
    } else {
        let end = Instant::now() + options.duration() * 3 / 2;
        quiet_project(api, move || Instant::now() < end).await?
    };
    let hanging = whole(receiver.ledger.book.lock().most_open as f64);
    row(&[neighbour.name, server.name(), &p50, &p99, &hanging, &whole(usage::memory(&target.pids))]);
    Ok(())
}

/// Gives p50 and p99. It has a thread of its own, so that a busy receiver here is not blamed on the server.
async fn quiet_project(api: &Api, more: impl Fn() -> bool + Send + 'static) -> anyhow::Result<[String; 2]> {
    let api = api.clone();
    let measure = async move || {
        let receiver = Receiver::start(Behaviour::Quick, Ledger::new(1, Semaphore::MAX_PERMITS / 2))?;
        let (projects, ledger) = (api.add_projects(1, 1, &receiver).await?, &*receiver.ledger);
        Load { api: &api, projects: &projects, ledger, shape: Shape::SINGLE }.trickle(more).await?;
        if !ledger.drains_within(PATIENCE).await {
            let missing =
                format!("{} not there {} s after the last publish", ledger.owed(), PATIENCE.as_secs());
            return Ok([missing, String::new()]);
        }
        let mut latencies = ledger.settle().await?;
        Ok([50, 99].map(|percent| millis(percentile(&mut latencies, percent))))
    };
    tokio::task::spawn_blocking(move || runtime()?.block_on(measure())).await?
}
