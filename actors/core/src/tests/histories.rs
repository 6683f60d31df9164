//! Long random histories, which reach further than the model check can.

use super::{
    fixture::Case,
    world::{REAL_PLANNER, World},
};
use crate::{Phase, Verdict, seeded, service::snapshot::Keda};
use proptest::{collection::vec, prelude::*, sample::select};
use std::time::Duration;

fn starts() -> impl Strategy<Value = World> {
    select(vec![
        World::new(Phase::Awake, Keda::Inactive),
        World::new(Phase::Awake, Keda::Running),
        World::new(Phase::Asleep, Keda::Inactive),
        World::new(Phase::Asleep, Keda::Pinned),
    ])
}

fn verdicts() -> impl Strategy<Value = Verdict> {
    prop_oneof![6 => Just(Verdict::Idle), 1 => Just(Verdict::Unknown), 1 => Just(Verdict::Busy)]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, ..seeded::config() })]

    #[test]
    fn no_history_breaks_an_invariant(mut world in starts(), choices in vec(any::<usize>(), 0..120)) {
        for choice in choices {
            // Left to chance alone, it would seldom be quiet for long enough to sleep.
            if choice % 3 == 0 {
                world.fair_round();
            } else {
                let events = world.events();
                world.apply(events[choice / 3 % events.len()], REAL_PLANNER);
            }
            prop_assert_eq!(world.broken, None);
        }
        prop_assert_eq!(world.clone().check_outcome(), Ok(()));
        prop_assert_eq!(world.check_replanning(), Ok(()));
    }

    #[test]
    fn sleep_needs_idle_readings_from_both_ends_of_the_cooldown(
        cooldown in 1..100_u64,
        readings in vec((1..40_u64, verdicts()), 1..40),
    ) {
        let mut case = Case::awake();
        case.snapshot.spec.cooldown = Duration::from_secs(cooldown);
        case.snapshot.installation.reading_lifetime = Duration::from_secs(30);
        let mut idle_since = None;

        for (gap, verdict) in readings {
            case.wait(gap);
            case.read(verdict);
            let now = case.snapshot.now.as_secs();
            let unbroken = idle_since.filter(|_| gap <= 30);
            idle_since = (verdict == Verdict::Idle).then(|| unbroken.unwrap_or(now));

            let due = idle_since.is_some_and(|since| now >= since + cooldown);
            prop_assert_eq!(case.phase() == Some(Phase::Settling), due);
        }
    }
}
