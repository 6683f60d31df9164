//! Model checking: every order of events, within a bound on time and on disturbances.

use super::world::{Decide, Event, World};
use crate::{
    Time, decide,
    ports::{Rotation, Shortage},
};
use stateright::{Checker, Model, Property};

struct Cluster {
    decide: Decide,
    disturbances: u8,
}

impl Model for Cluster {
    type State = (World, u8);
    type Action = Event;

    fn init_states(&self) -> Vec<Self::State> {
        // The later starts put the end of the cooldown, and the scale-down, within the bound on time.
        let start = |(asleep, rounds)| {
            let mut world = World::new(asleep, true);
            (0..rounds).for_each(|_| drop(world.fair_round()));
            (world, self.disturbances)
        };
        [(true, 1), (false, 1), (false, 2)].map(start).into()
    }

    fn actions(&self, (world, _): &Self::State, actions: &mut Vec<Event>) {
        actions.extend(world.events());
    }

    fn next_state(&self, (world, left): &(World, u8), event: Event) -> Option<Self::State> {
        use Event::*;
        let disturbs = matches!(
            event,
            FailStep | Crash | Request | Scale(_) | Trigger(_) | ToggleResolver | Delete
        );
        let (mut world, left) = (world.clone(), left.checked_sub(disturbs.into())?);
        world.apply(event, self.decide);
        (world.now <= Time::from_secs(60)).then_some((world, left))
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(
                "no step breaks an invariant",
                |_, (world, _): &(World, u8)| world.broken.is_none(),
            ),
            Property::always("it ends well", |_, (world, _): &(World, u8)| {
                world.clone().outcome().is_ok()
            }),
            Property::always(
                "planning again changes nothing",
                |_, (world, _): &(World, u8)| world.clone().plans_once(),
            ),
        ]
    }
}

#[test]
fn the_invariants_hold_in_every_order_of_events() {
    let checker = Cluster {
        decide,
        disturbances: 3,
    }
    .checker()
    .threads(2)
    .spawn_bfs()
    .join();
    checker.assert_properties();
    println!("{} states", checker.unique_state_count());
}

#[test]
fn a_reordered_step_is_caught() {
    let reversed: Decide = |policy, facts, state, now| {
        let mut plan = decide(policy, facts, state, now);
        plan.steps.reverse();
        plan
    };
    let checker = Cluster {
        decide: reversed,
        disturbances: 0,
    }
    .checker()
    .spawn_bfs()
    .join();
    let path = checker
        .discovery("no step breaks an invariant")
        .expect("a counterexample");
    assert_eq!(
        path.last_state().0.broken,
        Some("KEDA is paused before a scale-down")
    );
}

/// Invariant 5. A state is its history, which is short enough to replay.
struct Ports;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum PortEvent {
    Take,
    FreeNewest,
    /// A later cursor is stored, but the answer is lost.
    StoreUnheard,
    Restart,
}

impl Model for Ports {
    type State = Vec<PortEvent>;
    type Action = PortEvent;

    fn init_states(&self) -> Vec<Self::State> {
        vec![Vec::new()]
    }

    fn actions(&self, _: &Self::State, actions: &mut Vec<PortEvent>) {
        actions.extend([
            PortEvent::Take,
            PortEvent::FreeNewest,
            PortEvent::StoreUnheard,
            PortEvent::Restart,
        ]);
    }

    fn next_state(&self, history: &Self::State, event: PortEvent) -> Option<Self::State> {
        (history.len() < 7).then(|| [history, &[event][..]].concat())
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![Property::always(
            "no port is given twice in a rotation, or is Istio's",
            |_, history: &Self::State| {
                let range = 14_998..=15_600;
                let (mut rotation, mut stored, mut used, mut given) = (
                    Rotation::new(range.clone(), None),
                    None,
                    Vec::new(),
                    Vec::new(),
                );
                for event in history {
                    match event {
                        PortEvent::Take => loop {
                            match rotation.take() {
                                Ok(port) => {
                                    break [&mut used, &mut given]
                                        .into_iter()
                                        .for_each(|ports| ports.push(port));
                                }
                                Err(Shortage::Unreserved) => stored = Some(rotation.reservation()),
                                Err(Shortage::Exhausted) => return false,
                            }
                            rotation.reserved();
                        },
                        PortEvent::FreeNewest => {
                            used.pop().into_iter().for_each(|port| rotation.free(port))
                        }
                        PortEvent::StoreUnheard => stored = Some(rotation.reservation()),
                        PortEvent::Restart => {
                            rotation = Rotation::new(range.clone(), stored);
                            used.retain(|&port| rotation.adopt(port));
                        }
                    }
                }
                given.is_sorted_by(|a, b| a < b)
                    && !given.iter().any(|port| (15_000..=15_100).contains(port))
            },
        )]
    }
}

#[test]
fn ports_rotate_through_any_restarts() {
    Ports.checker().spawn_dfs().join().assert_properties();
}
