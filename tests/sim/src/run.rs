//! One run, from an empty back end to the last check.

use std::collections::BTreeMap;
use std::hash::Hasher;
use std::io;
use std::rc::Rc;
use std::sync::Arc;

use hookspan_core::delivery::DeliveryQuery;
use hookspan_core::time::{DAY, MINUTE};
use tokio::task::LocalSet;

use crate::fault::Fault;
use crate::hosting::Deployment;
use crate::ledger::{Check, Violation};
use crate::plan::Plan;
use crate::world::{World, together};

/// The longest retry schedule, twice over for a replay, with room to spare.
const DAYS_TO_REST: u32 = 12;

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
            if tokio::time::timeout(DAYS_TO_REST * DAY, to_rest).await.is_err() {
                world.fail(Check::ComesToRest, format_args!("there is still work after {DAYS_TO_REST} days"));
            }
        };
        // Tokio polls this future whenever any task is woken.
        together([Box::pin(in_time)]).await;
        check_views(&deployment).await;
        (conclude(&world), measure(&world))
    })
}

async fn come_to_rest(world: &World) {
    loop {
        tokio::time::sleep(MINUTE).await;
        let due = world.table.lock().at(world.now()).next_due();
        let failed = !world.ledger.lock().violations.is_empty();
        if failed || (due.is_none() && world.queues.are_empty()) {
            return;
        }
        world.sleep_until(due.unwrap_or_default()).await;
    }
}

async fn check_views(deployment: &Deployment) {
    let world = &deployment.world;
    let projects = {
        let ledger = world.ledger.lock();
        if ledger.violations.is_empty() { ledger.projects.len() } else { 0 }
    };
    for project in 0..projects {
        let mut query = DeliveryQuery { limit: Some(250), ..DeliveryQuery::default() };
        loop {
            let page = deployment
                .inspect(project, async |engine, access| engine.list_deliveries(access, &query).await);
            let page = match page.await {
                Ok(page) => page,
                Err(error) => return world.fail(Check::NoFaults, error),
            };
            page.data.iter().for_each(|view| world.ledger.lock().check_view(view, world.now()));
            query.cursor = page.next_cursor;
            if query.cursor.is_none() {
                break;
            }
        }
    }
}

fn conclude(world: &World) -> Outcome {
    let (table, mut ledger, now) = (world.table.lock(), world.ledger.lock(), world.now());
    // A run that has failed is cut short, so it would fail these too.
    if ledger.violations.is_empty() {
        ledger.check_debts(now);
        ledger.check_feeds(now);
        ledger.check_leftovers(&table, &world.vault.lock(), now);
    }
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
