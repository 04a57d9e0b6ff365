//! How one run's deployment is set up, and how its back end behaves.

use std::time::Duration;

use hookspan_core::settings::Settings;
use hookspan_core::timing::CLOCK_SKEW;
use hookspan_model::time::{DAY, HOUR, MINUTE, SECOND};
use hookspan_model::words::SecretStorage;

use crate::fault::Faults;
use crate::workload::Upheaval;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosting {
    /// Many processes share the table and the queues.
    Functions(SecretStorage),
    /// One process owns the table, and its queues end with it.
    OneProcess,
}

/// The caps on the deliveries, retries and intake mappings, by the template's `Concurrency`.
pub const CONCURRENCY_10: [usize; 3] = [3, 2, 2];
pub const CONCURRENCY_100: [usize; 3] = [50, 20, 10];
pub const CONCURRENCY_1000: [usize; 3] = [500, 200, 100];

/// How many sweeps run side by side from `Concurrency=1000` up.
pub const SWEEPS_1000: usize = 6;

#[derive(Clone, Debug)]
pub struct Plan {
    pub seed: u64,
    pub hosting: Hosting,
    pub settings: Settings,
    pub faults: Faults,
    pub concurrency: [usize; 3],
    pub sweeps: usize,
    /// The deliveries mapping is at its cap from the start, as after a busy spell.
    pub scaled_up: bool,
    pub fair_queuing: bool,
    pub skew: Duration,
    pub index_lag: Duration,
    pub secret_lag: Duration,
    pub ttl_lag: Duration,
    /// The write units that a partition takes in a second.
    pub partition_units: usize,
    /// How long events are published for.
    pub busy_for: Duration,
    /// One project publishes faster than a partition can take.
    pub hot_project: bool,
    /// With any, the workload is to endure them one after another.
    pub upheavals: Vec<Upheaval>,
}

fn pick<T: Copy>(chance: &mut fastrand::Rng, choices: &[T]) -> T {
    choices[chance.usize(..choices.len())]
}

impl Plan {
    /// The template's defaults, on AWS on a good day.
    pub fn standard() -> Self {
        Self {
            seed: 0,
            hosting: Hosting::Functions(SecretStorage::SecretsManager),
            settings: Settings::default(),
            faults: Faults::default(),
            concurrency: CONCURRENCY_100,
            sweeps: 1,
            scaled_up: false,
            fair_queuing: true,
            skew: Duration::from_millis(10),
            index_lag: Duration::from_millis(200),
            secret_lag: Duration::ZERO,
            ttl_lag: 2 * DAY,
            partition_units: 1000,
            busy_for: Duration::ZERO,
            hot_project: false,
            upheavals: Vec::new(),
        }
    }

    /// `Concurrency=1000`, after a busy spell.
    pub fn large() -> Self {
        Self { concurrency: CONCURRENCY_1000, sweeps: SWEEPS_1000, scaled_up: true, ..Self::standard() }
    }

    /// One seed in five spans months. The others are a busy few minutes, and what follows from them.
    pub fn draw(seed: u64) -> Self {
        let chance = &mut fastrand::Rng::with_seed(!seed);
        let functions = [SecretStorage::SecretsManager, SecretStorage::Sealed].map(Hosting::Functions);
        if seed % 5 != 4 {
            let hosting = pick(chance, &[functions[0], functions[0], functions[1], Hosting::OneProcess]);
            return Self::busy(seed, hosting, chance);
        }
        let hosting = pick(chance, &[functions[0], Hosting::OneProcess]);
        let busy = Self::busy(seed, hosting, chance);
        let retention = pick(chance, &[HOUR, 3 * DAY, 30 * DAY, 90 * DAY]);
        let upheavals = (0..4).map(|_| Upheaval::draw(chance, busy.is_one_process(), retention)).collect();
        let settings =
            Settings { retention, repair_after: busy.settings.repair_after, ..Settings::default() };
        Self { settings, upheavals, hot_project: false, partition_units: 1000, ..busy }
    }

    fn busy(seed: u64, hosting: Hosting, chance: &mut fastrand::Rng) -> Self {
        let one_process = hosting == Hosting::OneProcess;
        let mut settings = Settings {
            delivery_timeout: pick(chance, &[3, 15, 15, 30]) * SECOND,
            retention: pick(chance, &[30 * DAY, 30 * DAY, 10 * MINUTE]),
            disable_after: pick(chance, &[5 * DAY, 5 * DAY, 5 * DAY, 10 * MINUTE]),
            repair_after: pick(chance, &[240, 240, 240, 40, 360]) * SECOND,
            ..Settings::default()
        };
        let schedules: [&[u32]; 4] = [&[1, 2, 5], &[5, 60, 300], &[5, 60, 1200], &[5, 1800, 3 * 86_400]];
        if let Some(schedule) = schedules.get(pick(chance, &[0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 3, 4])) {
            settings.retry_schedule = schedule.iter().map(|wait| *wait * SECOND).collect();
        }
        let busy_for = pick(chance, &[10, 30, 90, 400]) * SECOND;
        let faults_for = busy_for + pick(chance, &[Duration::ZERO, 10 * MINUTE, HOUR]);
        let hot_project = !one_process && chance.usize(..40) == 0;
        let mut on_aws =
            |choices: &[Duration]| if one_process { Duration::ZERO } else { pick(chance, choices) };
        Self {
            seed,
            hosting,
            settings,
            skew: on_aws(&[Duration::ZERO, CLOCK_SKEW]),
            index_lag: on_aws(&[Duration::ZERO, SECOND, 20 * SECOND]),
            secret_lag: on_aws(&[Duration::ZERO, Duration::ZERO, 5 * SECOND]),
            ttl_lag: on_aws(&[Duration::ZERO, 2 * DAY]),
            faults: Faults::draw(chance, one_process, faults_for),
            concurrency: pick(chance, &[CONCURRENCY_10, CONCURRENCY_100, CONCURRENCY_100, CONCURRENCY_100]),
            scaled_up: false,
            fair_queuing: chance.bool(),
            sweeps: pick(chance, &[1, 1, 1, SWEEPS_1000]),
            // A smaller partition is hot with fewer events, which keeps the run cheap.
            partition_units: if hot_project { 400 } else { 1000 },
            busy_for,
            hot_project,
            upheavals: Vec::new(),
        }
    }

    /// SQS counts waits in whole seconds.
    pub fn as_queued(&self, wait: Duration) -> Duration {
        if self.is_one_process() { wait } else { SECOND * wait.as_millis().div_ceil(1000) as u32 }
    }

    pub fn is_one_process(&self) -> bool {
        self.hosting == Hosting::OneProcess
    }
}
