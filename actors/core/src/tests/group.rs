//! Which workloads a group takes, and how the graph wakes and orders them.

use crate::{
    Time,
    application::{
        group::{
            Candidate, GroupFacts, GroupProblem, LeftOut, Manager, Nature, ServiceFacts, lay_out,
        },
        needs::{Graph, Group, GroupMember, Need, PodPresence, Tier, Usage},
    },
    seeded,
    service::data::DataRisk,
};
use proptest::prelude::*;

const SIZE: usize = 6;
const NAMES: [&str; SIZE] = ["a", "b", "c", "d", "e", "f"];

fn workload(name: &'static str, nature: Nature, services: &[usize]) -> Candidate<'static> {
    Candidate {
        kind: "Kind",
        name,
        nature,
        is_selected: true,
        services: services.into(),
        ..Candidate::default()
    }
}

/// Only the first is exposed.
fn services() -> Vec<ServiceFacts<'static>> {
    let service = |name| ServiceFacts {
        name,
        is_exposed: name == NAMES[0],
        ..ServiceFacts::default()
    };
    NAMES.map(service).into()
}

fn any_workload() -> impl Strategy<Value = Candidate<'static>> {
    let rarely = || prop::bool::weighted(0.12);
    let flags = [rarely(), rarely(), rarely(), rarely(), rarely()];
    let services = prop::collection::btree_set(0..SIZE, 0..3);
    (flags, prop::option::weighted(0.2, any::<bool>()), services).prop_map(
        |([is_unselected, has_risk, is_stopped, is_controlled, is_users], exclude, services)| {
            Candidate {
                is_selected: !is_unselected,
                exclude,
                data_risk: has_risk.then_some(DataRisk::NoVolume),
                is_stopped,
                controller: is_controlled.then_some("Operator x"),
                manager: if is_users {
                    Manager::User
                } else {
                    Manager::Nobody
                },
                ..workload("any", Nature::Stateless, &Vec::from_iter(services))
            }
        },
    )
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn a_label_costs_no_data_and_leaves_no_service_half_asleep(
        workloads in prop::collection::vec(any_workload(), 1..SIZE),
    ) {
        let facts = GroupFacts { workloads, services: services(), ..GroupFacts::default() };
        let layout = lay_out(&facts);
        let is_member = |index| layout.members.iter().any(|member| member.workload == index);
        for (index, own) in facts.workloads.iter().enumerate() {
            let is_left_out = layout.left_out.iter().any(|(other, _)| *other == index);
            prop_assert_eq!(usize::from(is_member(index)) + usize::from(is_left_out), usize::from(own.is_selected));
            if !is_member(index) {
                continue;
            }
            prop_assert_ne!(own.exclude, Some(true));
            let is_safe = !own.is_stopped && own.controller.is_none() && (own.data_risk.is_none() || own.exclude.is_some());
            prop_assert!(is_safe || own.manager == Manager::User);
            for service in &own.services {
                let owners = layout.members.iter().filter(|member| member.services.contains(service));
                prop_assert_eq!(owners.count(), 1);
                let mut others = facts.workloads.iter().enumerate();
                prop_assert!(others.all(|(other, it)| !it.services.contains(service) || it.is_stopped || is_member(other)));
            }
        }
        prop_assert_eq!(layout.members.is_empty(), layout.problem == Some(GroupProblem::NoEntrance));
    }

    #[test]
    fn only_an_entrance_wants_the_rest_and_each_tier_waits_for_the_earlier_ones(
        // For each member: its tier, and whether it is an entrance, is in use and has pods.
        members in prop::array::uniform6((0..Tier::ALL.len(), any::<[bool; 3]>())),
    ) {
        let mut graph = Graph::default();
        let mut group = Group { running_job: Some("job".into()), ..Group::default() };
        for (name, (tier, [is_entrance, in_use, has_pods])) in NAMES.into_iter().zip(members) {
            group.members.push(GroupMember { name: name.into(), tier: Tier::ALL[tier], is_entrance });
            graph.put(name.into(), 0, Vec::new());
            let pods = if has_pods { PodPresence::Running } else { PodPresence::Gone };
            graph.report(name, 0, Usage { in_use, pods, ..Usage::default() });
        }
        graph.set_groups(vec![group]);

        for (index, (_, standing)) in graph.judge(Time::ZERO).into_iter().enumerate() {
            let (tier, [is_entrance, ..]) = members[index];
            let others = || (0..SIZE).filter(|other| *other != index).map(|other| members[other]);
            let is_wanted = others().any(|(_, [is_entrance, in_use, _])| is_entrance && in_use);
            let must_wait = others().any(|(other, [.., has_pods])| other < tier && has_pods);
            prop_assert_eq!(standing.needed_by.is_some(), is_wanted);
            prop_assert_eq!(standing.sleeps_after.is_some(), must_wait);
            prop_assert_eq!(standing.running_job.is_some(), !is_entrance && tier > Tier::Entrance as usize);
        }
    }
}

#[test]
fn members_get_their_tiers_and_those_that_share_a_service_need_each_other() {
    let mut facts = GroupFacts {
        start_first: vec!["kinds/queue".into()],
        services: services(),
        workloads: vec![
            workload("stable", Nature::Stateless, &[0]),
            workload("canary", Nature::Stateless, &[0]),
            workload("api", Nature::Stateless, &[1]),
            workload("worker", Nature::Stateless, &[4]),
            workload("db", Nature::Stateful, &[2]),
            workload("queue", Nature::Stateless, &[3]),
            workload("report", Nature::Scheduled, &[]),
        ],
        ..GroupFacts::default()
    };
    facts.services[4].is_for_metrics = true;
    let layout = lay_out(&facts);
    let described = layout.members.iter().map(|member| {
        let name = facts.workloads[member.workload].name;
        (name, member.tier, member.partner, member.starts_after.len())
    });
    assert_eq!(
        Vec::from_iter(described),
        [
            ("stable", Tier::Entrance, Some(1), 1),
            ("report", Tier::Scheduled, None, 1),
            ("canary", Tier::Entrance, Some(0), 1),
            ("worker", Tier::Worker, None, 1),
            ("api", Tier::Server, None, 1),
            ("db", Tier::Store, None, 1),
            ("queue", Tier::Store, None, 0),
        ]
    );

    facts.entrances = vec!["b".into(), "typo".into()];
    facts.workloads[1].exclude = Some(true);
    let layout = lay_out(&facts);
    let shares = LeftOut::SharesService {
        kind: "Kind",
        name: "canary",
    };
    assert_eq!(layout.left_out, [(0, shares), (1, LeftOut::Excluded)]);
    assert_eq!(
        layout.problem,
        Some(GroupProblem::EntranceNotFound("typo".into()))
    );
    assert_eq!(layout.members[0].workload, 2);
}

#[test]
fn a_need_that_goes_against_the_tiers_keeps_neither_awake() {
    let mut graph = Graph::default();
    let mut group = Group::default();
    for (name, tier, needs) in [
        ("api", Tier::Server, None),
        ("db", Tier::Store, Some("api")),
    ] {
        let needs = needs.map(|name: &str| Need {
            name: name.into(),
            wait: false,
        });
        graph.put(name.into(), 0, Vec::from_iter(needs));
        graph.report(
            name,
            0,
            Usage {
                pods: PodPresence::Running,
                ..Usage::default()
            },
        );
        group.members.push(GroupMember {
            name: name.into(),
            tier,
            is_entrance: false,
        });
    }
    graph.set_groups(vec![group]);
    let standings = graph.judge(Time::ZERO);
    assert!(standings.iter().all(|(_, own)| own.sleeps_after.is_none()));
}
