//! Thousands of events a second, on `Concurrency=1000` and a table that is warm. The model has partitions'
//! write units and each call's latency, but no processor time and no account quotas.

use std::rc::Rc;
use std::time::Duration;

use hookspan_core::time::{SECOND, Time};

use crate::hosting::Deployment;
use crate::ledger::{ON_TIME, Publication, Setup};
use crate::plan::Plan;
use crate::receiver::Behaviour;
use crate::scenario::{Verdict, peak, play, times};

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

    /// One publish a request, each with a key, and sent again until it is accepted.
    async fn publish(self, deployment: &Rc<Deployment>) {
        let setup = Setup { rate_limit: self.rate_limit.map(f64::from), ..Setup::new("only", self.receiver) };
        for number in 0..self.projects {
            deployment.add_tenant(&format!("project-{number}"), setup.clone()).await;
        }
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
        let work = async |deployment: &Rc<Deployment>| self.publish(deployment).await;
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
            let in_time = behind <= ON_TIME || backlogged;
            let in_limit = highest as f64 <= f64::from(limit) * 1.1;
            (keeps_pace && in_time && in_limit && arrived.len() == published.len(), figures)
        })
    }
}
