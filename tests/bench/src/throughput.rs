//! Deliveries a second, and what each costs, with the server kept as busy as it can be.

use std::time::{Duration, Instant};

use crate::ledger::Ledger;
use crate::load::{Load, Shape};
use crate::receiver::{Behaviour, Receiver};
use crate::report::{heading, row, tolerate, whole};
use crate::target::Server::{self, Hookspan, Relay, Svix};
use crate::target::Target;
use crate::{Options, usage};

const WARM_UP: Duration = Duration::from_millis(500);

const SLOW: Behaviour = Behaviour::Slow(Duration::from_millis(200));

pub struct Workload {
    name: &'static str,
    servers: &'static [Server],
    projects: usize,
    fan_out: usize,
    shape: Shape,
    receiver: Behaviour,
    /// Publishers wait while this many deliveries are on their way, so that the rate is one that lasts.
    most_owed: usize,
    /// Hookspan reads each event once more, 10 s after it. Only a run several times as long pays for that.
    long: bool,
}

pub const ONE_ENDPOINT: Workload = Workload {
    name: "One endpoint",
    servers: &[Hookspan, Svix, Relay],
    projects: 10,
    fan_out: 1,
    shape: Shape::SINGLE,
    receiver: Behaviour::Quick,
    most_owed: 2000,
    long: false,
};
const VARIANT: Workload = Workload { servers: &[Hookspan, Svix], ..ONE_ENDPOINT };

const WORKLOADS: &[Workload] = &[
    Workload { long: true, ..ONE_ENDPOINT },
    Workload { name: "Fan-out to 10", fan_out: 10, long: true, ..ONE_ENDPOINT },
    Workload {
        name: "Idempotency keys",
        shape: Shape { idempotency_keys: true, ..Shape::SINGLE },
        ..VARIANT
    },
    Workload { name: "Batches of 100", servers: &[Hookspan], shape: Shape::BATCHES, ..VARIANT },
    Workload { name: "HTTPS receivers", servers: &[Hookspan], receiver: Behaviour::Https, ..VARIANT },
    Workload { name: "200 ms receivers", receiver: SLOW, ..VARIANT },
    Workload { name: "One 200 ms receiver", projects: 1, receiver: SLOW, most_owed: 600, ..VARIANT },
    Workload { name: "100 B payloads", shape: Shape { payload_bytes: 100, ..Shape::SINGLE }, ..VARIANT },
    Workload {
        name: "256 KiB payloads",
        shape: Shape { payload_bytes: 256 << 10, ..Shape::SINGLE },
        most_owed: 128,
        ..VARIANT
    },
    Workload { name: "10,000 projects", servers: &[Hookspan], projects: 10_000, ..VARIANT },
    Workload { name: "10% failures", receiver: Behaviour::Flaky, ..VARIANT },
];

pub struct Figures {
    pub rate: f64,
    cpu_micros: f64,
    memory: f64,
}

impl Figures {
    pub const COLUMNS: [&str; 5] = ["Work", "Server", "Deliveries a second", "CPU µs a delivery", "MiB"];

    pub fn print(&self, work: &str, server: Server) {
        row(&[work, server.name(), &whole(self.rate), &whole(self.cpu_micros), &whole(self.memory)]);
    }
}

pub async fn report(options: &Options) -> anyhow::Result<()> {
    heading("Throughput", &Figures::COLUMNS);
    for workload in WORKLOADS.iter().filter(|workload| options.selects(workload.name)) {
        for &server in workload.servers {
            if let Some(target) = Target::of(server, options).await? {
                let duration = options.duration() * if workload.long && server == Hookspan { 6 } else { 1 };
                let measured = measure(workload, &target, duration).await;
                if let Some(figures) = tolerate(&[workload.name, server.name()], measured) {
                    figures.print(workload.name, server);
                }
            }
        }
    }
    Ok(())
}

/// The rate is of first attempts. The CPU time runs until the last retry has succeeded.
pub async fn measure(workload: &Workload, target: &Target, duration: Duration) -> anyhow::Result<Figures> {
    let receiver = Receiver::start(workload.receiver, Ledger::new(workload.fan_out, workload.most_owed))?;
    let projects = target.api.add_projects(workload.projects, workload.fan_out, &receiver).await?;
    let (ledger, pids) = (&*receiver.ledger, &target.pids);
    let load = Load { api: &target.api, projects: &projects, ledger, shape: workload.shape };
    if workload.receiver != Behaviour::Flaky {
        load.flood_for(WARM_UP).await?;
        ledger.settle().await?;
    }

    let (cpu_before, start) = (usage::cpu(pids), Instant::now());
    load.flood_for(duration).await?;
    let memory = usage::memory(pids);
    let deliveries = ledger.settle().await?.len() as f64;
    let (cpu, end) =
        (usage::cpu(pids).saturating_sub(cpu_before), ledger.book.lock().last_arrival.unwrap_or(start));
    Ok(Figures {
        rate: deliveries / (end - start).as_secs_f64(),
        cpu_micros: cpu.as_secs_f64() * 1e6 / deliveries,
        memory: memory.max(usage::memory(pids)),
    })
}
