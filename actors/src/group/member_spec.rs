//! The spec of the ElastiService that a group writes for a member.

use super::view::NamespaceView;
use elasti_core::group::{Member, PortFacts};
use elasti_crds::{
    Autoscaler, ElastiGroupSpec, ElastiServiceSpec, Ignore, MAX_TRIGGERS, Mode, Need,
    ScaleTargetRef, Sleep, Trigger, TriggerType, Wake,
};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// As many as `wake.ignore.ports` may have.
const MAX_IGNORED_PORTS: usize = 100;

/// `mode` is the one in force for the group.
pub(super) fn build(
    member: &Member,
    group: &ElastiGroupSpec,
    mode: Mode,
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
    let entrance = Some(group).filter(|_| member.is_entrance);

    ElastiServiceSpec {
        service: services.next().unwrap_or_default(),
        other_services: services.collect(),
        scale_target_ref: ScaleTargetRef {
            api_version: workload.kind.api_version.clone(),
            kind: workload.kind.kind.clone(),
            name: workload.name.into(),
        },
        template: None,
        min_target_replicas: workload
            .autoscaler
            .and_then(|(_, autoscaler)| autoscaler.min_replicas)
            .filter(|count| *count > 1),
        cooldown_period: group.cooldown_period.clone(),
        triggers: triggers(member, &group.triggers),
        needs: member.starts_after.iter().map(need).collect(),
        autoscaler: workload.autoscaler.map(|(name, autoscaler)| Autoscaler {
            type_: autoscaler.type_,
            name: Some(name.into()),
            latency: None,
        }),
        enabled_period: entrance.and_then(|group| group.enabled_period.clone().map(Box::new)),
        probe_response: entrance.map_or(Vec::new(), |group| group.probe_response.clone()),
        sleep: member.discards_data.then_some(Sleep {
            discard_data: Some(true),
        }),
        wake: Some(Box::new(wake(
            member,
            group.wake.clone().unwrap_or_default(),
            view,
        ))),
        mode: Some(mode).filter(|mode| *mode != Mode::Enforce),
    }
}

/// An entrance has the group's triggers. Any member that the agent watches has `connections`, with the
/// group's settings for that. An inner member with neither follows the rest.
fn triggers(member: &Member, given: &[Trigger]) -> Vec<Trigger> {
    let plain = |type_| Trigger {
        type_,
        metadata: serde_json::Value::Null,
    };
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
