//! One run, from an empty back end to the last check.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use hookspan_api::{DeliveryQuery, DeliveryView};
use hookspan_model::time::{DAY, MINUTE};
use hookspan_model::words::Status;
use tokio::task::LocalSet;

use crate::fault::Fault;
use crate::hosting::Deployment;
use crate::ledger::{Check, Violation};
use crate::plan::Plan;
use crate::world::{World, together};

/// The longest retry schedule, twice over for a replay, with room to spare.
const DAYS_TO_REST: u32 = 12;

/// The most that one upheaval takes.
const DAYS_AN_UPHEAVAL: u32 = 300;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Outcome {
    pub violations: Vec<Violation>,
    pub events: usize,
    pub deliveries: usize,
    pub requests: u64,
    pub dead_letters: usize,
    /// Projects whose log was spread over more partitions.
    pub spread: usize,
    pub faults: BTreeMap<Fault, u64>,
    /// Differs between two runs if any write or request does.
    pub trace: u64,
}

impl Outcome {
    pub fn add(&mut self, other: Self) {
        self.violations.extend(other.violations);
        self.events += other.events;
        self.deliveries += other.deliveries;
        self.requests += other.requests;
        self.dead_letters += other.dead_letters;
        self.spread += other.spread;
        other.faults.into_iter().for_each(|(fault, count)| *self.faults.entry(fault).or_default() += count);
    }
}

struct Log(Arc<World>);

impl io::Write for Log {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        self.0.ledger.lock().note_text(&String::from_utf8_lossy(line), self.0.now());
        Ok(line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn run_seed(seed: u64, verbose: bool) -> Outcome {
    simulate(Plan::draw(seed), verbose, async |deployment| deployment.work().await, |_| ()).0
}

/// Runs the work, lets everything come to rest, and makes every check. `measure` then reads the result.
pub fn simulate<T>(
    plan: Plan,
    verbose: bool,
    work: impl AsyncFnOnce(&Rc<Deployment>),
    measure: impl FnOnce(&World) -> T,
) -> (Outcome, T) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    LocalSet::new().block_on(&runtime.expect("a runtime without I/O can be built"), async {
        let world = World::new(plan);
        world.ledger.lock().verbose = verbose;
        let logged = world.clone();
        let log = tracing_subscriber::fmt().without_time().with_writer(move || Log(logged.clone()));
        let _log = tracing::subscriber::set_default(log.with_max_level(tracing::Level::TRACE).finish());

        let deployment = Deployment::start(&world);
        let to_rest = async {
            work(&deployment).await;
            come_to_rest(&world).await;
        };
        let in_time = async {
            let days = DAYS_TO_REST + DAYS_AN_UPHEAVAL * world.plan.upheavals.len() as u32;
            if tokio::time::timeout(days * DAY, to_rest).await.is_err() {
                world.fail(Check::ComesToRest, format_args!("there is still work after {days} days"));
            }
        };
        // Tokio polls this future whenever any task is woken.
        together([Box::pin(in_time)]).await;
        check_at_rest(&deployment).await;
        (conclude(&world), measure(&world))
    })
}

async fn come_to_rest(world: &World) {
    loop {
        tokio::time::sleep(MINUTE).await;
        let due = world.table.lock().at(world.now()).next_due();
        let failed = !world.ledger.lock().violations.is_empty();
        if failed || (world.table.lock().is_at_rest() && world.queues.are_empty()) {
            return;
        }
        world.sleep_until(due.unwrap_or_default()).await;
    }
}

async fn list(deployment: &Deployment, project: usize, status: Option<Status>) -> Vec<DeliveryView> {
    let (mut views, mut query) =
        (Vec::new(), DeliveryQuery { status, limit: Some(250), ..Default::default() });
    loop {
        let page =
            deployment.inspect(project, async |engine, access| engine.deliveries.list(access, &query).await);
        let Ok(page) = page.await.map_err(|error| deployment.world.fail(Check::NoFaults, error)) else {
            return views;
        };
        views.extend(page.data);
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            return views;
        }
    }
}

async fn check_at_rest(deployment: &Deployment) {
    let world = &deployment.world;
    let projects = {
        let (table, mut ledger, now) = (world.table.lock(), world.ledger.lock(), world.now());
        // A run that has failed is cut short, so it would fail these too.
        if !ledger.violations.is_empty() {
            return;
        }
        ledger.check_debts(now);
        ledger.check_feeds(now);
        ledger.check_leftovers(&table, &world.vault.lock(), now);
        ledger.projects.len()
    };
    for project in 0..projects {
        let (all, indexed) =
            (list(deployment, project, None).await, list(deployment, project, Some(Status::Dead)).await);
        all.iter().for_each(|view| world.ledger.lock().check_view(view, world.now()));
        let dead = all.iter().filter(|view| view.status == Status::Dead);
        if !dead.map(|view| view.id).eq(indexed.iter().map(|view| view.id)) {
            world.fail(Check::Status, format_args!("project {project} lists other dead letters than it has"));
        }
    }
}

fn conclude(world: &World) -> Outcome {
    let (table, ledger) = (world.table.lock(), world.ledger.lock());
    let projects = table.items().filter(|item| item.key.partition.starts_with("project#"));
    Outcome {
        violations: ledger.violations.clone(),
        events: ledger.publications.iter().filter(|own| own.accepted_at.is_some()).count(),
        deliveries: ledger.deliveries.len(),
        requests: ledger.deliveries.values().map(|own| u64::from(own.requests)).sum(),
        dead_letters: ledger.deliveries.values().filter(|own| own.dead_at.is_some()).count(),
        spread: projects.filter(|item| !item.body.contains(r#""shards":1,"#)).count(),
        faults: ledger.faults.clone(),
        trace: ledger.trace.finish(),
    }
}
