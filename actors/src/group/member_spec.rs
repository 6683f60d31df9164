//! The spec of the ElastiService that a group writes for a member.

use super::view::{NamespaceView, Workload};
use elasti_core::{
    group::{GroupFacts, Member, PortFacts},
    needs::Tier,
};
use elasti_crds::{
    Autoscaler, Depth, ElastiGroupSpec, ElastiServiceSpec, Ignore, MAX_TRIGGERS, Mode, Need,
    ScaleTargetRef, Sleep, Trigger, TriggerType, Wake,
};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// As many as `wake.ignore.ports` may have.
const MAX_IGNORED_PORTS: usize = 100;

pub(super) fn build(
    member: &Member,
    group: &ElastiGroupSpec,
    facts: &GroupFacts,
    view: &NamespaceView,
) -> ElastiServiceSpec {
    let workload = &view.workloads[member.workload];
    let mut services = member
        .services
        .iter()
        .map(|service| view.services[*service].0.to_owned());
    let need = |earlier: &usize| Need {
        name: view.workloads[*earlier].elasti_service(),
        wait: Some(true),
    };
    let mut sleep = Sleep {
        discard_data: member.discards_data.then_some(true),
        ..group.sleep.clone().unwrap_or_default()
    };
    let mut triggers = triggers(member, &group.triggers);
    if facts.lacks_trigger() && member.tier != Tier::Scheduled {
        (sleep.depth, triggers) = (Some(Depth::Doze), vec![plain(TriggerType::Traffic)]);
    }
    let entrance = Some(group).filter(|_| member.is_entrance);

    ElastiServiceSpec {
        service: services.next().unwrap_or_default(),
        other_services: services.collect(),
        scale_target_ref: reference_to(workload),
        template: None,
        min_target_replicas: workload
            .autoscaler
            .and_then(|(_, autoscaler)| autoscaler.min_replicas)
            .filter(|count| *count > 1),
        cooldown_period: group.cooldown_period.clone(),
        triggers,
        needs: member.starts_after.iter().map(need).collect(),
        autoscaler: workload.autoscaler.map(|(name, autoscaler)| Autoscaler {
            type_: autoscaler.type_,
            name: Some(name.into()),
            latency: None,
        }),
        enabled_period: entrance.and_then(|group| group.enabled_period.clone().map(Box::new)),
        // Only the slowest member knows how early the group has to start.
        awake_hours: group.awake_hours.clone(),
        probe_response: entrance.map_or(Vec::new(), |group| group.probe_response.clone()),
        sleep: Some(sleep).filter(|sleep| *sleep != Sleep::default()),
        wake: Some(Box::new(wake(
            member,
            group.wake.clone().unwrap_or_default(),
            view,
        ))),
        mode: Some(facts.mode).filter(|mode| *mode != Mode::Enforce),
    }
}

/// The spec for a workload that is left out, and may doze. It names no Service, since nothing has to wake it.
pub(super) fn for_dozer(
    workload: &Workload,
    group: &ElastiGroupSpec,
    facts: &GroupFacts,
) -> ElastiServiceSpec {
    let trigger = if facts.has_agent {
        TriggerType::Connections
    } else {
        TriggerType::Traffic
    };
    ElastiServiceSpec {
        scale_target_ref: reference_to(workload),
        cooldown_period: group.cooldown_period.clone(),
        triggers: vec![plain(trigger)],
        sleep: Some(Sleep {
            depth: Some(Depth::Doze),
            discard_data: None,
            ..group.sleep.clone().unwrap_or_default()
        }),
        mode: Some(facts.mode).filter(|mode| matches!(mode, Mode::DryRun | Mode::Paused)),
        ..ElastiServiceSpec::default()
    }
}

fn reference_to(workload: &Workload) -> ScaleTargetRef {
    ScaleTargetRef {
        api_version: workload.kind.api_version.clone(),
        kind: workload.kind.kind.clone(),
        name: workload.name.into(),
    }
}

fn plain(type_: TriggerType) -> Trigger {
    Trigger {
        type_,
        metadata: serde_json::Value::Null,
    }
}

/// An entrance has the group's triggers. Any member that the agent watches has `connections`, with the
/// group's settings for that. An inner member with neither follows the rest.
fn triggers(member: &Member, given: &[Trigger]) -> Vec<Trigger> {
    let is_connections = |trigger: &Trigger| trigger.type_ == TriggerType::Connections;
    let mut triggers = given.to_vec();
    triggers.retain(|trigger| member.is_entrance || (member.is_watched && is_connections(trigger)));
    if member.is_watched && !triggers.iter().any(is_connections) && triggers.len() < MAX_TRIGGERS {
        triggers.push(plain(TriggerType::Connections));
    }
    if triggers.is_empty() && !member.is_entrance {
        triggers.push(plain(TriggerType::Dependents));
    }
    triggers
}

fn wake(member: &Member, given: Wake, view: &NamespaceView) -> Wake {
    let reference = |port: &PortFacts| match port.name {
        "" => IntOrString::Int(port.number.into()),
        name => IntOrString::String(name.into()),
    };
    let mut ports: Vec<_> = member.ignored_ports.iter().map(reference).collect();
    ports.dedup();
    ports.truncate(MAX_IGNORED_PORTS);
    let ignore = Ignore {
        ports,
        ..given.ignore.unwrap_or_default()
    };
    let has_service = !member.services.is_empty();
    Wake {
        // A member that calls another while both start is better held than refused.
        hold: given.hold.filter(|_| member.is_entrance),
        waiting_page: given.waiting_page.filter(|_| member.is_entrance),
        title: given.title.filter(|_| member.is_entrance),
        ignore: Some(ignore).filter(|ignore| has_service && *ignore != Ignore::default()),
        restore_replicas: given.restore_replicas.or(Some(true)),
        probe: view.workloads[member.workload]
            .template
            .probe
            .or(given.probe)
            .filter(|_| has_service),
        ..given
    }
}
