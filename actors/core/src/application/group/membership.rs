//! Sorts the workloads that a group selects into its members and those that it leaves out.

use super::{
    facts::{Candidate, GroupFacts, Manager, Nature},
    member::{Member, discards_data, members_of},
    problem::{GroupProblem, LeftOut},
    services::{self, is_entrance, part_of},
};
use crate::service::{doze::policy::Depth, mode::Mode, status::reason::Reason};
use petgraph::unionfind::UnionFind;
use std::collections::{BTreeMap, BTreeSet};

/// The most workloads that one group may select.
pub const MAX_WORKLOADS: usize = 400;
/// The most Services that one member may have.
const MAX_SERVICES: usize = 17;

/// A group's members. A workload is known by its index among the facts.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout<'a> {
    /// The entrances, and then the rest in the order of their tiers.
    pub members: Vec<Member<'a>>,
    /// The workloads that are selected, and are no members.
    pub left_out: Vec<(usize, LeftOut<'a>)>,
    /// Those of them that only have to keep their pods. Each gets an ElastiService that lets it doze.
    pub dozers: Vec<usize>,
    /// What needs fixing.
    pub problem: Option<GroupProblem>,
}

/// Decides which workloads are a group's members.
pub(super) fn lay_out<'a>(facts: &GroupFacts<'a>) -> Layout<'a> {
    let services = services::of_each(facts);
    let (mut layout, mut taken) = (Layout::default(), Vec::new());
    for unit in units(&services, facts) {
        let left_out = left_out_of(&unit, &services, facts);
        if left_out.is_empty() && facts.workloads[unit[0]].is_selected {
            taken.push(unit);
        }
        layout.left_out.extend(left_out);
    }

    // Where no way in is known, an outside caller proves that there is one.
    let any_entrance =
        |services: &[usize]| services.iter().any(|service| is_entrance(*service, facts));
    let is_known = !facts.entrances.is_empty()
        || taken
            .iter()
            .flatten()
            .any(|workload| any_entrance(&services[*workload]));
    let is_entrance_of = |workload: usize, services: &[usize]| match is_known {
        true => any_entrance(services),
        false => {
            facts.has_agent
                && facts.workloads[workload].state.has_had_caller
                && !services.is_empty()
        }
    };
    let is_first = |workload: &usize| {
        facts
            .start_first
            .iter()
            .any(|name| facts.workloads[*workload].is_called(name))
    };
    let first: Vec<_> = taken.iter().flatten().copied().filter(is_first).collect();
    for unit in &taken {
        let starts_first = unit.iter().any(is_first);
        let starts_after = if starts_first { &[][..] } else { &first };
        let members = members_of(unit, &services, starts_first, &is_entrance_of, facts).into_iter();
        layout.members.extend(members.map(|member| Member {
            starts_after: starts_after.into(),
            ..member
        }));
    }

    layout.problem =
        unknown_name(&layout.members, facts).or_else(|| way_in_problem(&layout.members, facts));
    // With the agent they are watched for a caller meanwhile, and the graph keeps them awake.
    if !facts.has_agent && !layout.members.iter().any(|member| member.is_entrance) {
        let members = layout.members.drain(..);
        layout
            .left_out
            .extend(members.map(|member| (member.workload, LeftOut::NoEntrance)));
    }
    layout
        .members
        .sort_by_key(|member| (!member.is_entrance, member.tier, member.workload));
    layout.left_out.sort_by_key(|(index, _)| *index);
    let dozers = layout
        .left_out
        .iter()
        .filter(|(index, why)| may_doze(&facts.workloads[*index], *why));
    layout.dozers = dozers
        .filter(|_| !layout.members.is_empty())
        .map(|(index, _)| *index)
        .collect();
    layout
}

/// Whether a workload that is left out may doze with its group.
fn may_doze(workload: &Candidate, why: LeftOut) -> bool {
    matches!(
        why,
        LeftOut::MayLoseData(_) | LeftOut::UnsupportedService { .. }
    ) && matches!(workload.nature, Nature::Stateless | Nature::Stateful)
        && matches!(workload.manager, Manager::Nobody | Manager::Group)
        && !workload.may_be_scaled_to_zero
        && !is_stopped_by_others(workload)
}

/// Whether someone else has stopped a workload. If it has an ElastiService, only that can tell.
fn is_stopped_by_others(workload: &Candidate) -> bool {
    let is_ours = workload.manager == Manager::Group
        && !workload.state.has_reason(Reason::Suspended)
        && !(workload.state.has_reason(Reason::Leaving) && workload.state.phase.is_none());
    workload.is_stopped && !workload.may_be_scaled_to_zero && !is_ours
}

/// The sets of workloads that share Services. The group takes all of one, or none of it.
fn units(services: &[Vec<usize>], facts: &GroupFacts) -> Vec<Vec<usize>> {
    let count = facts.workloads.len();
    let mut sets = UnionFind::new(count + facts.services.len());
    for (index, workload) in facts.workloads.iter().enumerate() {
        // What has been stopped for good, such as a former version, has no pods to share.
        if !is_stopped_by_others(workload) || workload.manager == Manager::User {
            for service in &services[index] {
                sets.union(index, count + service);
            }
        }
    }
    let mut units = BTreeMap::<usize, Vec<usize>>::new();
    for index in 0..count {
        units.entry(sets.find(index)).or_default().push(index);
    }
    units.into_values().collect()
}

/// The selected workloads of a unit, unless the group can take all of it.
fn left_out_of<'a>(
    unit: &[usize],
    services: &[Vec<usize>],
    facts: &GroupFacts<'a>,
) -> Vec<(usize, LeftOut<'a>)> {
    let shared: BTreeSet<_> = unit
        .iter()
        .flat_map(|workload| &services[*workload])
        .collect();
    let own_reason = |index: usize| {
        let has_too_many =
            shared.len() > MAX_SERVICES && facts.workloads[index].manager != Manager::User;
        why_left_out(index, &services[index], facts)
            .or(has_too_many.then_some(LeftOut::TooManyServices))
    };
    // An ElastiService that someone has written has its own claim on the Services.
    let is_obstacle = |index: &&usize| {
        let workload = &facts.workloads[**index];
        !workload.is_selected
            || own_reason(**index).is_some()
            || (workload.manager == Manager::User && unit.len() > 1)
    };
    let Some(&obstacle) = unit.iter().find(is_obstacle) else {
        return Vec::new();
    };

    let reason = |&index: &usize| {
        let other = unit
            .iter()
            .find(|other| index == obstacle && **other != index);
        let Candidate { kind, name, .. } = facts.workloads[*other.unwrap_or(&obstacle)];
        (
            index,
            own_reason(index).unwrap_or(LeftOut::SharesService { kind, name }),
        )
    };
    let selected = unit
        .iter()
        .filter(|index| facts.workloads[**index].is_selected);
    selected.map(reason).collect()
}

fn why_left_out<'a>(
    index: usize,
    services: &[usize],
    facts: &GroupFacts<'a>,
) -> Option<LeftOut<'a>> {
    let workload = &facts.workloads[index];
    if workload.exclude == Some(true) {
        return Some(LeftOut::Excluded);
    }
    if let Some(group) = workload.older_group {
        return Some(LeftOut::OlderGroup(group));
    }
    // Whoever has written an ElastiService for it has decided that it may sleep.
    if workload.manager == Manager::User {
        return None;
    }

    let services = || services.iter().map(|service| &facts.services[*service]);
    let unsupported = services().find_map(|service| {
        Some(LeftOut::UnsupportedService {
            service: service.name,
            why: service.unsupported?,
        })
    });
    let ports = services().flat_map(|service| &service.ports);
    let data_risk = workload
        .storage
        .risk(ports.flat_map(|port| [port.number, port.number_on_pod]));
    let whole = part_of(index, facts).map(|whole| &facts.workloads[whole]);
    (whole.map(|&Candidate { kind, name, .. }| LeftOut::PartOf { kind, name }))
        .or((workload.nature == Nature::Other).then_some(LeftOut::OtherKind))
        .or(workload
            .owner
            .filter(|_| workload.nature != Nature::Operated)
            .map(LeftOut::Controlled))
        .or(workload.is_tunnel.then_some(LeftOut::Tunnel))
        .or(workload.is_too_large.then_some(LeftOut::TooLarge))
        .or(data_risk
            .filter(|_| !discards_data(index, facts))
            .map(LeftOut::MayLoseData))
        .or(is_stopped_by_others(workload).then_some(LeftOut::Stopped))
        .or((workload.manager == Manager::NameUnusable).then_some(LeftOut::NameUnusable))
        .or(unsupported)
}

fn unknown_name(members: &[Member], facts: &GroupFacts) -> Option<GroupProblem> {
    let is_service = |name: &String| {
        let mut services = members.iter().flat_map(|member| &member.services);
        services.any(|service| facts.services[*service].name == name)
    };
    let is_member = |name: &String| {
        members
            .iter()
            .any(|member| facts.workloads[member.workload].is_called(name))
    };
    let entrance = facts.entrances.iter().find(|name| !is_service(name));
    let first = facts.start_first.iter().find(|name| !is_member(name));
    (entrance.cloned().map(GroupProblem::EntranceNotFound))
        .or(first.cloned().map(GroupProblem::StartFirstNotFound))
}

/// Why nothing could wake the group, or tell that it may sleep.
fn way_in_problem(members: &[Member], facts: &GroupFacts) -> Option<GroupProblem> {
    let mut entrances = members
        .iter()
        .filter(|member| member.is_entrance)
        .peekable();
    if entrances.peek().is_none() {
        return Some(GroupProblem::NoEntrance);
    }
    let lacks_trigger = facts.lacks_trigger()
        && facts.depth == Depth::Zero
        && matches!(facts.mode, Mode::Enforce | Mode::DryRun);
    // An entrance that someone has written an ElastiService for has its own triggers.
    let needs_one =
        entrances.any(|member| facts.workloads[member.workload].manager != Manager::User);
    (lacks_trigger && needs_one).then_some(GroupProblem::NoTrigger)
}
