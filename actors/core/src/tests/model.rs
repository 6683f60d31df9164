//! Model checking: every order of events, within a bound on time and on disturbances.

use super::world::{Disturbance, Event, Planner, REAL_PLANNER, World};
use crate::{Decision, Phase, Step, TargetStep, Time, decide, service::snapshot::Keda};
use stateright::{Checker, Model, Property};
use std::{
    cell::RefCell,
    collections::HashSet,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
};

const HORIZON: Time = Time::from_secs(60);
const NO_STEP_BREAKS: &str = "no step breaks an invariant";

struct Histories {
    planner: Planner,
    disturbances: u8,
    /// Which kinds of disturbance are tried.
    includes: fn(Disturbance) -> bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Moment {
    world: World,
    disturbances_left: u8,
}

impl Model for Histories {
    type State = Moment;
    type Action = Event;

    fn init_states(&self) -> Vec<Moment> {
        let after = |mut world: World, rounds| {
            for _ in 0..rounds {
                world.fair_round();
            }
            Moment {
                world,
                disturbances_left: self.disturbances,
            }
        };
        // The later start puts the end of the settle time, and the scale-down, within the horizon.
        vec![
            after(World::new(Phase::Asleep, Keda::Pinned), 1),
            after(World::new(Phase::Awake, Keda::Running), 1),
            after(World::new(Phase::Awake, Keda::Running), 2),
        ]
    }

    fn actions(&self, moment: &Moment, actions: &mut Vec<Event>) {
        let allowed = |event: &Event| match event {
            Event::Disturb(kind) => moment.disturbances_left > 0 && (self.includes)(*kind),
            _ => true,
        };
        actions.extend(moment.world.events().into_iter().filter(allowed));
    }

    fn next_state(&self, moment: &Moment, event: Event) -> Option<Moment> {
        let mut next = moment.clone();
        next.disturbances_left -= u8::from(matches!(event, Event::Disturb(_)));
        next.world.apply(event, self.planner);
        (next.world.now <= HORIZON).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(NO_STEP_BREAKS, |_, moment: &Moment| {
                moment.world.broken.is_none()
            }),
            Property::always("it converges", |_, moment: &Moment| {
                converges(moment.world.clone())
            }),
        ]
    }
}

/// Many states differ only in what the actor has yet to see, so each answer is remembered.
fn converges(mut world: World) -> bool {
    thread_local! {
        static PASSED: RefCell<HashSet<u64>> = RefCell::default();
    }
    world.catch_up();
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(&world);
    if PASSED.with_borrow(|passed| passed.contains(&hash)) {
        return true;
    }
    let passes = world.clone().check_replanning().is_ok() && world.check_outcome().is_ok();
    if passes {
        PASSED.with_borrow_mut(|passed| passed.insert(hash));
    }
    passes
}

#[test]
#[ignore = "it takes half a minute; tests/run runs it"]
fn the_invariants_hold_through_three_disturbances() {
    use Disturbance::*;
    check(Histories {
        planner: REAL_PLANNER,
        disturbances: 3,
        includes: |kind| !matches!(kind, ToggleSpecWorkload | RenamePort | MovePort),
    });
}

/// There are too many kinds to try three of them all.
#[test]
fn the_invariants_hold_through_any_two_disturbances() {
    check(Histories {
        planner: REAL_PLANNER,
        disturbances: 2,
        includes: |_| true,
    });
}

fn check(histories: Histories) {
    let checker = histories.checker().threads(2).spawn_bfs().join();
    if let Some((property, path)) = checker.discoveries().into_iter().next() {
        let world = path.last_state().world.clone();
        let cause = world
            .clone()
            .check_replanning()
            .and(world.clone().check_outcome());
        panic!(
            "{property}: {:?} {cause:?} after {:?}",
            world.broken,
            path.into_actions()
        );
    }
    println!("{} states", checker.unique_state_count());
}

fn first_broken_invariant(planner: Planner) -> Option<&'static str> {
    let checker = Histories {
        planner,
        disturbances: 1,
        includes: |_| true,
    }
    .checker()
    .spawn_bfs()
    .join();
    checker.discovery(NO_STEP_BREAKS)?.last_state().world.broken
}

#[test]
fn a_planner_that_withdraws_before_it_wakes_is_caught() {
    let careless: Planner = |snapshot, state| {
        let mut decision = decide(snapshot, state);
        if let Decision::Run(plan) = &mut decision
            && plan.steps.contains(&TargetStep::ScaleUp(1).into())
        {
            plan.steps.insert(0, Step::Withdraw);
        }
        decision
    };
    assert_eq!(
        first_broken_invariant(careless),
        Some("7: the resolvers stay until the workload is raised")
    );
}

#[test]
fn a_planner_that_lets_go_at_once_is_caught() {
    let hasty: Planner = |snapshot, state| match snapshot.rival {
        Some(_) if snapshot.managed.is_some() => Decision::ReleaseCustody,
        _ => decide(snapshot, state),
    };
    assert_eq!(
        first_broken_invariant(hasty),
        Some("6: we leave as we came")
    );
}
