//! Thousands of events a second, on `Concurrency=1000` and a table that is warm. The model has partitions'
//! write units and each call's latency, but no processor time and no account quotas.

use std::rc::Rc;
use std::time::Duration;

use hookspan_model::time::{MINUTE, SECOND, Time};

use crate::hosting::Deployment;
use crate::ledger::{ON_TIME, Publication, Setup, State};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::scenario::{Verdict, peak, play, span, times};
use crate::workload::Owner;

const TICKS_A_SECOND: u32 = 100;

#[derive(Clone, Copy)]
pub struct Flood {
    pub events_a_second: u32,
    pub seconds: u32,
    /// Each has one endpoint.
    pub projects: usize,
    pub rate_limit: Option<u32>,
    /// How far ahead each event's `deliver_at` is.
    pub ahead: Option<Duration>,
    pub receiver: Behaviour,
}

impl Flood {
    pub const PLAIN: Self = Self {
        events_a_second: 10_000,
        seconds: 30,
        projects: 1,
        rate_limit: None,
        ahead: None,
        receiver: Behaviour::Healthy,
    };

    pub async fn add_tenants(self, deployment: &Deployment) {
        let setup = Setup { rate_limit: self.rate_limit.map(f64::from), ..Setup::new("only", self.receiver) };
        for number in 0..self.projects {
            deployment.add_tenant(&format!("project-{number}"), setup.clone()).await;
        }
    }

    /// One publish a request, each with a key, and sent again until it is accepted.
    pub async fn publish(self, deployment: &Rc<Deployment>) {
        let (world, mut projects) = (&deployment.world, (0..self.projects).cycle());
        let mut ticks = tokio::time::interval(SECOND / TICKS_A_SECOND);
        for _ in 0..self.seconds * TICKS_A_SECOND {
            ticks.tick().await;
            for project in projects.by_ref().take((self.events_a_second / TICKS_A_SECOND) as usize) {
                let deliver_at = self.ahead.map(|ahead| world.now() + ahead);
                let number =
                    deployment.intend(Publication { deliver_at, ..Publication::new(project, world.now()) });
                deployment.spawn(|deployment| async move { deployment.publish(number, true).await });
            }
        }
    }

    /// Deliveries must keep pace with the events, or with the rate limit if that is lower.
    pub fn play(self) -> Verdict {
        let work = async |deployment: &Rc<Deployment>| {
            self.add_tenants(deployment).await;
            self.publish(deployment).await;
        };
        play(Plan::large(), work, |world| {
            let ledger = world.ledger.lock();
            let (published, arrived) = (&ledger.publications, times(&ledger.endpoints, true));
            let due = |publication: &Publication| publication.deliver_at.unwrap_or(publication.began);
            let (first, last) = (due(&published[0]), due(&published[published.len() - 1]));
            let by = |time: Time| arrived.partition_point(|at| *at <= time);
            let half = last.since(first) / 2;
            let settled = (by(last) - by(last - half)) as f64 / half.as_secs_f64();
            let delayed = published.iter().filter(|own| own.accepted_at > Some(own.began + SECOND)).count();
            let behind = arrived.last().map_or(Duration::MAX, |at| at.since(last));
            let highest = peak(&arrived, 2 * SECOND) / 2;
            let figures = format!(
                "{} events, of which {delayed} took over a second to be accepted; {settled:.0} deliveries a second \
                 in the second half, at most {highest} over any 2 s; the last came {behind:?} after the last event",
                published.len(),
            );
            let limit = self.rate_limit.unwrap_or(u32::MAX);
            let keeps_pace = settled >= 0.9 * f64::from(self.events_a_second.min(limit));
            let backlogged = limit < self.events_a_second || self.receiver != Behaviour::Healthy;
            let in_time = behind <= if backlogged { self.seconds * SECOND } else { ON_TIME };
            let in_limit = highest as f64 <= f64::from(limit) * 1.1;
            (keeps_pace && in_time && in_limit && arrived.len() == published.len(), figures)
        })
    }

    /// The endpoint is paused throughout, and then its backlog must reach `at_least` deliveries a second.
    /// Another project, a third of whose first attempts fail, must stay on time.
    pub fn hold_and_drain(self, plan: Plan, at_least: usize) -> Verdict {
        let work = async |deployment: &Rc<Deployment>| {
            self.add_tenants(deployment).await;
            let setup = Setup { punctual: true, ..Setup::new("other", Behaviour::FailsOnce(3)) };
            let (other, owner) = (deployment.add_tenant("other", setup).await, Owner::of(deployment, 0));
            owner.set_state(State::Paused).await;
            self.publish(deployment).await;
            tokio::time::sleep(MINUTE).await;
            owner.set_state(State::Active).await;
            deployment.publish_steadily(other, SECOND / 2, deployment.world.now() + 2 * MINUTE).await;
        };
        play(plan, work, |world| {
            let ledger = world.ledger.lock();
            let (arrived, other) = (times(&ledger.endpoints[..1], true), &ledger.endpoints[1]);
            let at_first = arrived.partition_point(|at| *at < arrived[0] + 5 * SECOND);
            let highest = peak(&arrived, 5 * SECOND) / 5;
            let (first, retry) = (other.latest_first_attempt, other.latest_retry);
            let figures = format!(
                "{} arrived over {:.0} s: {at_first} in the first 5 s, at most {highest} a second over any 5 s; the \
                 other project's first attempts took at most {first:?}, and its retries were at most {retry:?} late",
                arrived.len(),
                span(&arrived),
            );
            let on_time = first.max(retry) <= ON_TIME || !world.plan.faults.is_empty();
            (highest >= at_least && at_first <= 200 && on_time, figures)
        })
    }
}
