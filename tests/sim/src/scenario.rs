//! Set pieces on AWS's limits, with the template's defaults. Each makes every check of a seed, has bounds of
//! its own, and gives its figures.

use std::rc::Rc;
use std::time::Duration;

use futures::future::{join, join3};
use hookspan_model::limits::BATCH_EVENTS;
use hookspan_model::time::{HOUR, MINUTE, SECOND, Time};

use crate::backend::QueueName;
use crate::hosting::Deployment;
use crate::ledger::{Endpoint, ON_TIME, Publication, Setup};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::run::simulate;
use crate::world::{START, World, together};

const MOST_PARKED: usize = 5000;

/// The figures, as an error if a bound or a check was broken.
pub type Verdict = Result<String, String>;

pub fn play(
    plan: Plan,
    work: impl AsyncFnOnce(&Rc<Deployment>),
    judge: impl FnOnce(&World) -> (bool, String),
) -> Verdict {
    let work = async |deployment: &Rc<Deployment>| {
        deployment.add_catalogue().await;
        work(deployment).await;
    };
    match simulate(plan, false, work, judge) {
        (outcome, (_, figures)) if !outcome.violations.is_empty() => Err(format!(
            "{figures}; {} violations, the first: {}",
            outcome.violations.len(),
            outcome.violations[0]
        )),
        (_, (true, figures)) => Ok(figures),
        (_, (false, figures)) => Err(figures),
    }
}

impl Deployment {
    /// A project with one endpoint.
    pub async fn add_tenant(&self, id: &str, setup: Setup) -> usize {
        let project = self.add_project(id).await;
        self.add_endpoint(project, setup).await;
        project
    }

    pub async fn publish_steadily(self: &Rc<Self>, project: usize, every: Duration, until: Time) {
        while self.world.now() < until {
            let number = self.intend(Publication::new(project, self.world.now()));
            self.spawn(|deployment| async move { deployment.publish(number, false).await });
            tokio::time::sleep(every).await;
        }
    }

    pub async fn publish_at_once(&self, project: usize, events: usize) {
        together((0..events / BATCH_EVENTS).map(|_| self.publish_many(project, BATCH_EVENTS))).await;
    }
}

pub fn times(endpoints: &[Endpoint], succeeded: bool) -> Vec<Time> {
    let requests = endpoints.iter().flat_map(|endpoint| &endpoint.requests);
    let mut times: Vec<_> =
        requests.filter(|request| request.1 == succeeded).map(|request| request.0).collect();
    times.sort();
    times
}

/// The most of the sorted times that fall in any one window.
pub fn peak(times: &[Time], window: Duration) -> usize {
    let from =
        |(place, time): (usize, &Time)| times[place..].partition_point(|later| *later < *time + window);
    times.iter().enumerate().map(from).max().unwrap_or(0)
}

pub fn span(times: &[Time]) -> f64 {
    times.last().zip(times.first()).map_or(0.0, |(last, first)| last.since(*first).as_secs_f64())
}

/// An endpoint is out for so long at 10 events a second and then comes back. Beside it, another project
/// publishes every 5 s, and a third of its first attempts fail.
pub fn outage(lasts: Duration, hangs: bool, fair_queuing: bool) -> Verdict {
    let back_at = START + lasts;
    let work = async |deployment: &Rc<Deployment>| {
        let behaviour =
            if hangs { Behaviour::HangsUntil(back_at) } else { Behaviour::DeadBetween(START, back_at) };
        let out = deployment.add_tenant("out", Setup::new("out", behaviour)).await;
        let setup = Setup { punctual: true, ..Setup::new("other", Behaviour::FailsOnce(3)) };
        let other = deployment.add_tenant("other", setup).await;
        // It goes on through the probe that finds the receiver back, and the drain.
        let other = deployment.publish_steadily(other, 5 * SECOND, back_at + (lasts * 6).min(2 * HOUR));
        join(deployment.publish_steadily(out, SECOND / 10, back_at), other).await;
    };
    play(Plan { fair_queuing, ..Plan::standard() }, work, |world| {
        let hidden = |queue_name| world.queues.at(queue_name, world.now()).most_hidden;
        let (parked, ledger) =
            (hidden(QueueName::Deliveries) + hidden(QueueName::Retries), world.ledger.lock());
        let (out, other) = (&ledger.endpoints[..1], &ledger.endpoints[1]);
        let (first, retry, drained) = (other.latest_first_attempt, other.latest_retry, times(out, true));
        let figures = format!(
            "at most {parked} messages delayed or in flight; {} requests failed; then {} arrived in {:.0} s, at \
             most {} a second; the other project's {} requests: first attempts at most {first:?} after \
             publishing, retries at most {retry:?} past their jitter",
            times(out, false).len(),
            drained.len(),
            span(&drained),
            peak(&drained, SECOND),
            other.requests.len(),
        );
        let all_arrived = ledger.deliveries.values().all(|delivery| delivery.successes == 1);
        (parked <= MOST_PARKED && first.max(retry) <= ON_TIME && all_arrived, figures)
    })
}

/// One receiver behind many projects' endpoints fails every first attempt, all within about a second.
/// Each endpoint sees too few failures to open its circuit, so only the jitter on the first wait spreads them.
pub fn shared_receiver_fails(deliveries: usize, wait_seconds: u32) -> Verdict {
    let work = async |deployment: &Rc<Deployment>| {
        let mut projects = Vec::new();
        for number in 0..deliveries / 10 {
            let setup = Setup::new("shared", Behaviour::FailsOnce(1));
            projects.push(deployment.add_tenant(&format!("project-{number}"), setup).await);
        }
        together(projects.into_iter().map(|project| deployment.publish_many(project, 10))).await;
    };
    let mut plan = Plan::large();
    plan.settings.retry_schedule[0] = wait_seconds * SECOND;
    // Jitter gives 40% of the wait. SQS delays by whole seconds, so one second can get half as much again.
    let even_rate = deliveries as f64 / (0.4 * f64::from(wait_seconds));
    play(plan, work, |world| {
        let ledger = world.ledger.lock();
        let (failed, retried) = (times(&ledger.endpoints, false), times(&ledger.endpoints, true));
        let (together, peak) = (peak(&failed, SECOND), peak(&retried, SECOND));
        let figures = format!(
            "{together} of {} failed in one second; they came back over {:.1} s, at most {peak} a second",
            failed.len(),
            span(&retried),
        );
        (together == deliveries && retried.len() == deliveries && peak as f64 <= even_rate * 1.5, figures)
    })
}

/// One endpoint is down while it is sent a burst, and is back a minute later.
pub fn burst_meets_outage(deliveries: usize) -> Verdict {
    let work = async |deployment: &Rc<Deployment>| {
        let setup = Setup::new("down", Behaviour::DeadBetween(START, START + MINUTE));
        deployment.publish_at_once(deployment.add_tenant("burst", setup).await, deliveries).await;
    };
    play(Plan::standard(), work, |world| {
        let ledger = world.ledger.lock();
        let (failed, arrived) = (times(&ledger.endpoints, false).len(), times(&ledger.endpoints, true));
        let at_first = arrived.iter().filter(|time| **time < arrived[0] + 5 * SECOND).count();
        let peak = peak(&arrived, SECOND);
        let figures = format!(
            "{failed} requests failed; {} arrived over {:.0} s: {at_first} in the first 5 s, at most {peak} a second",
            arrived.len(),
            span(&arrived),
        );
        (arrived.len() == deliveries && at_first <= 200 && peak <= (deliveries / 3).min(2000), figures)
    })
}

/// An endpoint with a `rate_limit` is offered three times as much, through many functions.
pub fn rate_limit(limit: u32, seconds: u32) -> Verdict {
    let work = async |deployment: &Rc<Deployment>| {
        let setup = Setup { rate_limit: Some(limit.into()), ..Setup::new("limited", Behaviour::Healthy) };
        let project = deployment.add_tenant("limited", setup).await;
        let until = deployment.world.now() + seconds * SECOND / 3;
        let publisher = || deployment.publish_steadily(project, SECOND / limit, until);
        join3(publisher(), publisher(), publisher()).await;
    };
    play(Plan::standard(), work, |world| {
        let ledger = world.ledger.lock();
        let arrived = times(&ledger.endpoints, true);
        let (mean, limit) = ((arrived.len() - 1) as f64 / span(&arrived), f64::from(limit));
        let highest = peak(&arrived, 5 * SECOND) as f64 / 5.0;
        let figures = format!(
            "{} requests at {mean:.1} a second, and at most {highest:.1} over any 5 s",
            arrived.len()
        );
        (mean >= limit * 0.9 && highest <= limit * 1.1 && arrived.len() == ledger.deliveries.len(), figures)
    })
}

/// A healthy receiver refuses one payload every time, through its whole schedule.
pub fn one_refused_payload() -> Verdict {
    let work = async |deployment: &Rc<Deployment>| {
        let setup = Setup { punctual: true, ..Setup::new("picky", Behaviour::Picky(usize::MAX)) };
        let project = deployment.add_tenant("picky", setup).await;
        deployment.publish_steadily(project, 20 * MINUTE, START + 80 * HOUR).await;
    };
    play(Plan::standard(), work, |world| {
        let ledger = world.ledger.lock();
        let (refused, opened) = (times(&ledger.endpoints, false).len(), ledger.endpoints[0].circuit_opened);
        let figures = format!(
            "refused {refused} times while {} others arrived; the circuit {}",
            times(&ledger.endpoints, true).len(),
            if opened { "opened" } else { "stayed closed" },
        );
        (!opened && refused == world.plan.settings.retry_schedule.len() + 1, figures)
    })
}

/// A project publishes a backlog that keeps the deliveries queue full for a while, beside a quiet one.
pub fn noisy_neighbour(events: usize) -> Verdict {
    let work = async |deployment: &Rc<Deployment>| {
        let noisy = deployment.add_tenant("noisy", Setup::new("noisy", Behaviour::Slow(SECOND))).await;
        let setup = Setup { punctual: true, ..Setup::new("quiet", Behaviour::Healthy) };
        let quiet = deployment.add_tenant("quiet", setup).await;
        let quiet = deployment.publish_steadily(quiet, SECOND, START + 2 * MINUTE);
        join(deployment.publish_at_once(noisy, events), quiet).await;
    };
    play(Plan::standard(), work, |world| {
        let ledger = world.ledger.lock();
        let [noisy, quiet] = [0, 1].map(|number| ledger.endpoints[number].latest_first_attempt);
        let figures =
            format!("its own first attempts waited up to {noisy:?}, the other project's up to {quiet:?}");
        (quiet <= ON_TIME && noisy > ON_TIME, figures)
    })
}
