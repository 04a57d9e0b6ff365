//! One suite for the ports of every back end.
//!
//! `table_suite!`, `queue_suite!` and `vault_suite!` each make a test of every case for one port. Their
//! argument is evaluated in each test, and may await. A table or vault may be shared between tests, since
//! cases use random names. Queues must be empty and the test's own.

// These functions are the bodies of tests, where a panic is the report.
#![allow(clippy::unwrap_used)]

pub mod queue;
pub mod table;
pub mod vault;

use std::fmt::Debug;
use std::time::Duration;

pub use queue::Queues;
use tokio::time::{Instant, sleep};

/// How long a back end may lag, on a machine that may be busy.
const PATIENCE: Duration = Duration::from_secs(60);

#[doc(hidden)]
#[macro_export]
macro_rules! cases {
    ($port:ident, $make:expr, $($case:ident,)*) => {$(
        #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
        async fn $case() {
            $crate::$port::$case($make).await;
        }
    )*};
}

/// 32 letters and digits that no other case uses.
fn unique() -> String {
    format!("{:032x}", rand::random::<u128>())
}

/// For reads that are allowed to lag.
async fn becomes<T: PartialEq + Debug>(expected: T, read: impl AsyncFn() -> T) {
    let deadline = Instant::now() + PATIENCE;
    while read().await != expected && Instant::now() < deadline {
        sleep(Duration::from_millis(50)).await;
    }
    assert_eq!(read().await, expected);
}
