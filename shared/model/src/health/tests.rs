use EndpointState::{Active, Disabled, Paused};
use Observation::*;

use super::*;
use crate::id::EventId;
use crate::time::{DAY, MINUTE, SECOND};

const START: Time = Time(1_798_848_000_000);

/// What is observed, and how many seconds after the start.
type Story<'a> = &'a [(u32, Observation<'a>)];

fn failures(count: u64, refusal: bool) -> Vec<Failure> {
    (0..count).map(|number| Failure { event: EventId::new(number, 0, 0), first: true, refusal }).collect()
}

fn saved(state: EndpointState, moved: bool, rate_changed: bool) -> Observation<'static> {
    Reconfigured { state, moved, rate_changed }
}

/// The state after a story, and then the effects of its last observation.
fn told(story: Story<'_>) -> String {
    let policy = HealthPolicy { schedule: vec![5 * SECOND, DAY], disable_after: 5 * DAY };
    let mut health =
        HealthState { state: Active, condition: Condition::default(), flow: FlowState::default() };
    let observe = |(seconds, seen): &(u32, _)| health.observe(*seen, &policy, START + *seconds * SECOND, 0.5);
    let effects = story.iter().map(observe).fold(Vec::new(), |_, last| last);
    let condition = &health.condition;
    let flags = [
        (true, health.state.name()),
        (true, condition.health().name()),
        (condition.suspect, "suspect"),
        (condition.circuit_is_open(), "open"),
        (condition.ramping, "ramping"),
        (condition.resume_asked, "asked"),
        (condition.resumed_at.is_some(), "resumed"),
    ];
    let flags = flags.into_iter().filter(|(is_set, _)| *is_set).map(|(_, name)| name.to_owned());
    let effects = effects.into_iter().map(|effect| match effect {
        Effect::Notify(news, _) => format!("+{news}"),
        other => format!("+{other:?}"),
    });
    flags.chain(effects).collect::<Vec<_>>().join(" ")
}

#[test]
fn each_story_ends_as_the_table_says() {
    let [one, five, fifty] = [1, 5, 50].map(|count| failures(count, false));
    let refusals = failures(50, true);
    let (one, five, open, refusals) = (Failed(&one), Failed(&five), (0, Failed(&fifty)), Failed(&refusals));
    let five_days = 5 * 86_400;
    #[rustfmt::skip]
    let table: &[(Story<'_>, &str)] = &[
        (&[(0, Succeeded)],                             "active healthy"),
        (&[(0, one)],                                   "active healthy suspect"),
        (&[(0, one), (599, Succeeded)],                 "active healthy suspect"),
        (&[(0, one), (600, Succeeded)],                 "active healthy"),
        (&[(0, one), (300, one)],                       "active failing suspect +failing"),
        (&[(0, one), (1, Succeeded), (300, one)],       "active healthy suspect"),
        (&[(0, five), (2, five)],                       "active healthy suspect"),
        (&[(0, five), (3, one)],                        "active failing suspect open +failing +CircuitOpened +Drain"),
        (&[open],                                       "active failing suspect open +failing +CircuitOpened +Drain"),
        (&[(0, refusals), (3, refusals)],               "active healthy suspect"),
        (&[open, (4, ProbeReady)],                      "active failing suspect open"),
        (&[open, (5, ProbeReady)],                      "active failing suspect open +SendProbe"),
        (&[open, (5, ProbeReady), (3604, ProbeReady)],  "active failing suspect open"),
        (&[open, (5, ProbeReady), (3605, ProbeReady)],  "active failing suspect open +SendProbe"),
        (&[open, (1, AskedToWait(MINUTE)), (5, ProbeReady)], "active failing suspect open ramping"),
        (&[open, (1, ResumeAsked), (1, ProbeReady)],    "active failing suspect open asked +SendProbe"),
        (&[open, (5, Succeeded)],                       "active healthy suspect ramping +recovered +Drain"),
        (&[open, (5, Succeeded), (9, RampComplete)],    "active healthy suspect"),
        (&[open, (five_days - 1, one)],                 "active failing suspect open"),
        (&[open, (five_days, one)],                     "disabled failing suspect open +disabled +Drain"),
        (&[(0, one), (five_days, five)],                "disabled failing suspect open +failing +CircuitOpened +disabled +Drain"),
        (&[(0, Gone)],                                  "disabled healthy +disabled +Drain"),
        (&[(0, Gone), (1, Gone)],                       "disabled healthy"),
        (&[(0, AskedToWait(MINUTE))],                   "active healthy ramping +Drain"),
        (&[(0, Slow)],                                  "active slow"),
        (&[(0, Slow), (1, Quick)],                      "active healthy"),
        (&[(0, ResumeAsked)],                           "active healthy asked +ProbeAndDrain"),
        (&[(0, ResumeAsked), (1, Succeeded)],           "active healthy ramping resumed +Drain"),
        (&[(0, ResumeAsked), (1, Succeeded), (9, BacklogEmpty)], "active healthy"),
        (&[open, (1, ResumeAsked), (9, BacklogEmpty)],  "active failing suspect open asked"),
        (&[open, (1, saved(Active, false, false))],     "active failing suspect open"),
        (&[open, (1, saved(Active, false, true))],      "active failing suspect open +Drain"),
        (&[open, (1, saved(Active, true, false))],      "active healthy ramping +ForgetFlow +Drain"),
        (&[(0, saved(Active, false, true))],            "active healthy +ForgetFlow +Drain"),
        (&[(0, saved(Paused, false, false))],           "paused healthy +Drain"),
        (&[(0, saved(Paused, false, false)), (1, saved(Active, false, false))], "active healthy ramping +Drain"),
        (&[(0, one), (1, saved(Disabled, false, false)), (2, saved(Active, false, false))], "active healthy +ForgetFlow +Drain"),
    ];
    for (row, (story, end)) in table.iter().enumerate() {
        assert_eq!(told(story), *end, "row {row}");
    }
}

#[test]
fn one_slow_request_among_many_is_not_worth_a_write() {
    let (mut recent, quick) = (RecentRequests::default(), Condition::default());
    (0..30).for_each(|_| assert_eq!(recent.ended(SECOND / 10, &quick, START), None));
    let hangs = [(); 3].map(|()| recent.hanging(15 * SECOND, &quick, START));
    assert_eq!(hangs, [None, None, Some(Slow)]);
    let slow = Condition { slow_since: Some(START), ..quick };
    let ends = [10, 10, 10].map(|seconds| recent.ended(SECOND / 10, &slow, START + seconds * SECOND));
    assert_eq!(ends, [None, None, Some(Quick)]);
}
