//! Trying a write again when another writer was in the way.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use hookspan_model::{Error, Result};

use crate::ports::ItemKey;
use crate::process::Process;

/// How often a write is tried against other writers, unless its caller says otherwise.
pub const TRIES: u32 = 30;

pub struct Tries<'a> {
    process: &'a Process,
    most: u32,
    lost: u32,
    waits: Option<ExponentialBackoff>,
}

impl<'a> Tries<'a> {
    pub fn new(process: &'a Process, most: u32) -> Self {
        Self { process, most, lost: 0, waits: None }
    }

    /// Counts a try that lost, and fails if it was the last. A lost write returns the current item, which is
    /// stale after a pause, so most tries follow at once.
    pub async fn lost(&mut self, key: &ItemKey) -> Result<()> {
        self.count(key)?;
        if self.lost.is_multiple_of(3) {
            self.pause().await;
        }
        Ok(())
    }

    /// Like `lost`, for a try that starts by reading again, and so can always pause first.
    pub async fn lost_and_pause(&mut self, key: &ItemKey) -> Result<()> {
        self.count(key)?;
        self.pause().await;
        Ok(())
    }

    /// Waits for longer each time.
    pub async fn pause(&mut self) {
        let waits = self.waits.get_or_insert_with(|| {
            let waits = ExponentialBuilder::new().with_jitter().with_jitter_seed(self.process.random());
            let waits =
                waits.with_min_delay(Duration::from_millis(4)).with_max_delay(Duration::from_millis(128));
            waits.without_max_times().build()
        });
        tokio::time::sleep(waits.next().unwrap_or_default()).await;
    }

    fn count(&mut self, key: &ItemKey) -> Result<()> {
        self.lost += 1;
        if self.lost >= self.most {
            return Err(Error::unavailable(format!("too many writers at once on {:?}", key.partition)));
        }
        Ok(())
    }
}
