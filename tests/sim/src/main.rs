//! A deterministic fault simulator: the real engine over a model of AWS, in virtual time, from a seed.
//!
//! `plan` draws a deployment and its faults, `workload` drives it, `hosting` and `backend` play AWS or one
//! machine, and `ledger` checks what clients were told against what receivers saw.

mod backend;
mod client;
mod fault;
mod hosting;
mod ledger;
mod plan;
mod receiver;
mod run;
mod scale;
mod scenario;
#[cfg(test)]
mod tests;
mod workload;
mod world;

use std::num::NonZeroU64;
use std::process::ExitCode;

use clap::Parser;
use hookspan_model::time::{HOUR, SECOND};

use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::run::{Outcome, run_seed};
use crate::scale::Flood;
use crate::world::START;

/// Runs Hookspan's engine over a model of AWS that goes wrong, and checks its promises.
#[derive(Parser)]
enum Command {
    /// Runs many seeds, and prints those that fail
    Seeds {
        #[arg(long, default_value_t = 0)]
        from: u64,
        #[arg(long, default_value = "10000")]
        count: NonZeroU64,
        /// Stop once so many seeds have failed
        #[arg(long, default_value = "1")]
        failures: NonZeroU64,
    },
    /// Runs one seed, and prints every write, request, log line and fault
    Trace { seed: u64 },
    /// Plays the scenarios of fairness and recovery, and prints their figures
    Scenarios,
    /// Plays 10,000 events a second in several ways, and prints their figures
    Scale {
        /// Only the ways whose name holds this
        #[arg(long, default_value = "", hide_default_value = true)]
        only: String,
    },
    /// Plays an endpoint's outage at 10 events a second. Three days take about 7 GB of memory
    Outage {
        #[arg(long, default_value_t = 72, value_parser = clap::value_parser!(u32).range(1..=72))]
        hours: u32,
        #[arg(long)]
        no_fair_queuing: bool,
    },
}

fn main() -> ExitCode {
    let passed = match Command::parse() {
        Command::Seeds { from, count, failures } => seeds(from, count.get(), failures.get()),
        Command::Trace { seed } => {
            println!("{:?}", Plan::draw(seed));
            report(seed, &run_seed(seed, true))
        }
        Command::Scenarios => scenarios(),
        Command::Scale { only } => scale(&only),
        Command::Outage { hours, no_fair_queuing } => {
            show(&format!("dead for {hours} h"), scenario::outage(hours * HOUR, false, !no_fair_queuing))
        }
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

fn report(seed: u64, outcome: &Outcome) -> bool {
    if let Some(first) = outcome.violations.first() {
        println!("seed {seed} FAILED {first}");
    }
    outcome.violations.is_empty()
}

fn seeds(from: u64, count: u64, failures: u64) -> bool {
    let (mut total, mut run, mut failed, mut faultless) = (Outcome::default(), 0, 0, 0);
    for seed in (from..=u64::MAX).take(count as usize) {
        let outcome = run_seed(seed, false);
        run += 1;
        failed += u64::from(!report(seed, &outcome));
        faultless += u64::from(Plan::draw(seed).faults.is_empty());
        total.add(outcome);
        if failed == failures {
            break;
        }
    }
    let Outcome { events, deliveries, requests, dead_letters, spread, faults, .. } = total;
    println!("{run} seeds ({faultless} with no fault injected), {failed} failed");
    println!("{events} events, {deliveries} deliveries, {requests} requests, {dead_letters} dead letters");
    println!("{spread} hot projects spread; {} faults: {faults:?}", faults.values().sum::<u64>());
    if failed > 0 {
        println!("To see a seed step by step: hookspan-sim trace SEED");
    }
    failed == 0
}

fn show(name: &str, verdict: scenario::Verdict) -> bool {
    match &verdict {
        Ok(figures) => println!("{name}: {figures}"),
        Err(figures) => println!("{name}: FAILED: {figures}"),
    }
    verdict.is_ok()
}

fn scale(only: &str) -> bool {
    let many = Flood { projects: 1000, ..Flood::PLAIN };
    let busy = Behaviour::BusyUntil(START + 3 * SECOND, SECOND);
    let floods = [
        ("1,000 projects", many),
        ("one project", Flood::PLAIN),
        ("one endpoint with rate_limit 15,000", Flood { rate_limit: Some(15_000), ..Flood::PLAIN }),
        ("one endpoint with rate_limit 8,000", Flood { rate_limit: Some(8000), ..Flood::PLAIN }),
        ("1,000 projects, each event an hour ahead", Flood { ahead: Some(HOUR), seconds: 120, ..many }),
        ("one endpoint that refuses the first 3 s", Flood { seconds: 90, receiver: busy, ..Flood::PLAIN }),
    ];
    let unfair = |plan| Plan { fair_queuing: false, ..plan };
    let slow =
        Flood { events_a_second: 1500, seconds: 100, receiver: Behaviour::Slow(SECOND), ..Flood::PLAIN };
    let backlogs = [
        ("a backlog of 600,000", Flood { seconds: 60, ..Flood::PLAIN }, unfair(Plan::large()), 10_000),
        // Its project has four shards, whose drains release 200 a second each.
        ("a backlog for a 1 s receiver, on Concurrency=100", slow, unfair(Plan::standard()), 800),
    ];
    let floods = floods.into_iter().filter(|(name, _)| name.contains(only));
    let backlogs = backlogs.into_iter().filter(|(name, ..)| name.contains(only));
    let floods = floods.map(|(name, flood)| show(name, flood.play()));
    let backlogs = backlogs.map(|(name, flood, plan, rate)| show(name, flood.hold_and_drain(plan, rate)));
    floods.chain(backlogs).filter(|passed| !passed).count() == 0
}

fn scenarios() -> bool {
    let passed = [
        show("dead for 1 h, fair queuing", scenario::outage(HOUR, false, true)),
        show("dead for 1 h, no fair queuing", scenario::outage(HOUR, false, false)),
        show("hanging for 1 h, no fair queuing", scenario::outage(HOUR, true, false)),
        show("10,000 fail at 1,000 endpoints, first wait 5s", scenario::shared_receiver_fails(10_000, 5)),
        show("10,000 fail at 1,000 endpoints, first wait 1m", scenario::shared_receiver_fails(10_000, 60)),
        show("10,000 meet one endpoint's outage", scenario::burst_meets_outage(10_000)),
        show("rate_limit 5", scenario::rate_limit(5, 120)),
        show("rate_limit 50", scenario::rate_limit(50, 120)),
        show("rate_limit 200", scenario::rate_limit(200, 60)),
        show("one refused payload", scenario::one_refused_payload()),
        show("a backlog of 20,000, fair queuing", scenario::noisy_neighbour(20_000)),
    ];
    passed.into_iter().all(|passed| passed)
}
