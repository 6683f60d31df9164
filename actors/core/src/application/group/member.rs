//! What each member's ElastiService is to say.

use super::{
    facts::{GroupFacts, Nature, PortFacts},
    services::{is_entrance, is_for_scrapers},
};
use crate::application::needs::Tier;

/// A workload that sleeps and wakes with its group. A workload or a Service is known by its index among the facts.
#[derive(Debug, PartialEq, Eq)]
pub struct Member<'a> {
    /// The workload.
    pub workload: usize,
    /// The Services for its ElastiService to name: entrances first, and headless ones last.
    pub services: Vec<usize>,
    /// Their ports that wake nothing.
    pub ignored_ports: Vec<PortFacts<'a>>,
    /// People use the group through one of those Services. The group's triggers are judged at such a member.
    pub is_entrance: bool,
    /// The node agent tells who calls it.
    pub is_watched: bool,
    /// The member's turn to sleep.
    pub tier: Tier,
    /// The workloads that must be ready before it starts.
    pub starts_after: Vec<usize>,
    /// The member's owner accepts that a sleep loses its data.
    pub discards_data: bool,
}

/// Makes members of some workloads that share Services. Only one ElastiService may name a Service.
pub(super) fn members_of<'a>(
    unit: &[usize],
    services: &[Vec<usize>],
    starts_first: bool,
    is_entrance_of: &impl Fn(usize, &[usize]) -> bool,
    facts: &GroupFacts<'a>,
) -> Vec<Member<'a>> {
    let nature = |workload: &usize| facts.workloads[*workload].nature;
    let owner = |service: &usize| {
        let sharers = unit
            .iter()
            .filter(|workload| services[**workload].contains(service));
        let service = &facts.services[*service];
        // A label from the template can be seen during a sleep too, only a StatefulSet's ElastiService can
        // stand in for pods' names, and to move a Service takes a wake.
        sharers.min_by_key(|index| {
            let workload = &facts.workloads[**index];
            (
                !workload.is_selected_by(&service.selector),
                service.is_headless && workload.nature != Nature::Stateful,
                !workload.named_services.contains(&service.name),
            )
        })
    };
    let has = |wanted| unit.iter().any(|workload| nature(workload) == wanted);
    let tier = if has(Nature::Scheduled) {
        Tier::Scheduled
    } else if starts_first || has(Nature::Stateful) || has(Nature::Operated) {
        Tier::Store
    } else if unit
        .iter()
        .any(|workload| is_entrance_of(*workload, &services[*workload]))
    {
        Tier::Entrance
    } else if unit.iter().all(|workload| services[*workload].is_empty()) {
        Tier::Worker
    } else {
        Tier::Server
    };

    let member = |&workload: &usize| {
        let mut named = services[workload].clone();
        named.retain(|service| owner(service) == Some(&workload));
        named.sort_by_key(|service| {
            (
                !is_entrance(*service, facts),
                facts.services[*service].is_headless,
            )
        });
        Member {
            workload,
            ignored_ports: ignored_ports(&named, facts),
            is_entrance: is_entrance_of(workload, &named),
            is_watched: facts.has_agent && !named.is_empty(),
            services: named,
            tier,
            starts_after: Vec::new(),
            discards_data: discards_data(workload, facts),
        }
    };
    unit.iter().map(member).collect()
}

pub(super) fn discards_data(workload: usize, facts: &GroupFacts) -> bool {
    facts.discards_data || facts.workloads[workload].exclude == Some(false)
}

/// The group's ignored ports, and the metrics ports. But some port has to be left that can wake the
/// member, and an entrance that has only metrics ports is there for people to read those.
fn ignored_ports<'a>(services: &[usize], facts: &GroupFacts<'a>) -> Vec<PortFacts<'a>> {
    let ports_of = |service: &usize| facts.services[*service].ports.iter().copied();
    let of_entrances = services
        .iter()
        .filter(|service| is_for_scrapers(**service, facts));
    let in_use: Vec<_> = of_entrances
        .flat_map(ports_of)
        .map(|port| port.name)
        .collect();
    let is_ignored =
        |port: &PortFacts| port.is_ignored || (port.is_for_metrics && !in_use.contains(&port.name));
    let all = || services.iter().flat_map(ports_of);
    match all().all(|port| is_ignored(&port)) {
        true => Vec::new(),
        false => all().filter(is_ignored).collect(),
    }
}
