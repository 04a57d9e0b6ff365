//! The receivers. They exist only in memory: no request of a run touches a network.

use std::time::Duration;

use hookspan_core::ports::{Reply, Request};
use hookspan_model::time::Time;
use url::Url;

use crate::ledger::{Arrival, CANARY, Check};
use crate::world::World;

const HOST: &str = "receiver.invalid";

/// Stands for any address that the guard refuses.
pub const REFUSED_URL: &str = "https://refused.invalid/0/0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Healthy,
    /// Answers 2xx after this long.
    Slow(Duration),
    /// Fails this share of requests.
    Flaky(f64),
    /// Fails the first request of one event in so many.
    FailsOnce(usize),
    /// Refuses one event in so many, every time.
    Picky(usize),
    /// Answers a third of requests with 429 and this `Retry-After`.
    Busy(Duration),
    /// Answers every request so until then.
    BusyUntil(Time, Duration),
    HangsUntil(Time),
    DeadBetween(Time, Time),
    GoneFrom(Time),
}

pub fn url(endpoint: usize, version: usize) -> String {
    format!("https://{HOST}/{endpoint}/{version}")
}

/// The endpoint that a URL belongs to, and which of its URLs it is.
pub fn addressed(url: &Url) -> Option<(usize, usize)> {
    let (endpoint, version) =
        url.path().get(1..)?.split_once('/').filter(|_| url.host_str() == Some(HOST))?;
    Some((endpoint.parse().ok()?, version.parse().ok()?))
}

fn status(status: u16, retry_after: Option<Duration>) -> Reply {
    // Receivers echo what they were sent.
    let body = if status == 200 { String::new() } else { format!("cannot take {CANARY}") };
    Reply::Answered { status, retry_after: retry_after.map(|wait| wait.as_secs().to_string()), body }
}

pub async fn answer(world: &World, request: &Request) -> Reply {
    let now = world.now();
    let arrival = world.ledger.lock().note_request(request, now);
    let Some(arrival @ Arrival { behaviour, publication, is_first, .. }) = arrival else {
        world.fail(
            Check::Guarded,
            format_args!("a request to {:?} belongs to no delivery", request.destination),
        );
        return status(400, None);
    };
    let one_in = |events: usize| publication.is_some_and(|number| number % events == 0);
    let (mut takes, mut retry_after) = (world.millis(5, 80), None);
    let mut reply = match behaviour {
        Behaviour::Slow(latency) => {
            takes = latency;
            status(200, None)
        }
        Behaviour::Flaky(share) if world.odds(share) => status(world.pick(&[500, 503, 404, 302]), None),
        Behaviour::FailsOnce(events) if one_in(events) && is_first => status(500, None),
        Behaviour::Picky(events) if one_in(events) => status(422, None),
        Behaviour::Busy(wait) if world.odds(0.33) => {
            retry_after = Some(wait);
            status(429, retry_after)
        }
        Behaviour::BusyUntil(until, wait) if now < until => {
            retry_after = Some(wait);
            status(503, retry_after)
        }
        Behaviour::HangsUntil(until) if now < until => {
            takes = Duration::MAX;
            status(504, None)
        }
        Behaviour::DeadBetween(from, until) if (from..until).contains(&now) => {
            Reply::Failed("the connection was refused".into())
        }
        Behaviour::GoneFrom(from) if now >= from => status(410, None),
        _ => status(200, None),
    };
    if takes >= request.timeout {
        (takes, reply) = (request.timeout, Reply::Failed("timed out".into()));
    }
    world.ledger.lock().note_reply(&arrival, &reply, retry_after, now + takes);
    tokio::time::sleep(takes).await;
    reply
}
