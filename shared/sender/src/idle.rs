//! A bound on idle connections to all receivers together. The HTTP client bounds only those to each host,
//! so a burst to a thousand hosts would use up a Lambda's 1,024 file descriptors.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use url::{Position, Url};

/// Under the 5 s for which Node and Apache keep a connection. It also means that a Lambda which thaws
/// opens new connections, and does not wait on ones that a NAT has silently forgotten.
pub(crate) const TIMEOUT: Duration = Duration::from_secs(4);
/// With this many idle, a request that finds none for its own host closes its connection afterwards.
pub(crate) const MOST: usize = 512;
/// The client looks for expired connections once in each `TIMEOUT`.
const SURELY_CLOSED: Duration = TIMEOUT.saturating_mul(2);

/// Mirrors the client's pool from outside, erring towards too many.
#[derive(Default)]
pub(crate) struct Idle {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each origin, when each of its connections became idle, oldest first.
    since: HashMap<u64, Vec<Instant>>,
    count: usize,
    next_expiry: Option<Instant>,
}

/// Leave for one request to keep its connection open afterwards.
pub(crate) struct Place(u64);

impl Idle {
    pub(crate) fn place_for(&self, url: &Url, now: Instant) -> Option<Place> {
        let origin = self.hasher.hash_one(&url[..Position::BeforePath]);
        let mut state = self.state.lock();
        state.expire(now);
        if state.since.get_mut(&origin).and_then(Vec::pop).is_some() {
            state.count -= 1;
        } else if state.count >= MOST {
            return None;
        }
        Some(Place(origin))
    }

    pub(crate) fn park(&self, Place(origin): Place, now: Instant) {
        let mut state = self.state.lock();
        state.since.entry(origin).or_default().push(now);
        state.count += 1;
    }
}

impl State {
    fn expire(&mut self, now: Instant) {
        if self.next_expiry.is_some_and(|next| now < next) {
            return;
        }
        self.next_expiry = Some(now + Duration::from_secs(1));
        self.since.retain(|_, times| {
            times.retain(|&since| now.duration_since(since) < SURELY_CLOSED);
            !times.is_empty()
        });
        self.count = self.since.values().map(Vec::len).sum();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_pool_serves_only_hosts_that_are_in_it_until_it_expires() {
        let (idle, now) = (Idle::default(), Instant::now());
        let url = |host: usize, path: &str| Url::parse(&format!("https://h{host}.test/{path}")).unwrap();
        for host in 0..MOST {
            idle.park(idle.place_for(&url(host, ""), now).unwrap(), now);
        }
        assert!(idle.place_for(&url(MOST, ""), now).is_none());

        idle.park(idle.place_for(&url(7, "another/path"), now).unwrap(), now);
        assert!(idle.place_for(&url(MOST, ""), now + TIMEOUT).is_none());

        assert!(idle.place_for(&url(MOST, ""), now + SURELY_CLOSED).is_some());
        assert!(idle.state.lock().since.is_empty());
    }
}
