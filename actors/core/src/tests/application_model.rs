//! Model checking of invariants 9 and 10: every order of turns, with one disturbance.

use super::application::{Application, Event, Planner, Shape, TICK};
use crate::{Phase, decide, service::snapshot::RunState};
use stateright::{Checker, Model, Property};

const SLEEPS_IN_ORDER: &str = "no step breaks an invariant";
const REACHES_ZERO: &str = "10: it reaches zero pods, and stays there";

const CHAIN: Shape = Shape {
    needs: &[(0, 1), (1, 2)],
    wait: false,
    entrances: 1,
    order: &[(0, 1), (0, 2), (1, 2)],
};
const CYCLE: Shape = Shape {
    needs: &[(0, 1), (1, 0), (1, 2)],
    wait: true,
    entrances: 2,
    order: &[(0, 2), (1, 2)],
};
const FAN: Shape = Shape {
    needs: &[(0, 1), (0, 2)],
    wait: true,
    entrances: 1,
    order: &[(0, 1), (0, 2)],
};

struct Histories {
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
        [CHAIN, CYCLE, FAN].into_iter().flat_map(start).collect()
    }

    fn actions(&self, moment: &Moment, actions: &mut Vec<Event>) {
        use Event::*;
        actions.extend([Look(0), Look(1), Look(2), Judge, Tick]);
        if moment.disturbances_left > 0 {
            actions.extend([Request(0), Request(2), Failover]);
        }
    }

    fn next_state(&self, moment: &Moment, event: Event) -> Option<Moment> {
        let mut next = moment.clone();
        next.disturbances_left -= u8::from(matches!(event, Event::Request(_) | Event::Failover));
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

fn discoveries(planner: Planner, disturbances: u8) -> Vec<String> {
    let histories = Histories {
        planner,
        disturbances,
        ticks: 12,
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
    assert_eq!(discoveries(decide, 1), [""; 0]);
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
        discoveries(hasty, 0)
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
    assert!(discoveries(gullible, 0).concat().contains(REACHES_ZERO));
}
