//! Sorts the workloads that a group selects into its members and those that it leaves out.

use super::{
    facts::{Candidate, GroupFacts, Manager, Nature},
    problem::{GroupProblem, LeftOut},
};
use crate::{application::needs::Tier, service::data::Consent};
use petgraph::unionfind::UnionFind;
use std::collections::BTreeMap;

/// The most workloads that one group may select.
pub const MAX_WORKLOADS: usize = 400;
/// The most Services that one member may have.
pub const MAX_SERVICES: usize = 17;

/// A group's members. A workload or a Service is known by its index among the facts.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Layout<'a> {
    /// The entrances, and then the rest in the order of their tiers.
    pub members: Vec<Member>,
    /// The workloads that are selected, and are no members.
    pub left_out: Vec<(usize, LeftOut<'a>)>,
    /// What needs fixing.
    pub problem: Option<GroupProblem>,
}

/// A workload that sleeps and wakes with its group.
#[derive(Debug, PartialEq, Eq)]
pub struct Member {
    /// The workload.
    pub workload: usize,
    /// The Services for its ElastiService to name: entrances first, and headless ones last.
    pub services: Vec<usize>,
    /// People use the group through one of those.
    pub is_entrance: bool,
    /// The member's turn to sleep.
    pub tier: Tier,
    /// The next of the workloads that it shares Services with. Each needs the next, in a ring.
    pub partner: Option<usize>,
    /// The workloads that must be ready before it starts.
    pub starts_after: Vec<usize>,
    /// The member's owner accepts that a sleep loses its data.
    pub discards_data: bool,
}

/// Decides which workloads are a group's members. With no entrance it has none.
pub fn lay_out<'a>(facts: &GroupFacts<'a>) -> Layout<'a> {
    let selected = facts
        .workloads
        .iter()
        .filter(|workload| workload.is_selected);
    if selected.count() > MAX_WORKLOADS {
        return Layout::refused(GroupProblem::OverLimit(format!(
            "it selects over {MAX_WORKLOADS} workloads, so all stay awake; narrow spec.selector"
        )));
    }

    let mut layout = Layout::default();
    let mut first = Vec::new();
    for unit in units(facts) {
        let left_out = left_out_of(&unit, facts);
        if !left_out.is_empty() || !facts.workloads[unit[0]].is_selected {
            layout.left_out.extend(left_out);
            continue;
        }
        let is_first = |index: &usize| {
            let mut names = facts.start_first.iter();
            names.any(|name| facts.workloads[*index].is_called(name))
        };
        let members = members_of(&unit, unit.iter().any(is_first), facts);
        first.extend(unit.iter().copied().filter(is_first));
        layout.members.extend(members);
    }
    let partners_of_first = partners(&first, &layout.members);
    for member in &mut layout.members {
        if !partners_of_first.contains(&member.workload) {
            member.starts_after.clone_from(&first);
        }
    }

    layout.problem = unknown_name(&layout.members, facts);
    if !layout.members.iter().any(|member| member.is_entrance) {
        layout.problem.get_or_insert(GroupProblem::NoEntrance);
        let members = layout.members.drain(..);
        layout
            .left_out
            .extend(members.map(|member| (member.workload, LeftOut::NoEntrance)));
    }
    // An entrance that someone has written an ElastiService for has its own triggers.
    let mut entrances = layout.members.iter().filter(|member| member.is_entrance);
    if facts.lacks_trigger
        && entrances.any(|member| facts.workloads[member.workload].manager != Manager::User)
    {
        layout.problem.get_or_insert(GroupProblem::NoTrigger);
    }
    layout
        .members
        .sort_by_key(|member| (!member.is_entrance, member.tier, member.workload));
    layout.left_out.sort_by_key(|(index, _)| *index);
    layout
}

impl Layout<'_> {
    /// The layout of a group that has no members because of a problem.
    pub fn refused(problem: GroupProblem) -> Self {
        Self {
            problem: Some(problem),
            ..Self::default()
        }
    }
}

fn is_entrance(service: usize, facts: &GroupFacts) -> bool {
    let service = &facts.services[service];
    match facts.entrances.is_empty() {
        true => service.is_exposed,
        false => facts.entrances.iter().any(|name| name == service.name),
    }
}

/// A workload's Services, but for those that only scrapers call.
fn services_of(workload: usize, facts: &GroupFacts) -> impl Iterator<Item = usize> {
    let all = facts.workloads[workload].services.iter().copied();
    all.filter(|index| !facts.services[*index].is_for_metrics || is_entrance(*index, facts))
}

/// The sets of workloads that share Services, and so can only sleep and wake as one.
fn units(facts: &GroupFacts) -> Vec<Vec<usize>> {
    let count = facts.workloads.len();
    let mut sets = UnionFind::new(count + facts.services.len());
    for (index, workload) in facts.workloads.iter().enumerate() {
        // What has been stopped for good, such as a former version, has no pods to share.
        if !workload.is_stopped || workload.manager != Manager::Nobody {
            for service in services_of(index, facts) {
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
fn left_out_of<'a>(unit: &[usize], facts: &GroupFacts<'a>) -> Vec<(usize, LeftOut<'a>)> {
    let mut services: Vec<_> = unit
        .iter()
        .flat_map(|workload| services_of(*workload, facts))
        .collect();
    services.sort_unstable();
    services.dedup();
    let own_reason = |index: usize| {
        let has_too_many =
            services.len() > MAX_SERVICES && facts.workloads[index].manager != Manager::User;
        why_left_out(index, facts).or(has_too_many.then_some(LeftOut::TooManyServices))
    };
    // We cannot add needs to an ElastiService that someone has written.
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
        let shared = LeftOut::SharesService { kind, name };
        (index, own_reason(index).unwrap_or(shared))
    };
    let selected = unit
        .iter()
        .filter(|index| facts.workloads[**index].is_selected);
    selected.map(reason).collect()
}

fn why_left_out<'a>(index: usize, facts: &GroupFacts<'a>) -> Option<LeftOut<'a>> {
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

    let unsupported = services_of(index, facts).find_map(|service| {
        let service = &facts.services[service];
        Some(LeftOut::UnsupportedService {
            service: service.name,
            why: service.unsupported?,
        })
    });
    let data_risk = workload
        .data_risk
        .filter(|risk| !consent(workload, facts).covers(*risk));
    let is_stopped = workload.is_stopped && workload.manager != Manager::Group;
    (workload.controller.map(LeftOut::Controlled))
        .or(workload.is_too_large.then_some(LeftOut::TooLarge))
        .or(data_risk.map(LeftOut::MayLoseData))
        .or(is_stopped.then_some(LeftOut::Stopped))
        .or((workload.manager == Manager::NameUnusable).then_some(LeftOut::NameUnusable))
        .or(unsupported)
}

fn consent(workload: &Candidate, facts: &GroupFacts) -> Consent {
    match facts.discards_data || workload.exclude == Some(false) {
        true => Consent::Given,
        false => Consent::Withheld,
    }
}

/// A Service goes to the first workload that it selects, since only one ElastiService may name it.
fn members_of(unit: &[usize], starts_first: bool, facts: &GroupFacts) -> Vec<Member> {
    let mut taken = Vec::new();
    let mut members = Vec::new();
    for (position, &workload) in unit.iter().enumerate() {
        let mut services: Vec<_> = services_of(workload, facts).collect();
        services.retain(|service| !taken.contains(service));
        services.sort_by_key(|service| {
            (
                !is_entrance(*service, facts),
                facts.services[*service].is_headless,
            )
        });
        taken.extend(&services);
        members.push(Member {
            workload,
            is_entrance: services.iter().any(|service| is_entrance(*service, facts)),
            services,
            tier: Tier::Worker,
            partner: (unit.len() > 1).then(|| unit[(position + 1) % unit.len()]),
            starts_after: Vec::new(),
            discards_data: consent(&facts.workloads[workload], facts) == Consent::Given,
        });
    }

    let has = |nature| {
        unit.iter()
            .any(|index| facts.workloads[*index].nature == nature)
    };
    let tier = if has(Nature::Scheduled) {
        Tier::Scheduled
    } else if starts_first || has(Nature::Stateful) {
        Tier::Store
    } else if members.iter().any(|member| member.is_entrance) {
        Tier::Entrance
    } else if taken.is_empty() {
        Tier::Worker
    } else {
        Tier::Server
    };
    members
        .into_iter()
        .map(|member| Member { tier, ..member })
        .collect()
}

/// These workloads, and all that share Services with them.
fn partners(workloads: &[usize], members: &[Member]) -> Vec<usize> {
    let partner_of = |workload| {
        members
            .iter()
            .find(|member| member.workload == workload)?
            .partner
    };
    let mut all = Vec::new();
    for &workload in workloads {
        let mut next = Some(workload);
        while let Some(workload) = next.filter(|next| !all.contains(next)) {
            all.push(workload);
            next = partner_of(workload);
        }
    }
    all
}

fn unknown_name(members: &[Member], facts: &GroupFacts) -> Option<GroupProblem> {
    let is_service = |name: &String| {
        let mut services = members.iter().flat_map(|member| &member.services);
        services.any(|service| facts.services[*service].name == name)
    };
    let is_member = |name: &String| {
        let mut members = members.iter();
        members.any(|member| facts.workloads[member.workload].is_called(name))
    };
    let entrance = facts.entrances.iter().find(|name| !is_service(name));
    let first = facts.start_first.iter().find(|name| !is_member(name));
    (entrance.cloned().map(GroupProblem::EntranceNotFound))
        .or(first.cloned().map(GroupProblem::StartFirstNotFound))
}
