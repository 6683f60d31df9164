//! Invariant 13 for the resolver ports, over every order of the mirror's writes, tenants' edits of
//! their policies, and changes of leader.

use crate::tenancy::gate::{Gate, GateFacts};
use stateright::{Checker, Model, Property};

const NAMESPACES: usize = 3;

/// Whom a namespace's sleeping workload admits, or its resolver port does.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Admits {
    Everyone,
    Friends,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
struct Cluster {
    wanted: [Admits; NAMESPACES],
    mirrored: [Option<Admits>; NAMESPACES],
    gate: Gate,
    /// What this leader found at its last visit to each namespace.
    seen: [Option<Admits>; NAMESPACES],
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Event {
    Edit(usize),
    Visit(usize),
    MoveGate,
    NewLeader,
}

impl Cluster {
    fn facts(&self) -> GateFacts {
        let mut facts = GateFacts {
            gate: self.gate,
            any_restricted: self.seen.contains(&Some(Admits::Friends)),
            all_seen: !self.seen.contains(&None),
            is_isolated: self.mirrored.iter().any(Option::is_some),
            is_settled: false,
        };
        let as_planned = self
            .seen
            .map(|seen| seen.filter(|_| facts.wants_policies()));
        facts.is_settled = facts.all_seen && self.mirrored == as_planned;
        facts
    }

    /// Whom a resolver port admits, by Kubernetes' rules.
    fn port(&self, namespace: usize) -> Option<Admits> {
        let is_isolated = self.gate != Gate::Absent || self.mirrored.iter().any(Option::is_some);
        match is_isolated && self.gate != Gate::Open {
            true => self.mirrored[namespace],
            false => Some(Admits::Everyone),
        }
    }

    fn after(&self, event: Event) -> Self {
        let mut next = self.clone();
        match event {
            Event::Edit(index) => {
                next.wanted[index] = match self.wanted[index] {
                    Admits::Everyone => Admits::Friends,
                    Admits::Friends => Admits::Everyone,
                }
            }
            Event::Visit(index) => {
                next.seen[index] = Some(self.wanted[index]);
                next.mirrored[index] = next.seen[index].filter(|_| next.facts().wants_policies());
            }
            Event::MoveGate => next.gate = self.facts().next(),
            Event::NewLeader => next.seen = [None; NAMESPACES],
        }
        next
    }

    /// Where it comes to rest once nobody edits anything.
    fn at_rest(&self) -> Self {
        let round = (0..NAMESPACES).map(Event::Visit).chain([Event::MoveGate]);
        let events = round.cycle().take(5 * (NAMESPACES + 1));
        events.fold(self.clone(), |cluster, event| cluster.after(event))
    }
}

struct Mirror;

impl Model for Mirror {
    type State = Cluster;
    type Action = Event;

    fn init_states(&self) -> Vec<Cluster> {
        vec![Cluster {
            wanted: [Admits::Everyone; NAMESPACES],
            mirrored: [None; NAMESPACES],
            gate: Gate::Absent,
            seen: [None; NAMESPACES],
        }]
    }

    fn actions(&self, _: &Cluster, events: &mut Vec<Event>) {
        events.extend((0..NAMESPACES).flat_map(|index| [Event::Edit(index), Event::Visit(index)]));
        events.extend([Event::MoveGate, Event::NewLeader]);
    }

    fn next_state(&self, cluster: &Cluster, event: Event) -> Option<Cluster> {
        Some(cluster.after(event))
    }

    fn properties(&self) -> Vec<Property<Self>> {
        vec![
            Property::always("no port is ever shut to all", |_, cluster: &Cluster| {
                (0..NAMESPACES).all(|index| cluster.port(index).is_some())
            }),
            Property::always(
                "each port comes to admit just whom its workload does",
                |_, cluster: &Cluster| {
                    let rested = cluster.at_rest();
                    (0..NAMESPACES).all(|index| rested.port(index) == Some(rested.wanted[index]))
                },
            ),
            Property::always(
                "the gate opens only while no port is known to be restricted",
                |_, cluster: &Cluster| {
                    let opens =
                        cluster.gate == Gate::Closed && cluster.facts().next() != Gate::Closed;
                    !opens || cluster.seen == [Some(Admits::Everyone); NAMESPACES]
                },
            ),
            Property::always(
                "a cluster with no policy comes to have none of ours",
                |_, cluster: &Cluster| {
                    let rested = cluster.at_rest();
                    rested.wanted.contains(&Admits::Friends)
                        || (rested.gate == Gate::Absent && !rested.facts().is_isolated)
                },
            ),
            Property::sometimes("the gate closes", |_, cluster: &Cluster| {
                cluster.gate == Gate::Closed
            }),
        ]
    }
}

#[test]
fn a_resolver_port_comes_to_admit_just_whom_its_workload_does_and_never_shuts_those_out() {
    Mirror.checker().spawn_bfs().join().assert_properties();
}
