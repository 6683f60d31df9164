//! Translates a view of a namespace into the core's facts for one group. Nothing is decided here.

use super::view::{NamespaceView, Workload};
use elasti_core::group::{Candidate, GroupFacts, Manager, Nature, ServiceFacts};
use elasti_core::interception::ResolverPlacement;
use elasti_crds::{BadField, ElastiGroupSpec};
use elasti_watch::text::brief;
use kube::core::{Selector, SelectorExt};
use std::collections::BTreeMap;

/// The longest name that an ElastiService can have.
const MAX_NAME_BYTES: usize = 253;

/// It fails if the group's selector is not valid.
pub(super) fn build<'a>(
    name: &str,
    spec: &ElastiGroupSpec,
    view: &'a NamespaceView,
    resolvers: ResolverPlacement,
    needs_named_trigger: bool,
) -> Result<GroupFacts<'a>, BadField> {
    let own_selector = selector(spec)?;
    let older = view.groups.iter().take_while(|(other, _)| *other != name);
    let older: Vec<_> = older
        .filter_map(|(name, group)| Some((*name, selector(group.spec.as_ref().ok()?).ok()?)))
        .collect();
    let services = view.services.iter();
    let terms: Vec<_> = services
        .map(|(_, service)| service.term_hashes(view.namespace))
        .collect();

    let candidate = |workload: &'a Workload| {
        let labels = workload.candidate.labels.iter();
        let labels: BTreeMap<_, _> = labels
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect();
        let mut older = older.iter();
        let services = services_of(workload, view, &terms);
        let ports = services
            .iter()
            .flat_map(|index| view.services[*index].1.port_numbers());
        Candidate {
            is_selected: own_selector.matches(&labels),
            older_group: older
                .find_map(|(name, selector)| selector.matches(&labels).then_some(*name)),
            data_risk: workload.template.storage.risk(ports),
            services,
            ..describe(workload, view)
        }
    };
    // The name of an object has no capital letters.
    let names = |given: &[String]| {
        given
            .iter()
            .map(|name| brief(name.trim()).to_lowercase())
            .collect()
    };
    Ok(GroupFacts {
        entrances: names(&spec.entrances),
        start_first: names(&spec.start_first),
        discards_data: spec
            .sleep
            .is_some_and(|sleep| sleep.discard_data == Some(true)),
        lacks_trigger: needs_named_trigger && spec.triggers.is_empty(),
        workloads: view.workloads.iter().map(candidate).collect(),
        services: services_in(view, resolvers),
    })
}

fn selector(spec: &ElastiGroupSpec) -> Result<Selector, BadField> {
    Selector::try_from(spec.selector.clone().unwrap_or_default()).map_err(|error| {
        let why = brief(&error.to_string());
        BadField::new(
            "spec.selector",
            format!("is not valid ({why}); its operators are In, NotIn, Exists and DoesNotExist"),
        )
    })
}

fn describe<'a>(workload: &'a Workload, view: &NamespaceView) -> Candidate<'a> {
    let (kind, candidate) = (workload.kind.kind.as_str(), workload.candidate);
    let nature = match (kind, workload.recipe) {
        ("CronJob", _) => Nature::Scheduled,
        ("StatefulSet", _) | (_, Some(_)) => Nature::Stateful,
        _ => Nature::Stateless,
    };
    let has_own_recipe = workload.recipe.is_some() && nature != Nature::Scheduled;
    let controller = workload
        .borrower
        .as_deref()
        .or(candidate.controller.as_deref());

    let name = workload.elasti_service();
    let manager = match view.elasti_services.get(name.as_str()) {
        _ if workload.users_elasti_service.is_some() => Manager::User,
        Some(existing) if existing.group.is_some() => Manager::Group,
        None if name.len() <= MAX_NAME_BYTES => Manager::Nobody,
        _ => Manager::NameUnusable,
    };
    Candidate {
        kind,
        name: workload.name,
        nature,
        exclude: candidate.exclude.max(workload.template.exclude),
        is_stopped: match workload.recipe.zip(candidate.switch.as_ref()) {
            Some((recipe, switch)) => !switch.is_marked && recipe.is_asleep(&switch.fields()),
            None => candidate.is_at_zero,
        },
        controller: controller.filter(|_| !has_own_recipe),
        is_too_large: candidate.is_too_large || workload.template.is_too_large,
        manager,
        ..Candidate::default()
    }
}

/// `terms` has the hashes of each Service's selector.
fn services_of(workload: &Workload, view: &NamespaceView, terms: &[Vec<u64>]) -> Vec<usize> {
    let labels = &workload.template.pod_label_hashes;
    let selects = |index: &usize| match workload.recipe {
        Some(recipe) => recipe.is_selected_by(workload.name, &view.services[*index].1.selector),
        None => !terms[*index].is_empty() && terms[*index].iter().all(|term| labels.contains(term)),
    };
    let all = (0..terms.len()).filter(|_| workload.borrower.is_none());
    all.filter(selects).collect()
}

fn services_in<'a>(view: &'a NamespaceView, resolvers: ResolverPlacement) -> Vec<ServiceFacts<'a>> {
    let services = view.services.iter();
    let facts = services.map(|(name, service)| ServiceFacts {
        name,
        is_exposed: view.routed.contains(name) || !service.is_cluster_ip,
        is_headless: service.headless.is_some(),
        is_for_metrics: service.is_for_metrics(),
        unsupported: service.routing.why_unsupported(resolvers),
    });
    facts.collect()
}
