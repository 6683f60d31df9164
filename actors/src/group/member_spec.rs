//! The spec of the ElastiService that a group writes for a member.

use super::view::NamespaceView;
use elasti_core::group::Member;
use elasti_crds::{
    Autoscaler, ElastiGroupSpec, ElastiServiceSpec, Ignore, Mode, Need, ScaleTargetRef, Sleep,
    Trigger, TriggerType, Wake, names_port, protocol::is_metrics_port,
};
use elasti_watch::ServicePort;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

/// As many as `wake.ignore.ports` may have.
const MAX_IGNORED_PORTS: usize = 100;

/// `mode` is the one in force for the group.
pub(super) fn build(
    member: &Member,
    group: &ElastiGroupSpec,
    mode: Mode,
    has_agent: bool,
    view: &NamespaceView,
) -> ElastiServiceSpec {
    let workload = &view.workloads[member.workload];
    let mut services = member
        .services
        .iter()
        .map(|service| view.services[*service].0.to_owned());
    let need = |index: usize, wait| Need {
        name: view.workloads[index].elasti_service(),
        wait,
    };
    let awaited = member
        .starts_after
        .iter()
        .map(|earlier| need(*earlier, Some(true)));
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
        triggers: triggers(member, &group.triggers, has_agent),
        needs: awaited
            .chain(member.partner.map(|partner| need(partner, None)))
            .collect(),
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

/// An inner member follows the rest. Only the agent can tell a person's call to it from theirs.
fn triggers(member: &Member, given: &[Trigger], has_agent: bool) -> Vec<Trigger> {
    let plain = |type_| Trigger {
        type_,
        metadata: serde_json::Value::Null,
    };
    match member.is_entrance {
        true if !given.is_empty() => given.to_vec(),
        true if has_agent => vec![plain(TriggerType::Connections)],
        // The traffic trigger cuts long requests, so only a person may choose it.
        true => Vec::new(),
        false if has_agent && !member.services.is_empty() => {
            let mut given = given.iter().cloned();
            let connections = given.find(|trigger| trigger.type_ == TriggerType::Connections);
            vec![
                plain(TriggerType::Dependents),
                connections.unwrap_or(plain(TriggerType::Connections)),
            ]
        }
        false => vec![plain(TriggerType::Dependents)],
    }
}

fn wake(member: &Member, given: Wake, view: &NamespaceView) -> Wake {
    let services = member
        .services
        .iter()
        .map(|service| &view.services[*service].1);
    let ports: Vec<_> = services.flat_map(|service| &service.ports).collect();
    let ignore = ignore(given.ignore.unwrap_or_default(), &ports);
    let probe = view.workloads[member.workload].template.probe;
    Wake {
        waiting_page: given.waiting_page.filter(|_| member.is_entrance),
        title: given.title.filter(|_| member.is_entrance),
        ignore: Some(ignore).filter(|ignore| !ports.is_empty() && *ignore != Ignore::default()),
        restore_replicas: given.restore_replicas.or(Some(true)),
        probe: probe.or(given.probe).filter(|_| !ports.is_empty()),
        ..given
    }
}

/// Of the group's ignored ports, those that the member has; and its metrics ports. But some port
/// has to be left that can wake it.
fn ignore(given: Ignore, ports: &[&ServicePort]) -> Ignore {
    let is_ignored = |port: &&&ServicePort| {
        let mut named = given.ports.iter();
        is_metrics_port(&port.name)
            || named.any(|ignored| names_port(ignored, &port.name, port.port))
    };
    let reference = |port: &&ServicePort| match &*port.name {
        "" => IntOrString::Int(port.port.into()),
        name => IntOrString::String(name.into()),
    };
    let mut ignored: Vec<_> = ports.iter().filter(is_ignored).map(reference).collect();
    if ignored.len() == ports.len() {
        ignored.clear();
    }
    ignored.dedup();
    ignored.truncate(MAX_IGNORED_PORTS);
    Ignore {
        ports: ignored,
        ..given
    }
}
