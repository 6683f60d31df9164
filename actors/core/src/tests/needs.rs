//! The graph's answers, compared with a plain reading of the rules on random graphs.

use super::fixture::Case;
use crate::{
    Decision, Phase, Time,
    application::needs::{Graph, Need, Origin, PodPresence, Standing, Usage},
    decide, seeded,
};
use proptest::prelude::*;
use std::net::IpAddr;

const SIZE: usize = 6;

fn need(member: usize) -> Need {
    Need {
        name: member.to_string().into(),
        wait: true,
    }
}

/// `reaches[a][b]` is whether `a` needs `b`, however indirectly.
fn closure(edges: &[(usize, usize)]) -> [[bool; SIZE]; SIZE] {
    let mut reaches = [[false; SIZE]; SIZE];
    for _ in 0..SIZE {
        for &(from, to) in edges {
            reaches[from][to] = true;
            for row in &mut reaches {
                row[to] |= row[from];
            }
        }
    }
    reaches
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn each_standing_follows_from_the_dependents_however_indirect(
        edges in prop::collection::vec((0..SIZE, 0..SIZE), 0..10),
        // For each member that has reported: whether it is in use, has pods, and is direct.
        reports in prop::array::uniform6(prop::option::weighted(0.9, any::<[bool; 3]>())),
    ) {
        let mut graph = Graph::default();
        for (member, report) in reports.iter().enumerate() {
            let needs = edges.iter().filter(|(from, _)| *from == member);
            graph.put(member.to_string().into(), 0, needs.map(|(_, to)| need(*to)).collect());
            if let Some([in_use, has_pods, is_direct]) = *report {
                let pods = if has_pods { PodPresence::Running } else { PodPresence::Gone };
                graph.report(&member.to_string(), 0, Usage { in_use, pods, is_direct, ..Usage::default() });
            }
        }

        let reaches = closure(&edges);
        let says = |member: usize, fact: usize| reports[member].is_some_and(|facts| facts[fact]);
        for (member, (_, standing)) in graph.judge(Time::ZERO).into_iter().enumerate() {
            let dependents = || (0..SIZE).filter(|other| *other != member && reaches[*other][member]);
            let must_go_first = |other: usize| reports[other].is_none() || (says(other, 1) && !reaches[member][other]);
            let is_awaited = |&(from, to): &(usize, usize)| from == member && !reaches[to][member] && !says(to, 2);
            prop_assert_eq!(standing.has_dependents, dependents().next().is_some());
            prop_assert_eq!(standing.needed_by.is_some(), dependents().any(|other| says(other, 0)));
            prop_assert_eq!(standing.sleeps_after.is_some(), dependents().any(must_go_first));
            prop_assert_eq!(standing.starts_after.is_some(), edges.iter().any(is_awaited));
        }
    }
}

#[test]
fn an_address_is_a_peers_only_within_its_application_and_until_its_pod_has_gone() {
    let address = IpAddr::from([10, 0, 0, 1]);
    let mut graph = Graph::default();
    for (name, needs) in [("0", vec![need(1)]), ("1", vec![]), ("2", vec![need(3)])] {
        graph.put(name.into(), 0, needs);
    }
    let mut origin_for = |member: usize, usage: &Usage, active_at: u64| {
        graph.report("0", 0, usage.clone());
        let (_, standing) = graph.judge(Time::from_secs(100)).remove(member);
        let active_at = Time::from_secs(active_at);
        standing.origin(address, active_at)
    };

    let mut usage = Usage {
        in_use: true,
        pods: PodPresence::Running,
        pod_addresses: vec![address],
        ..Usage::default()
    };
    assert_eq!(origin_for(1, &usage, 0), Origin::ActivePeer);
    assert_eq!(origin_for(2, &usage, 0), Origin::Outside);
    usage.in_use = false;
    assert_eq!(origin_for(1, &usage, 0), Origin::IdlePeer);
    usage.pods = PodPresence::Draining;
    assert_eq!(origin_for(1, &usage, 0), Origin::ActivePeer);
    assert_eq!(origin_for(1, &Usage::default(), 100), Origin::IdlePeer);
    assert_eq!(origin_for(1, &Usage::default(), 110), Origin::Outside);
}

#[test]
fn a_call_that_turns_out_to_be_a_dependents_leaves_no_cooldown_and_a_users_does() {
    for (is_a_users, phase) in [(false, Phase::Settling), (true, Phase::Awake)] {
        let mut case = Case::awake();
        case.snapshot.spec.has_triggers = false;
        case.snapshot.spec.follows_dependents = true;
        case.state.cooldown.is_waived = true;
        let mut is_in_use = |sleeps_after: Option<&str>, was_called: bool| {
            let standing = Standing {
                has_dependents: true,
                sleeps_after: sleeps_after.map(Into::into),
                ..Standing::default()
            };
            let mut snapshot = case.snapshot.clone();
            snapshot.standing = Some(&standing);
            snapshot.resolvers.callers.last_activity = was_called.then_some(Time::ZERO);
            let Decision::Run(plan) = decide(&snapshot, &mut case.state) else {
                panic!("it has a plan");
            };
            plan.usage.unwrap().in_use
        };
        assert!(is_in_use(Some("job"), true));
        assert_eq!(is_in_use(None, is_a_users), is_a_users);
        assert_eq!(case.state.phase(), Some(phase));
    }
}
