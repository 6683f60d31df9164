//! Model checking of invariants 9 to 12: every order of turns, with a few disturbances.

use super::application::{Application, Event, Planner, Shape, TICK};
use crate::{
    Phase, decide,
    service::snapshot::{RunState, Snapshot},
};
use stateright::{Checker, Model, Property};

const SLEEPS_IN_ORDER: &str = "no step breaks an invariant";
const REACHES_ZERO: &str = "10: it reaches zero pods, and stays there";

const CHAIN: Shape = Shape {
    needs: &[(0, 1), (1, 2)],
    wait: false,
    entrances: 1,
    is_group: false,
    order: &[(0, 1), (0, 2), (1, 2)],
};
const CYCLE: Shape = Shape {
    needs: &[(0, 1), (1, 0), (1, 2)],
    wait: true,
    entrances: 2,
    is_group: false,
    order: &[(0, 2), (1, 2)],
};
const FAN: Shape = Shape {
    needs: &[(0, 1), (0, 2)],
    wait: true,
    entrances: 1,
    is_group: false,
    order: &[(0, 1), (0, 2)],
};

/// With the agent every member has a trigger, and without it only some do.
const GROUPS: [Shape; 2] = [
    GROUP,
    Shape {
        entrances: 2,
        ..GROUP
    },
];
const GROUP: Shape = Shape {
    needs: &[],
    wait: false,
    entrances: 3,
    is_group: true,
    order: &[(0, 1), (0, 2), (1, 2)],
};
const BY_HAND: [Shape; 3] = [CHAIN, CYCLE, FAN];

struct Histories {
    shapes: &'static [Shape],
    planner: Planner,
    disturbances: u8,
    ticks: u32,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Moment {
    application: Application,
    disturbances_left: u8,
    /// Time has just moved on. What follows from other moments passes through one of these.
    has_ticked: bool,
}

impl Model for Histories {
    type State = Moment;
    type Action = Event;

    fn init_states(&self) -> Vec<Moment> {
        let start = |shape| {
            [Phase::Awake, Phase::Asleep].map(|phase| Moment {
                application: Application::new(shape, phase),
                disturbances_left: self.disturbances,
                has_ticked: true,
            })
        };
        self.shapes.iter().copied().flat_map(start).collect()
    }

    fn actions(&self, moment: &Moment, actions: &mut Vec<Event>) {
        use Event::*;
        actions.extend([Look(0), Look(1), Look(2), Judge, Tick]);
        if moment.disturbances_left > 0 {
            actions.extend([Request(0), Request(2), Failover]);
            if moment.application.is_group() {
                actions.extend([Request(1), Job, Replace(1), Restore(1)]);
            }
        }
    }

    fn next_state(&self, moment: &Moment, event: Event) -> Option<Moment> {
        let mut next = moment.clone();
        next.disturbances_left -= u8::from(!matches!(
            event,
            Event::Look(_) | Event::Judge | Event::Tick
        ));
        next.has_ticked = event == Event::Tick;
        next.application.apply(event, self.planner);
        (next.application.now <= TICK * self.ticks).then_some(next)
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always(SLEEPS_IN_ORDER, |_, moment: &Moment| {
                moment.application.broken.is_none()
            }),
            Property::always(REACHES_ZERO, |model: &Self, moment: &Moment| {
                !moment.has_ticked || reaches_zero(moment.application.clone(), model.planner)
            }),
        ]
    }
}

/// Whether every outside caller is served, and the application then stays without pods.
fn reaches_zero(mut application: Application, planner: Planner) -> bool {
    let mut ticks_at_zero = 0;
    for _ in 0..60 {
        application.apply(Event::Tick, planner);
        ticks_at_zero = if application.has_pods() {
            0
        } else {
            ticks_at_zero + 1
        };
        if ticks_at_zero == 3 {
            return !application.holds_outsider();
        }
    }
    false
}

fn discoveries(shapes: &'static [Shape], planner: Planner, disturbances: u8) -> Vec<String> {
    let histories = Histories {
        shapes,
        planner,
        disturbances,
        // Two disturbances over a whole sleep would take five million states.
        ticks: if disturbances < 2 { 12 } else { 4 },
    };
    let checker = histories.checker().threads(2).spawn_bfs().join();
    println!("{} states", checker.unique_state_count());
    let found = checker.discoveries().into_iter().map(|(property, path)| {
        let Moment { application, .. } = path.last_state().clone();
        let (broken, start) = (application.broken, path.clone().into_states().remove(0));
        format!(
            "{property}: {broken:?} after {:?} from {start:?}",
            path.into_actions()
        )
    });
    found.collect()
}

#[test]
fn an_application_sleeps_in_order_and_reaches_zero_however_its_parts_call_each_other() {
    assert_eq!(discoveries(&BY_HAND, decide, 1), [""; 0]);
}

#[test]
fn a_planner_that_does_not_wait_for_dependents_is_caught() {
    let hasty: Planner = |snapshot, state| {
        let mut snapshot = snapshot.clone();
        let workload = &mut snapshot.managed.as_mut().unwrap().workload;
        workload.state = RunState::of_replicas(workload.state.replicas());
        decide(&snapshot, state)
    };
    assert!(
        discoveries(&BY_HAND, hasty, 0)
            .concat()
            .contains("9: what a workload needs")
    );
}

#[test]
fn a_planner_that_takes_its_own_pods_for_users_is_caught() {
    let gullible: Planner = |snapshot, state| {
        let mut snapshot = snapshot.clone();
        let workload = &mut snapshot.managed.as_mut().unwrap().workload;
        workload.pod_addresses.clear();
        decide(&snapshot, state)
    };
    assert!(
        discoveries(&BY_HAND, gullible, 0)
            .concat()
            .contains(REACHES_ZERO)
    );
}

#[test]
fn a_group_is_awake_or_asleep_as_one_thing() {
    assert_eq!(discoveries(&GROUPS, decide, 1), [""; 0]);
}

#[test]
#[ignore = "it takes half a minute; tests/run runs it"]
fn a_group_is_one_thing_through_two_disturbances() {
    assert_eq!(discoveries(&GROUPS[..1], decide, 2), [""; 0]);
}

#[test]
fn a_planner_that_ignores_its_group_or_its_record_is_caught() {
    let selfish: Planner = |snapshot, state| {
        let mut standing = snapshot.standing.unwrap().clone();
        (standing.needed_by, standing.sleeps_after) = (None, None);
        // The model's snapshots live for one look.
        let standing = &*Box::leak(Box::new(standing));
        decide(
            &Snapshot {
                standing: Some(standing),
                ..snapshot.clone()
            },
            state,
        )
    };
    let forgetful: Planner = |snapshot, state| {
        let mut snapshot = snapshot.clone();
        let workload = &mut snapshot.managed.as_mut().unwrap().workload;
        workload.recorded_replicas = None;
        decide(&snapshot, state)
    };
    assert!(
        discoveries(&GROUPS[..1], selfish, 0)
            .concat()
            .contains(SLEEPS_IN_ORDER)
    );
    assert!(
        discoveries(&GROUPS[..1], forgetful, 1)
            .concat()
            .contains("12: ")
    );
}
