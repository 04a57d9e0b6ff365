//! The one-machine benchmark. It prints Markdown tables; docs/performance.md has the method.

mod client;
mod fairness;
mod ledger;
mod load;
mod receiver;
mod relay;
mod report;
mod store;
mod target;
mod throughput;
mod usage;
mod wire;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Parser, ValueEnum};

/// Drives `hookspan serve`, a bare relay and, if one is running, Svix, with the same load and receiver
#[derive(Parser)]
pub struct Options {
    /// What to measure; everything if none is named
    parts: Vec<Part>,
    /// Only the workloads whose name holds this
    #[arg(long, default_value = "", hide_default_value = true)]
    only: String,
    /// How long each workload publishes for
    #[arg(long, default_value_t = 4, value_parser = clap::value_parser!(u64).range(1..=600))]
    seconds: u64,
    /// How many events the large store holds; look-ups are timed at a fiftieth and a fifth of that
    #[arg(long, default_value_t = 5_000_000, value_parser = clap::value_parser!(u64).range(10_000..))]
    stored: u64,
    /// The command to measure; by default the one beside this program
    #[arg(long)]
    hookspan: Option<PathBuf>,
    /// Where serve's data goes. It must be on a real disk, or a sync costs nothing
    #[arg(long, default_value = "/var/tmp")]
    folder: PathBuf,
    /// A server to leave out of the throughput and latency tables
    #[arg(long, value_name = "SERVER")]
    without: Vec<target::Server>,
    /// A running Svix server that may send to 127.0.0.1
    #[arg(long, value_name = "ADDRESS", requires_all = ["svix_token", "svix_pids"])]
    svix: Option<SocketAddr>,
    #[arg(long, env = "SVIX_TOKEN", hide_env_values = true)]
    svix_token: Option<String>,
    /// Svix, PostgreSQL and Redis, whose CPU time and memory count together, children included
    #[arg(long, value_name = "PID,..", value_delimiter = ',')]
    svix_pids: Vec<u32>,
    /// The benchmark starts itself with this, to be the relay
    #[arg(long, hide = true)]
    be_the_relay: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Part {
    Throughput,
    Latency,
    Store,
    Fairness,
}

impl Options {
    fn duration(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    fn selects(&self, workload: &str) -> bool {
        workload.to_lowercase().contains(&self.only.to_lowercase())
    }
}

/// The driver shares the machine with what it measures, so it keeps to one thread.
fn runtime() -> std::io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()
}

fn main() -> anyhow::Result<()> {
    let options = Options::parse();
    rlimit::increase_nofile_limit(16_384)?;
    if options.be_the_relay {
        return relay::run();
    }
    let parts = if options.parts.is_empty() { Part::value_variants() } else { &options.parts };
    let measure = async {
        for part in parts {
            match part {
                Part::Throughput => throughput::report(&options).await?,
                Part::Latency => fairness::report_latency(&options).await?,
                Part::Store => drop(report::tolerate(&["The store"], store::report(&options).await)),
                Part::Fairness => fairness::report(&options).await?,
            }
        }
        report::verdict()
    };
    // Returning, and not dying of the signal, stops the server and removes its data.
    runtime()?.block_on(async {
        tokio::select! {
            measured = measure => measured,
            _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
        }
    })
}
