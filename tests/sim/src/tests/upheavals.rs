//! Each upheaval by itself, on both back ends.

use std::time::Duration;

use crate::plan::Hosting;
use hookspan_model::time::{DAY, HOUR};
use hookspan_model::words::SecretStorage;

use crate::plan::Plan;
use crate::run::simulate;
use crate::workload::Upheaval;

#[track_caller]
fn endures(one_process: bool, retention: Duration, upheaval: Upheaval) {
    let hosting = if one_process { Hosting::OneProcess } else { Hosting::Functions(SecretStorage::Sealed) };
    let mut plan = Plan { hosting, upheavals: vec![upheaval], ttl_lag: Duration::ZERO, ..Plan::standard() };
    plan.settings.retention = retention;
    let (outcome, ()) = simulate(plan, false, async |deployment| deployment.work().await, |_| ());
    assert_eq!(outcome.violations.first().map(ToString::to_string), None, "{upheaval:?}");
    assert!(outcome.requests >= 10);
}

#[test]
fn one_machine_sends_what_it_owed_after_a_stop_that_outlasts_the_retention() {
    endures(true, HOUR, Upheaval::Stop(2 * HOUR, 1500));
    endures(true, 30 * DAY, Upheaval::Stop(120 * DAY, 1500));
}

#[test]
fn one_machine_sends_what_an_old_backup_owed() {
    endures(true, 30 * DAY, Upheaval::Restore(90 * DAY, 1500));
}

#[test]
fn functions_send_what_they_owed_after_a_stop_of_thirty_days() {
    endures(false, HOUR, Upheaval::Stop(30 * DAY, 100));
    endures(false, 30 * DAY, Upheaval::Restore(30 * DAY, 100));
}

#[test]
fn a_clock_that_was_fast_before_a_restart_hides_no_event() {
    endures(true, 30 * DAY, Upheaval::WrongClock { seconds: 120, restart: true });
}

#[test]
fn a_clock_that_is_set_back_does_not_freeze_a_rate_limit() {
    endures(true, 30 * DAY, Upheaval::WrongClock { seconds: 7200, restart: false });
}

#[test]
fn functions_with_wrong_clocks_hide_no_event() {
    for seconds in [120, -120, 7200, -7200] {
        endures(false, 30 * DAY, Upheaval::WrongClock { seconds, restart: true });
    }
}

#[test]
fn a_dead_letter_is_kept_for_the_retention_from_when_it_died() {
    for one_process in [true, false] {
        endures(one_process, HOUR, Upheaval::LongPause(3 * HOUR));
        endures(one_process, 90 * DAY, Upheaval::LongPause(100 * DAY));
    }
}
