//! What a receiver's reply means for its delivery.

use std::time::{Duration, UNIX_EPOCH};

use crate::time::{DAY, Time, jitter};
use crate::words::{DeadReason, OnClientError};

const LONGEST_RETRY_AFTER: Duration = DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Succeed,
    Retry(Duration),
    /// A probe goes back to the backlog that it came from.
    Hold,
    /// `Gone` also disables the endpoint.
    Dead(DeadReason),
}

pub struct Outcome {
    /// `None` if there was no answer.
    pub status: Option<u16>,
    pub retry_after: Option<Duration>,
}

impl Outcome {
    /// `now` is by the wall clock, since the header may hold a date.
    pub fn new(status: Option<u16>, retry_after: Option<&str>, now: Time) -> Self {
        let retry_after = retry_after.filter(|_| matches!(status, Some(429 | 503)));
        Self { status, retry_after: retry_after.and_then(|header| parse_retry_after(header.trim(), now)) }
    }

    /// `wait` is the schedule's next one, if any is left. `chance` is from 0 up to 1.
    pub fn next(&self, wait: Option<Duration>, probe: bool, policy: OnClientError, chance: f64) -> Next {
        match (self.status, wait) {
            (Some(200..=299), _) => Next::Succeed,
            (Some(410), _) => Next::Dead(DeadReason::Gone),
            (Some(status @ 400..=499), _)
                if policy == OnClientError::DeadLetter && !matches!(status, 408 | 429) =>
            {
                Next::Dead(DeadReason::ClientError)
            }
            _ if probe => Next::Hold,
            (_, None) => Next::Dead(DeadReason::Exhausted),
            (_, Some(wait)) => {
                // Jitter only adds to what the receiver asked for.
                let asked = self.retry_after.unwrap_or_default().mul_f64(1.0 + 0.2 * chance);
                Next::Retry(jitter(wait, chance).max(asked.min(LONGEST_RETRY_AFTER)))
            }
        }
    }
}

fn parse_retry_after(header: &str, now: Time) -> Option<Duration> {
    let wait = if header.starts_with(|first: char| first.is_ascii_digit()) {
        Duration::from_secs_f64(header.parse::<f64>().ok()?.min(LONGEST_RETRY_AFTER.as_secs_f64()))
    } else {
        let at = httpdate::parse_http_date(header).ok()?.duration_since(UNIX_EPOCH).ok()?;
        (Time::default() + at).since(now).min(LONGEST_RETRY_AFTER)
    };
    (!wait.is_zero()).then_some(wait)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::time::SECOND;

    const NOW: Time = Time(1_798_848_000_000);

    fn after(status: Option<u16>, policy: OnClientError) -> Next {
        Outcome::new(status, None, NOW).next(Some(10 * SECOND), false, policy, 0.5)
    }

    #[test]
    fn each_answer_leads_where_the_table_says() {
        let retry = Next::Retry(10 * SECOND);
        for (status, by_default, when_strict) in [
            (Some(204), Next::Succeed, Next::Succeed),
            (Some(410), Next::Dead(DeadReason::Gone), Next::Dead(DeadReason::Gone)),
            (Some(404), retry, Next::Dead(DeadReason::ClientError)),
            (Some(408), retry, retry),
            (Some(429), retry, retry),
            (Some(302), retry, retry),
            (Some(500), retry, retry),
            (None, retry, retry),
        ] {
            assert_eq!(after(status, OnClientError::Retry), by_default, "{status:?}");
            assert_eq!(after(status, OnClientError::DeadLetter), when_strict, "{status:?}");
        }
    }

    #[test]
    fn the_last_failure_is_dead_unless_it_was_a_probe() {
        let failure = Outcome::new(Some(500), None, NOW);
        assert_eq!(failure.next(None, false, OnClientError::Retry, 0.0), Next::Dead(DeadReason::Exhausted));
        assert_eq!(failure.next(None, true, OnClientError::Retry, 0.0), Next::Hold);
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_counts_on_429_and_503_alone() {
        let asked = |status, header| Outcome::new(Some(status), Some(header), NOW).retry_after;
        assert_eq!(asked(429, " 120 "), Some(120 * SECOND));
        assert_eq!(asked(503, "Sat, 02 Jan 2027 00:05:00 GMT"), Some(300 * SECOND));
        assert_eq!(asked(429, "99999999999999999999999"), Some(DAY));
        for (status, header) in
            [(500, "120"), (429, "-5"), (429, "soon"), (429, "Fri, 01 Jan 2027 00:00:00 GMT")]
        {
            assert_eq!(asked(status, header), None, "{header}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_retry_is_never_sooner_than_was_asked(seconds in 1u32..200_000, wait in 1u32..100_000, chance in 0.0..1.0) {
            let outcome = Outcome::new(Some(429), Some(&seconds.to_string()), NOW);
            let Next::Retry(next) = outcome.next(Some(wait * SECOND), false, OnClientError::Retry, chance) else {
                return Err(TestCaseError::fail("not retried"));
            };
            prop_assert!(next >= (seconds * SECOND).min(DAY));
            prop_assert!(next >= (wait * SECOND).mul_f64(0.8) && next <= (wait * SECOND).mul_f64(1.2).max(DAY));
        }

        #[test]
        fn no_header_asks_for_more_than_a_day(header in "[0-9a-zA-Z.,:+ -]{0,30}") {
            prop_assert!(Outcome::new(Some(429), Some(&header), NOW).retry_after <= Some(DAY));
        }
    }
}
