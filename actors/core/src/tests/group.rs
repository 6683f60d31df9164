//! Which workloads a group takes, and what it says.

use crate::{
    Phase, Reason, Time,
    application::{
        group::{
            Candidate, Claim, GroupFacts, GroupProblem, JobFacts, LeftOut, Manager, Nature,
            PortFacts, ServiceFacts, plan,
        },
        needs::{Graph, Group, GroupMember, Need, PodPresence, Progress, Tier, Usage},
    },
    seeded,
};
use jiff::Timestamp;
use proptest::prelude::*;
use std::time::Duration;

const NAMES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];

fn workload(name: &'static str, nature: Nature, labels: &[u64]) -> Candidate<'static> {
    Candidate {
        kind: "Kind",
        name,
        nature,
        is_selected: true,
        pod_labels: labels.into(),
        ..Candidate::default()
    }
}

/// Each Service selects the label that is its index. Only the first is exposed.
fn facts(workloads: Vec<Candidate<'static>>) -> GroupFacts<'static> {
    let service = |(index, name)| ServiceFacts {
        name,
        selector: vec![index],
        is_exposed: index == 0,
        ..ServiceFacts::default()
    };
    GroupFacts {
        names_trigger: true,
        wake_timeout: Duration::from_secs(600),
        services: (0..).zip(NAMES).map(service).collect(),
        workloads,
        ..GroupFacts::default()
    }
}

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

#[test]
fn members_get_their_tiers_and_a_shared_service_goes_to_one() {
    let mut facts = facts(vec![
        workload("stable", Nature::Stateless, &[0]),
        workload("canary", Nature::Stateless, &[0]),
        workload("api", Nature::Stateless, &[1]),
        workload("worker", Nature::Stateless, &[4]),
        workload("db", Nature::Stateful, &[2]),
        workload("queue", Nature::Stateless, &[3]),
        workload("report", Nature::Scheduled, &[]),
    ]);
    facts.start_first = vec!["kinds/queue".into()];
    facts.services[4].ports = vec![PortFacts {
        is_for_metrics: true,
        ..PortFacts::default()
    }];
    let members = plan(&facts).layout.members;
    let described = members.iter().map(|member| {
        (
            facts.workloads[member.workload].name,
            member.tier,
            member.services.len(),
            member.starts_after.len(),
        )
    });
    assert_eq!(
        Vec::from_iter(described),
        [
            ("stable", Tier::Entrance, 1, 1),
            ("report", Tier::Scheduled, 0, 1),
            ("worker", Tier::Worker, 0, 1),
            ("canary", Tier::Entrance, 0, 1),
            ("api", Tier::Server, 1, 1),
            ("db", Tier::Store, 1, 1),
            ("queue", Tier::Store, 1, 0),
        ]
    );

    facts.entrances = vec!["b".into(), "typo".into()];
    facts.workloads[1].exclude = Some(true);
    let layout = plan(&facts).layout;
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
fn a_recipes_object_takes_the_services_of_its_parts_and_no_others() {
    let mut facts = facts(vec![
        workload("web", Nature::Stateless, &[0]),
        Candidate {
            live_services: vec!["c"],
            ..workload("db", Nature::Operated, &[9])
        },
        workload("db-pods", Nature::Stateful, &[9, 1]),
    ]);
    // It has the recipe's label, and selects something else.
    facts.services[3].selector = vec![9, 3];
    let layout = plan(&facts).layout;
    assert_eq!(layout.members[1].services, [1, 2]);
    assert_eq!(
        layout.left_out,
        [(
            2,
            LeftOut::PartOf {
                kind: "Kind",
                name: "db"
            }
        )]
    );
}

#[test]
fn with_the_agent_one_outside_caller_proves_a_way_in() {
    let mut facts = facts(vec![
        workload("api", Nature::Stateless, &[1]),
        workload("web", Nature::Stateless, &[2]),
    ]);
    facts.workloads[1].state.has_had_caller = true;
    assert!(plan(&facts).layout.members.is_empty());

    facts.has_agent = true;
    let layout = plan(&facts).layout;
    assert!(
        layout.problem.is_none()
            && layout.members[0].is_entrance
            && layout.members[0].workload == 1
    );
    facts.workloads[1].state.has_had_caller = false;
    let layout = plan(&facts).layout;
    assert_eq!(
        (layout.problem, layout.members.len()),
        (Some(GroupProblem::NoEntrance), 2)
    );
}

#[test]
fn a_job_counts_while_it_runs_or_may_still_be_starting() {
    let mut facts = facts(vec![workload("web", Nature::Stateless, &[0])]);
    for (now, is_running, counts, look_again) in [
        (599, false, true, Some(at(600))),
        (600, false, false, None),
        (9000, true, true, None),
    ] {
        facts.now = at(now);
        facts.jobs = vec![JobFacts {
            name: "migrate",
            began: at(0),
            is_running,
        }];
        let plan = plan(&facts);
        assert_eq!(
            (
                plan.running_job.is_some(),
                plan.stuck_jobs.is_empty(),
                plan.look_again
            ),
            (counts, counts, look_again)
        );
    }
}

#[test]
fn a_group_that_is_partly_up_is_not_asleep_and_does_not_stay_settling() {
    let mut facts = facts(vec![
        workload("web", Nature::Stateless, &[0]),
        workload("db", Nature::Stateful, &[1]),
    ]);
    for (now, phase, reason, said) in [
        (
            119,
            Some(Phase::Settling),
            Reason::DependentsAwake,
            Phase::Settling,
        ),
        (
            120,
            Some(Phase::Settling),
            Reason::DependentsAwake,
            Phase::Awake,
        ),
        (0, Some(Phase::Awake), Reason::TriggerUnknown, Phase::Awake),
        (0, None, Reason::Unmanaged, Phase::Awake),
    ] {
        facts.now = at(now);
        for (workload, (phase, reason)) in facts
            .workloads
            .iter_mut()
            .zip([(Some(Phase::Asleep), Reason::AtZero), (phase, reason)])
        {
            workload.manager = Manager::Group;
            (workload.state.phase, workload.state.phase_since) = (phase, Some(at(0)));
            workload.state.asleep = Some(Claim {
                reason: reason.name().into(),
                ..Claim::default()
            });
        }
        let plan = plan(&facts);
        assert_eq!(
            (plan.phase, plan.asleep.is_true, &*plan.asleep.reason),
            (Some(said), false, reason.name())
        );
        assert!(plan.asleep.message.starts_with("Kind db:"));
    }
}

fn graph_of(members: &[(Tier, Usage)], needs: &[(usize, usize)]) -> Graph {
    let (mut graph, mut group) = (Graph::default(), Group::default());
    for (index, (tier, usage)) in members.iter().enumerate() {
        let needed = needs.iter().filter(|(from, _)| *from == index);
        graph.put(
            NAMES[index].into(),
            0,
            needed
                .map(|(_, to)| Need {
                    name: NAMES[*to].into(),
                    wait: false,
                })
                .collect(),
        );
        graph.report(NAMES[index], 0, usage.clone());
        group.members.push(GroupMember {
            name: NAMES[index].into(),
            tier: *tier,
            is_entrance: index == 0,
        });
    }
    graph.set_groups(vec![group]);
    graph
}

proptest! {
    #![proptest_config(seeded::config())]

    #[test]
    fn any_member_wants_the_rest_and_each_waits_for_all_to_settle_and_for_the_earlier_tiers(
        members in prop::array::uniform4((0..Tier::ALL.len(), any::<[bool; 2]>(), prop::bool::weighted(0.9))),
    ) {
        let members = members.map(|(tier, [in_use, has_pods], is_settled)| {
            let pods = if has_pods { PodPresence::Running } else { PodPresence::Gone };
            let progress = if is_settled { Progress::Settled } else { Progress::Up };
            (Tier::ALL[tier], Usage { in_use, pods, progress, ..Usage::default() })
        });
        for (index, (_, standing)) in graph_of(&members, &[]).judge(Time::ZERO).into_iter().enumerate() {
            let is_wanted = members.iter().enumerate().any(|(other, (_, usage))| other != index && usage.in_use);
            let must_wait = members.iter().any(|(tier, usage)| {
                usage.progress == Progress::Up || (*tier < members[index].0 && usage.pods != PodPresence::Gone)
            });
            prop_assert_eq!((standing.needed_by.is_some(), standing.sleeps_after.is_some()), (is_wanted, must_wait));
        }
    }
}

#[test]
fn a_need_that_goes_against_the_tiers_keeps_neither_awake() {
    let usage = Usage {
        pods: PodPresence::Running,
        progress: Progress::Settled,
        ..Usage::default()
    };
    let mut graph = graph_of(
        &[(Tier::Server, usage.clone()), (Tier::Store, usage)],
        &[(1, 0)],
    );
    assert!(
        graph
            .judge(Time::ZERO)
            .iter()
            .all(|(_, standing)| standing.sleeps_after.is_none())
    );
}
