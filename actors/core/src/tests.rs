//! The decision, tried in a small simulated cluster: along long random paths, and along every short one.

mod model;
mod world;

use crate::*;
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};
use std::time::Duration;
use world::{Event, World};

pub(crate) fn seeded() -> ProptestConfig {
    ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded() })]

    #[test]
    fn no_history_breaks_an_invariant(asleep: bool, keda: bool, choices in vec(any::<usize>(), 0..120)) {
        let mut world = World::new(asleep, keda);
        for choice in choices {
            // Left to chance alone, it would seldom be quiet for long enough to sleep.
            if choice % 3 == 0 {
                world.fair_round();
            } else {
                let events = world.events();
                world.apply(events[choice / 3 % events.len()], decide);
            }
            prop_assert_eq!(world.broken, None);
        }
        prop_assert_eq!(world.clone().outcome(), Ok(()));
        prop_assert!(world.plans_once());
    }

    #[test]
    fn sleep_needs_idle_readings_from_both_ends_of_the_cooldown(
        cooldown in 1..100_u64,
        readings in vec((1..40_u64, prop_oneof![6 => Just(Verdict::Idle), 1 => Just(Verdict::Unknown), 1 => Just(Verdict::Busy)]), 1..40),
    ) {
        let policy = Policy { cooldown: Duration::from_secs(cooldown), reading_lifetime: Duration::from_secs(30), ..world::POLICY };
        let mut facts = World::new(false, false).facts();
        let (mut state, mut now, mut idle_since) = (State::new(Some(Phase::Awake), false, Time::ZERO), 0, None);
        for (gap, verdict) in readings {
            now += gap;
            idle_since = (verdict == Verdict::Idle).then(|| idle_since.filter(|_| gap <= 30).unwrap_or(now));
            facts.reading = Some((verdict, Time::from_secs(now)));
            state = decide(&policy, &facts, &state, Time::from_secs(now)).state;
            prop_assert_eq!(state.phase == Some(Phase::Settling), idle_since.is_some_and(|since| now >= since + cooldown));
        }
    }
}

#[test]
fn a_sleep_that_keeps_being_undone_is_put_off() {
    let mut world = World::new(false, false);
    let rounds_until_asleep = |world: &mut World| {
        let rounds = (1..100).find(|_| world.fair_round().is_empty() && world.replicas == 0);
        world.apply(Event::Scale(2), decide);
        rounds.unwrap()
    };
    let rounds = [(); 5].map(|()| rounds_until_asleep(&mut world));
    assert!(
        rounds[2] < 10 && (20..30).contains(&rounds[3]) && rounds[4] > 40,
        "{rounds:?}"
    );
}

#[test]
fn a_request_to_sleep_skips_the_cooldown_but_not_a_caller() {
    let (policy, mut facts) = (
        Policy {
            has_triggers: false,
            ..world::POLICY
        },
        World::new(false, false).facts(),
    );
    let state = State::new(Some(Phase::Awake), false, Time::ZERO);
    let phase = |facts: &Facts| {
        decide(&policy, facts, &state, Time::from_secs(5))
            .state
            .phase
    };
    assert_eq!(phase(&facts), Some(Phase::Awake));
    facts.sleep_asked = true;
    assert_eq!(phase(&facts), Some(Phase::Settling));
    facts.open = true;
    assert_eq!(phase(&facts), Some(Phase::Awake));
}
