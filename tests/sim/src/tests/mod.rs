//! The quick set: fixed seeds, short forms of the scenarios, and each fault that the simulator has found.

mod found;
mod races;
pub mod trap;
mod upheavals;

use std::rc::Rc;

use hookspan_model::time::{HOUR, MINUTE};

use crate::fault::{Fault, Faults};
use crate::hosting::Deployment;
use crate::ledger::Setup;
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::run::{Outcome, run_seed, simulate};
use crate::scale::Flood;
use crate::scenario::{self, Verdict, play};
use crate::workload::Owner;

const SEEDS: u64 = 25;

const BACKLOG: Flood = Flood { events_a_second: 1500, seconds: 6, ..Flood::PLAIN };

#[track_caller]
fn holds(verdict: Verdict) {
    println!("{}", verdict.unwrap());
}

/// The project and its endpoint are both number 0. The ledger's checks are the assertions.
#[track_caller]
fn with_endpoint(plan: Plan, behaviour: Behaviour, story: impl AsyncFnOnce(&Rc<Deployment>, Owner<'_>)) {
    let work = async |deployment: &Rc<Deployment>| {
        deployment.add_tenant("project", Setup::new("endpoint", behaviour)).await;
        story(deployment, Owner::of(deployment, 0)).await;
    };
    holds(play(plan, work, |world| {
        let requests = world.ledger.lock().endpoints[0].requests.len();
        (requests > 0, format!("{requests} requests"))
    }));
}

fn behave(deployment: &Deployment, behaviour: Behaviour) {
    deployment.world.ledger.lock().endpoints[0].setup.behaviour = behaviour;
}

#[test]
fn the_fixed_seeds_keep_every_promise() {
    let mut total = Outcome::default();
    for seed in 0..SEEDS {
        let outcome = run_seed(seed, false);
        assert_eq!(outcome.violations.first(), None, "see: cargo run -p hookspan-sim -- trace {seed}");
        total.add(outcome);
    }
    assert!(total.deliveries > 2000 && total.dead_letters > 100, "{total:?}");
    assert!(total.faults.len() >= Fault::Restore as usize - 1, "too few kinds struck: {total:?}");
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    for one_process in [false, true] {
        let wanted =
            |plan: Plan| plan.is_one_process() == one_process && plan.faults.rate(Fault::Crash) > 0.0;
        let seed = (0..).find(|seed| wanted(Plan::draw(*seed))).unwrap();
        let first = run_seed(seed, false);
        assert_eq!(first, run_seed(seed, false));
        assert_ne!(first.trace, run_seed(seed + 1, false).trace);
    }
}

#[test]
fn a_project_whose_partition_is_throttled_is_spread() {
    let (outcome, ()) = simulate(
        Plan { partition_units: 400, ..Plan::standard() },
        false,
        async |deployment| {
            deployment.add_catalogue().await;
            let project = deployment.add_tenant("hot", Setup::new("hot", Behaviour::Healthy)).await;
            deployment.publish_at_once(project, 1200).await;
        },
        |_| (),
    );
    assert_eq!((outcome.violations.first(), outcome.spread, outcome.requests), (None, 1, 1200));
}

#[test]
fn a_spread_project_drains_faster_than_one_task_could() {
    holds(BACKLOG.hold_and_drain(Plan::standard(), 700));
}

#[test]
fn the_drains_of_a_spread_project_lose_nothing_to_faults() {
    let rates =
        [(Fault::Crash, 0.0005), (Fault::LostReply, 0.005), (Fault::Duplicate, 0.02), (Fault::Purge, 0.2)];
    let plan = Plan { faults: Faults::only(&rates, 3 * MINUTE), ..Plan::standard() };
    holds(Flood { seconds: 3, ..BACKLOG }.hold_and_drain(plan, 0));
}

#[test]
fn a_dead_endpoint_parks_little_and_makes_nobody_late() {
    holds(scenario::outage(10 * MINUTE, false, false));
    holds(scenario::outage(MINUTE, false, true));
}

#[test]
fn a_hanging_endpoint_makes_nobody_late_without_fair_queuing() {
    holds(scenario::outage(MINUTE, true, false));
}

#[test]
fn deliveries_that_failed_together_come_back_spread_out() {
    holds(scenario::shared_receiver_fails(1000, 5));
}

#[test]
fn a_backlog_is_drained_at_a_rising_rate() {
    holds(scenario::burst_meets_outage(1500));
}

#[test]
fn a_rate_limit_holds_across_functions() {
    holds(scenario::rate_limit(30, 30));
}

#[test]
fn a_high_rate_limit_is_reached_and_not_passed() {
    holds(Flood { events_a_second: 2000, seconds: 6, rate_limit: Some(1600), ..Flood::PLAIN }.play());
}

#[test]
fn functions_with_one_message_each_do_not_crowd_each_other_out_of_a_rate_limit() {
    holds(Flood { events_a_second: 200, seconds: 10, rate_limit: Some(250), ..Flood::PLAIN }.play());
}

#[test]
fn sweeps_side_by_side_leave_nothing_out() {
    holds(Flood { events_a_second: 100, seconds: 4, projects: 3, ahead: Some(HOUR), ..Flood::PLAIN }.play());
}

#[test]
fn one_refused_payload_opens_no_circuit() {
    holds(scenario::one_refused_payload());
}
