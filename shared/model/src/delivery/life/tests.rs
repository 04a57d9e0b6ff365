use super::*;
use crate::id::{EventId, Route};
use crate::time::{DAY, HOUR, MINUTE, SECOND};

const NOW: Time = Time(1_798_848_000_000);
const JOB: Incarnation = Incarnation(9);

fn apply(delivery: &mut Delivery, change: Change<'_>, after: Duration) -> Applied {
    let (schedule, claim) = (vec![MINUTE, HOUR], 20 * SECOND);
    let policy = &RetryPolicy { schedule, repair_after: 4 * MINUTE, sweep_lead: 90 * SECOND, claim };
    delivery.apply(change, &Moment { policy, now: NOW + after, wall: NOW + after, random: 7 })
}

fn after(changes: &[Change<'_>]) -> Delivery {
    let (project_id, endpoint_id) = ("acme".into(), "orders".into());
    let route = Route { project_id, project: Incarnation(1), endpoint_id, endpoint: Incarnation(2) };
    let mut delivery = Delivery::unrecorded(route.into(), EventId::first_at(NOW), "paid".into(), Time::END);
    for change in changes {
        assert_eq!(apply(&mut delivery, *change, Duration::ZERO), Applied::Changed);
    }
    delivery
}

fn attempted(next: Next) -> Attempted {
    let attempt = Attempt { at: NOW, response: Some("no".into()), ..Attempt::default() };
    Attempted { attempt, generation: 0, step: 0, next, ended: NOW, retry_after: None, kept_token: None }
}

fn name(delivery: &Delivery) -> &'static str {
    match &delivery.state {
        State::Unrecorded => "unrecorded",
        State::Queued(Queued { claimed_until: Some(_), .. }) => "claimed",
        State::Queued(Queued { mode: Mode::Normal, .. }) => "queued",
        State::Queued(Queued { mode: Mode::Released, .. }) => "released",
        State::Queued(Queued { mode: Mode::Probe, .. }) => "probe",
        State::Queued(Queued { mode: Mode::Forced, .. }) => "forced",
        State::Waiting { .. } => "waiting",
        State::Held { .. } => "held",
        State::Succeeded => "succeeded",
        State::Dead { due: Some(_), .. } => "dying",
        State::Dead { due: None, .. } => "dead",
        State::Cancelled => "cancelled",
    }
}

/// A dash means that the change is ignored.
#[test]
fn every_change_in_every_state_leads_where_the_table_says() {
    let [soon, late, success, refusal, failed_probe] = [
        Next::Retry(MINUTE),
        Next::Retry(HOUR),
        Next::Succeed,
        Next::Dead(DeadReason::Exhausted),
        Next::Hold,
    ]
    .map(attempted);
    let states = [
        after(&[]),
        after(&[Change::Enrol]),
        after(&[Change::Claim { token: 3 }]),
        after(&[Change::Attempted(&late)]),
        after(&[Change::Hold]),
        after(&[Change::Attempted(&success)]),
        after(&[Change::Attempted(&refusal)]),
        after(&[Change::Cancel]),
    ];
    let check = |change: &dyn for<'a> Fn(&'a Delivery, &mut Delivery) -> Applied, row: &str| {
        let result = |before: &Delivery| {
            let mut delivery = before.clone();
            match change(before, &mut delivery) {
                Applied::Changed => name(&delivery),
                Applied::Ignored if delivery == *before => "-",
                Applied::Ignored => "ignored, yet changed",
            }
        };
        assert_eq!(states.each_ref().map(result)[..], row.split_whitespace().collect::<Vec<_>>());
    };
    let forward = Change::BringForward { failed_before: NOW + SECOND };
    #[rustfmt::skip]
    let table = [
        //                                          unrecorded queued    claimed   waiting   held      succeeded dying     cancelled
        (Change::Enrol,                            "queued     -         -         -         -         -         -         -"),
        (Change::Claim { token: 3 },               "claimed    claimed   claimed   claimed   -         -         -         -"),
        (Change::Attempted(&success),              "succeeded  succeeded succeeded succeeded succeeded succeeded succeeded cancelled"),
        (Change::Attempted(&soon),                 "queued     queued    queued    waiting   queued    succeeded dying     cancelled"),
        (Change::Attempted(&late),                 "waiting    waiting   waiting   waiting   waiting   succeeded dying     cancelled"),
        (Change::Attempted(&refusal),              "dying      dying     dying     waiting   dying     succeeded dying     cancelled"),
        (Change::Attempted(&failed_probe),         "held       held      held      waiting   held      succeeded dying     cancelled"),
        (Change::Postpone(MINUTE),                 "queued     queued    queued    queued    queued    -         -         -"),
        (Change::Hold,                             "held       held      held      held      held      -         -         -"),
        (Change::Release,                          "-          -         -         -         released  -         -         -"),
        (forward,                                  "-          -         -         released  -         -         -         -"),
        (Change::Probe,                            "-          forced    forced    forced    probe     -         -         -"),
        (Change::Overdue(Overdue::default()),      "-          -         -         -         -         -         -         -"),
        (Change::Kill(DeadReason::Gone),           "dying      dying     dying     dying     dying     -         -         -"),
        (Change::DeadLetterSent { died_at: NOW },  "-          -         -         -         -         -         dead      -"),
        (Change::Cancel,                           "cancelled  cancelled cancelled cancelled cancelled -         -         -"),
        (Change::Erase,                            "cancelled  cancelled cancelled cancelled cancelled succeeded dying     cancelled"),
    ];
    for (change, row) in table {
        check(&|_, delivery| apply(delivery, change, SECOND), row);
    }
    check(
        &|_, delivery| apply(delivery, Change::Overdue(Overdue::default()), DAY),
        "- queued queued queued held - - -",
    );
    check(
        &|seen, delivery| apply(delivery, Change::Replay { seen }, SECOND),
        "forced forced - forced forced forced forced forced",
    );
    check(
        &|seen, delivery| apply(delivery, Change::ReplayByJob { job: JOB, seen: &seen.state }, SECOND),
        "held - - - - held held held",
    );
}

#[test]
fn a_replay_is_made_once_and_outranks_an_attempt_from_before_it() {
    let (refusal, success) = (attempted(Next::Dead(DeadReason::Exhausted)), attempted(Next::Succeed));
    let seen = &after(&[Change::Attempted(&refusal)]);
    for replay in [Change::Replay { seen }, Change::ReplayByJob { job: JOB, seen: &seen.state }] {
        let mut delivery = after(&[Change::Attempted(&refusal), replay, Change::Attempted(&success)]);
        assert!(delivery.is_owed());
        delivery.state = seen.state.clone();
        assert_eq!(apply(&mut delivery, replay, SECOND), Applied::Ignored);
    }
}

#[test]
fn only_an_open_circuit_ends_a_hold_and_only_after_the_whole_schedule() {
    for (circuit_opened, waited, state) in [
        (None, 100 * DAY, "held"),
        (Some(NOW), HOUR + MINUTE, "dying"),
        (Some(NOW + 30 * MINUTE), HOUR + MINUTE, "held"),
    ] {
        let (mut delivery, overdue) =
            (after(&[Change::Hold]), Overdue { circuit_opened, ..Overdue::default() });
        assert_eq!(apply(&mut delivery, Change::Overdue(overdue), waited), Applied::Changed);
        assert_eq!(name(&delivery), state, "{circuit_opened:?}");
    }
}

#[test]
fn behind_a_backlog_each_repair_waits_twice_as_long() {
    let (mut delivery, mut repaired_at) = (after(&[Change::Enrol]), Vec::new());
    for minutes in (4..=28).step_by(4) {
        let overdue = Change::Overdue(Overdue { backlogged: true, ..Overdue::default() });
        assert_eq!(apply(&mut delivery, overdue, minutes * MINUTE), Applied::Changed);
        repaired_at.extend((delivery.queued().unwrap().sent_at == NOW + minutes * MINUTE).then_some(minutes));
    }
    assert_eq!(repaired_at, [4, 12, 28]);
}

#[test]
fn a_long_history_keeps_its_first_and_latest_attempts() {
    let mut delivery = after(&[]);
    (0..100).for_each(|at| delivery.add_attempt(Attempt { at: Time(at), ..Attempt::default() }));
    let times: Vec<_> = delivery.attempts.iter().map(|attempt| attempt.at.0).collect();
    assert_eq!((delivery.attempt_count, times.len(), times[0], times[1]), (100, 64, 0, 37));
}
