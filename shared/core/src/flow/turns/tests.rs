use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const CAPS: Caps = Caps { first: 4, endpoint: 256, project: 512, total: 1024 };
const QUICK: Duration = Duration::from_millis(1);
const SLOW: Duration = Duration::from_millis(200);

/// Each piece of work is its endpoint's number, whose tens are the project's.
fn push(turns: &mut Turns<u64>, endpoint: u64, count: usize) {
    for _ in 0..count {
        turns.push(Incarnation(endpoint / 10), Incarnation(endpoint), endpoint);
    }
}

fn start_all(turns: &mut Turns<u64>) -> (Vec<Turn>, Vec<u64>) {
    std::iter::from_fn(|| turns.start()).unzip()
}

/// Starts all that can start, ends it all in the same way, and says how much that was.
fn round(turns: &mut Turns<u64>, took: Duration, contact: Contact) -> usize {
    let (open, started) = start_all(turns);
    open.into_iter().for_each(|turn| turns.finish(turn, took, contact));
    started.len()
}

fn rounds<const N: usize>(turns: &mut Turns<u64>, took: Duration, contact: Contact) -> [usize; N] {
    std::array::from_fn(|_| round(turns, took, contact))
}

#[test]
fn projects_take_turns_and_so_do_their_endpoints() {
    let mut turns = Turns::new(CAPS);
    push(&mut turns, 11, 3);
    push(&mut turns, 12, 2);
    push(&mut turns, 21, 3);
    push(&mut turns, 11, 1);
    assert_eq!(start_all(&mut turns).1, [11, 21, 12, 21, 11, 21, 12, 11, 11]);
    assert_eq!(turns.waiting(), 0);
}

#[test]
fn a_concurrency_doubles_with_answers_and_shrinks_with_silence() {
    let mut turns = Turns::new(CAPS);
    push(&mut turns, 11, 10_000);
    assert_eq!(rounds(&mut turns, SLOW, Contact::None), [4, 4]);
    assert_eq!(rounds(&mut turns, SLOW, Contact::Answered), [4, 8, 16, 32, 64, 128, 256, 256]);
    assert_eq!(rounds(&mut turns, SLOW, Contact::Silent), [256, 4, 4]);
}

#[test]
fn a_quick_receiver_keeps_a_narrow_concurrency() {
    let mut turns = Turns::new(CAPS);
    push(&mut turns, 11, 10_000);
    assert_eq!(rounds(&mut turns, QUICK, Contact::Answered), [4, 8, 16, 32, 32, 32]);
}

#[test]
fn a_concurrency_that_is_not_in_use_does_not_grow() {
    let mut turns = Turns::new(CAPS);
    for _ in 0..100 {
        push(&mut turns, 11, 1);
        round(&mut turns, SLOW, Contact::Answered);
    }
    push(&mut turns, 11, 100);
    assert_eq!(round(&mut turns, SLOW, Contact::Answered), 4);
}

#[test]
fn only_an_endpoint_with_nothing_open_passes_the_shared_caps() {
    let mut turns = Turns::new(Caps { first: 4, endpoint: 4, project: 3, total: 4 });
    push(&mut turns, 11, 9);
    assert_eq!(start_all(&mut turns).1, [11, 11, 11]);
    push(&mut turns, 12, 9);
    assert_eq!(start_all(&mut turns).1, [12]);
    (2..9).for_each(|project| push(&mut turns, project * 10, 9));
    assert_eq!(start_all(&mut turns).1, [20, 30, 40, 50], "the hard limit is 8");
}

#[test]
fn idle_endpoints_are_remembered_for_a_while_and_then_forgotten() {
    let mut turns = Turns::new(CAPS);
    push(&mut turns, 11, 12);
    assert_eq!(rounds(&mut turns, SLOW, Contact::Answered), [4, 8]);
    push(&mut turns, 11, 9);
    assert_eq!(round(&mut turns, SLOW, Contact::None), 9);
    for endpoint in 0..REMEMBERED as u64 {
        push(&mut turns, 100 + endpoint, 1);
        round(&mut turns, QUICK, Contact::Answered);
    }
    assert_eq!((turns.projects.len(), turns.idle.len()), (0, REMEMBERED));
    push(&mut turns, 11, 9);
    assert_eq!(round(&mut turns, SLOW, Contact::None), 4);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn caps_hold_nobody_is_shut_out_and_nothing_is_lost(steps in prop::collection::vec((0..3u64, 0..3u64, 0..4usize), 0..200)) {
        let caps = Caps { first: 2, endpoint: 3, project: 4, total: 6 };
        let mut turns = Turns::new(caps);
        let (mut open, mut waiting) = (Vec::<Turn>::new(), Vec::new());
        for (project, endpoint, action) in steps {
            let contact = [Contact::Answered, Contact::Silent, Contact::None][project as usize];
            if action > 0 {
                push(&mut turns, project * 10 + endpoint, 1);
                waiting.push(project * 10 + endpoint);
            } else if !open.is_empty() {
                turns.finish(open.remove(endpoint as usize % open.len()), SLOW, contact);
            }
            while let Some((turn, work)) = turns.start() {
                let to_endpoint = open.iter().filter(|other| other.endpoint == turn.endpoint).count();
                let to_project = open.iter().filter(|other| other.project == turn.project).count();
                prop_assert!(to_endpoint < caps.endpoint && open.len() < 2 * caps.total);
                prop_assert!(to_endpoint == 0 || (to_project < caps.project && open.len() < caps.total));
                waiting.remove(waiting.iter().position(|other| *other == work).unwrap());
                open.push(turn);
            }
            let served = |endpoint: &u64| open.iter().any(|turn| turn.endpoint.0 == *endpoint);
            prop_assert!(open.len() == 2 * caps.total || waiting.iter().all(served));
            prop_assert_eq!(turns.waiting(), waiting.len());
        }
    }
}
