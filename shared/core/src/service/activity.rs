//! An endpoint's last day, by the hour. The repair scan counts it while it reads the log, so no delivery pays
//! a write for it.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use hookspan_api::{Activity, ActivityHour};
use hookspan_model::Result;
use hookspan_model::endpoint::Endpoint;
use hookspan_model::project::Project;
use hookspan_model::time::{HOUR, Time};

use super::{Access, Reads};
use crate::ports::Order;
use crate::process::Process;
use crate::repos::log::{IdRange, Log};
use crate::repos::repair_cursors::{HourCounts, RepairCursors};
use crate::store::Store;

/// How many events that the repair scan has not reached are counted on the spot, over all shards.
const UNSCANNED: usize = 2000;

pub struct ActivityService {
    pub(crate) store: Store,
    pub(crate) process: Process,
    pub(crate) log: Log,
    pub(crate) cursors: Arc<RepairCursors>,
}

struct Day {
    first: Time,
    /// What that hour is shown as. The last one is shown as the wall clock's present hour.
    first_shown: Time,
    counted: Vec<HourCounts>,
}

impl Day {
    fn of(&self, endpoint: &Endpoint) -> Activity {
        let hours = (0..24).map(|hour| {
            let in_hour = self.counted.iter().filter(|counts| counts.hour == self.first + hour * HOUR);
            let own = in_hour.filter_map(|counts| counts.counts.get(&endpoint.route.endpoint));
            let [succeeded, failed, waiting] =
                own.fold([0; 3], |sum, own| std::array::from_fn(|at| sum[at] + own[at]));
            ActivityHour { hour: (self.first_shown + hour * HOUR).into(), succeeded, failed, waiting }
        });
        Activity { hours: hours.collect() }
    }
}

impl ActivityService {
    pub async fn of_endpoint(&self, access: &Access<impl Reads>, id: &str) -> Result<Activity> {
        let endpoint = access.project.existing_endpoint(id)?;
        Ok(self.last_day(&access.project).await?.of(endpoint))
    }

    /// By endpoint id. It costs no more reads than one endpoint's.
    pub async fn of_project(&self, access: &Access<impl Reads>) -> Result<BTreeMap<String, Activity>> {
        let day = self.last_day(&access.project).await?;
        Ok(access
            .project
            .endpoints
            .iter()
            .map(|endpoint| (endpoint.id().to_owned(), day.of(endpoint)))
            .collect())
    }

    async fn last_day(&self, project: &Project) -> Result<Day> {
        let now = self.process.now();
        let first = now.hour() - 23 * HOUR;
        let counted = self
            .store
            .try_each((0..project.shards).map(|shard| self.hours_of(project, shard, first)))
            .await?;
        let first_shown = self.process.clock.to_wall(now).hour() - 23 * HOUR;
        Ok(Day { first, first_shown, counted: counted.into_iter().flatten().collect() })
    }

    async fn hours_of(&self, project: &Project, shard: u8, first: Time) -> Result<Vec<HourCounts>> {
        let Some(mut place) = self.cursors.get(project.incarnation, shard).await? else {
            return Ok(Vec::new());
        };
        let mut hours = self.cursors.ended_hours(&place, first).await?;
        let entries = self.log.shard(
            project.incarnation,
            shard,
            IdRange::ALL.starting_at(place.cursor),
            Order::Ascending,
        );
        let mut entries = entries.take(UNSCANNED / usize::from(project.shards));
        while let Some(entry) = entries.try_next().await? {
            hours.extend(HourCounts::add(&mut place.hour, &entry));
        }
        hours.extend(place.hour);
        Ok(hours)
    }
}
