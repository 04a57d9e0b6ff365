//! An endpoint's last day, by the hour. The audit counts it while it reads the log, so no delivery pays
//! a write for it.

use std::collections::BTreeMap;

use futures::{StreamExt, TryStreamExt};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Endpoint;
use crate::access::{Access, Reads};
use crate::clock::Timebase;
use crate::delivery::State;
use crate::engine::Engine;
use crate::error::Result;
use crate::event::{Entry, Window};
use crate::id::{EventId, Incarnation};
use crate::ports::{Key, Order};
use crate::project::Project;
use crate::store::{Record, keys, range};
use crate::sweep::Watch;
use crate::time::{DAY, HOUR, Time};

/// How many events that the audit has not reached are counted on the spot, over all shards.
const UNAUDITED: usize = 2000;

#[derive(Clone, Serialize, ToSchema)]
pub struct Activity {
    /// The last 24 hours, oldest first.
    pub hours: Vec<ActivityHour>,
}

/// What became of the hour's events soon after they were published. Later retries are not counted.
#[derive(Clone, Serialize, ToSchema)]
pub struct ActivityHour {
    pub hour: Timestamp,
    /// Deliveries that succeeded.
    pub succeeded: u64,
    /// Attempts that failed.
    pub failed: u64,
    /// Deliveries that had no attempt yet, because they were held, scheduled or behind a backlog.
    pub waiting: u64,
}

/// One shard's counts for one hour: succeeded, failed and waiting, by endpoint.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct HourCounts {
    project: Incarnation,
    shard: u8,
    pub hour: Time,
    counts: BTreeMap<Incarnation, [u64; 3]>,
}

impl Record for HourCounts {
    fn key(&self) -> Key {
        Key::new(keys::hours(self.project, self.shard), keys::time(self.hour))
    }

    fn expires(&self) -> Option<Time> {
        Some(self.hour + DAY + HOUR)
    }
}

impl HourCounts {
    pub fn of(project: Incarnation, entry: &Entry) -> Self {
        let id = entry.event.id;
        Self { project, shard: id.shard(), hour: id.time().hour(), counts: BTreeMap::new() }
    }

    pub fn add(&mut self, entry: &Entry) {
        for row in &entry.rows {
            let succeeded = u64::from(matches!(row.state, State::Succeeded));
            let [successes, failures, waiting] = self.counts.entry(row.route.endpoint).or_default();
            *successes += succeeded;
            *failures += u64::from(row.attempt_count).saturating_sub(succeeded);
            *waiting += u64::from(row.attempt_count == 0 && row.is_owed());
        }
        for target in entry.rowless() {
            self.counts.entry(target.endpoint).or_default()[2] += 1;
        }
    }
}

struct Day {
    first: Time,
    counted: Vec<HourCounts>,
}

impl Day {
    fn of(&self, endpoint: &Endpoint, clock: &Timebase) -> Activity {
        let hours = (0..24).map(|hour| self.first + hour * HOUR).map(|hour| {
            let in_hour = self.counted.iter().filter(|counts| counts.hour == hour);
            let own = in_hour.filter_map(|counts| counts.counts.get(&endpoint.route.endpoint));
            let [succeeded, failed, waiting] =
                own.fold([0; 3], |sum, own| std::array::from_fn(|at| sum[at] + own[at]));
            ActivityHour { hour: clock.show(hour), succeeded, failed, waiting }
        });
        Activity { hours: hours.collect() }
    }
}

impl Engine {
    pub async fn endpoint_activity(&self, access: &Access<impl Reads>, id: &str) -> Result<Activity> {
        let endpoint = access.project.existing_endpoint(id)?;
        Ok(self.last_day(&access.project).await?.of(endpoint, &self.clock))
    }

    /// By endpoint id. It costs no more reads than one endpoint's.
    pub async fn project_activity(&self, access: &Access<impl Reads>) -> Result<BTreeMap<String, Activity>> {
        let day = self.last_day(&access.project).await?;
        Ok(access
            .project
            .endpoints
            .iter()
            .map(|endpoint| (endpoint.id().to_owned(), day.of(endpoint, &self.clock)))
            .collect())
    }

    async fn last_day(&self, project: &Project) -> Result<Day> {
        let (first, unaudited) = (self.now().hour() - 23 * HOUR, UNAUDITED / usize::from(project.shards));
        let shards =
            (0..project.shards).map(|shard| self.hours_of(project.incarnation, shard, first, unaudited));
        Ok(Day { first, counted: self.try_each(shards).await?.into_iter().flatten().collect() })
    }

    async fn hours_of(
        &self,
        project: Incarnation,
        shard: u8,
        first: Time,
        unaudited: usize,
    ) -> Result<Vec<HourCounts>> {
        let Some(watch) = self.store.get::<Watch>(&keys::watch(project, shard)).await? else {
            return Ok(Vec::new());
        };
        // The hour that the watch still holds may be stored as well, by an audit that has not finished.
        let last = watch.hour.as_ref().map_or(Time::END, |open| open.hour - HOUR);
        let closed = self
            .store
            .records(range(keys::hours(project, shard)).between(keys::time(first), keys::time(last)));
        let mut hours: Vec<HourCounts> = closed.map_ok(|stored| stored.value).try_collect().await?;
        hours.extend(watch.hour.clone());
        let window = Window { from: watch.cursor, before: EventId::MAX };
        let mut entries = self.shard_log(project, shard, window, Order::Ascending).take(unaudited);
        while let Some(entry) = entries.try_next().await? {
            if hours.last().is_none_or(|last| last.hour != entry.event.id.time().hour()) {
                hours.push(HourCounts::of(project, &entry));
            }
            hours.last_mut().into_iter().for_each(|hour| hour.add(&entry));
        }
        Ok(hours)
    }
}
