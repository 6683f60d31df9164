//! Which Services lead to which workloads. Both are known by their indices among the facts.

use super::facts::{GroupFacts, Manager, Nature};

/// For each workload, the Services that have to wake it.
pub(super) fn of_each(facts: &GroupFacts) -> Vec<Vec<usize>> {
    let mut each = vec![Vec::new(); facts.workloads.len()];
    let sleeps_with: Vec<_> = (0..each.len())
        .map(|workload| part_of(workload, facts).unwrap_or(workload))
        .collect();
    for (index, service) in facts.services.iter().enumerate() {
        if is_for_scrapers(index, facts) && !is_entrance(index, facts) {
            continue;
        }
        let workloads = || facts.workloads.iter().enumerate();
        let selected = workloads().filter(|(_, workload)| {
            workload.is_selected_by(&service.selector)
                || workload.live_services.contains(&service.name)
        });
        let mut selected: Vec<_> = selected.collect();
        // A label that pods get at run time cannot be seen while they are away.
        if selected.is_empty() {
            selected.extend(workloads().filter(|(_, workload)| {
                workload.manager == Manager::Group
                    && workload.named_services.contains(&service.name)
            }));
        }
        for (workload, _) in selected {
            each[sleeps_with[workload]].push(index);
        }
    }
    each.iter_mut().for_each(Vec::dedup);
    each
}

/// The object that has a sleep recipe, and whose pods are this workload's. Not every operator sets an owner.
pub(super) fn part_of(workload: usize, facts: &GroupFacts) -> Option<usize> {
    let part = Some(&facts.workloads[workload]).filter(|part| part.nature != Nature::Operated)?;
    let mut wholes = facts.workloads.iter();
    wholes.position(|whole| {
        whole.nature == Nature::Operated && part.is_selected_by(&whole.pod_labels)
    })
}

/// Whether people are known to use the group through a Service.
pub(super) fn is_entrance(service: usize, facts: &GroupFacts) -> bool {
    let service = &facts.services[service];
    match facts.entrances.is_empty() {
        true => service.is_exposed,
        false => facts.entrances.iter().any(|name| name == service.name),
    }
}

/// Whether each port of a Service is named as a metrics port.
pub(super) fn is_for_scrapers(service: usize, facts: &GroupFacts) -> bool {
    let ports = &facts.services[service].ports;
    !ports.is_empty() && ports.iter().all(|port| port.is_for_metrics)
}
