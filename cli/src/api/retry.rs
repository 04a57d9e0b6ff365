//! Waiting between tries of a request.

use std::time::Duration;

const FIRST_WAIT: Duration = Duration::from_millis(200);
const LONGEST_WAIT: Duration = Duration::from_secs(10);
const LONGEST_ASKED: Duration = Duration::from_secs(60);

pub struct Backoff {
    retries_left: u32,
    wait: Duration,
}

impl Backoff {
    pub fn new(retries: u32) -> Self {
        Self { retries_left: retries, wait: FIRST_WAIT }
    }

    /// Waits, no less than the server `asked`. False at once if no retry is left.
    pub async fn wait(&mut self, asked: Option<Duration>) -> bool {
        let Some(left) = self.retries_left.checked_sub(1) else { return false };
        let jittered = self.wait.mul_f64(rand::random_range(0.5..1.0));
        tokio::time::sleep(jittered.max(asked.unwrap_or_default().min(LONGEST_ASKED))).await;
        *self = Self { retries_left: left, wait: (self.wait * 2).min(LONGEST_WAIT) };
        true
    }
}
