//! Which probes show that a pod is ready, if all of them can safely be run from outside it.

use elasti_crds::{PodProbe, ProbeProtocol, StartingPod};
use k8s_openapi::{
    api::core::v1::{Container, ContainerStatus, Pod, Probe},
    apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString},
    jiff::Timestamp,
};

const MAX_PROBES: usize = 16;
const MAX_TEXT: usize = 1024;
/// Status is readable by more people than the pod is, so any other header is taken for a credential.
const HARMLESS_HEADERS: [&str; 6] = [
    "host",
    "accept",
    "accept-encoding",
    "user-agent",
    "x-forwarded-proto",
    "x-forwarded-host",
];

/// Nothing means: wait for Kubernetes.
pub(super) fn of(pod: &Pod) -> Option<StartingPod> {
    let (spec, status) = (pod.spec.as_ref()?, pod.status.as_ref());
    if spec
        .readiness_gates
        .as_ref()
        .is_some_and(|gates| !gates.is_empty())
    {
        return None;
    }
    let inits = spec.init_containers.as_deref().unwrap_or_default();
    let sidecars = inits
        .iter()
        .filter(|container| container.restart_policy.as_deref() == Some("Always"));
    let mut probes = Vec::new();
    for container in sidecars.chain(&spec.containers) {
        let statuses = status
            .into_iter()
            .flat_map(|it| {
                it.container_statuses
                    .iter()
                    .chain(&it.init_container_statuses)
            })
            .flatten();
        let started = statuses
            .filter(|it| it.name == container.name)
            .find_map(running_since);
        let own = [&container.startup_probe, &container.readiness_probe];
        // A passing probe shows that its container runs, unless something else in the pod could be answering it, or
        // Kubernetes would not be probing yet.
        let hooked = container
            .lifecycle
            .as_ref()
            .is_some_and(|lifecycle| lifecycle.post_start.is_some());
        let self_evident = own.iter().any(|probe| probe.is_some())
            && !hooked
            && inits.is_empty()
            && spec.containers.len() == 1;
        if started.is_none() && !self_evident {
            return None;
        }
        for probe in own.into_iter().flatten() {
            probes.push(translate(probe, container, started)?);
        }
    }
    (1..=MAX_PROBES)
        .contains(&probes.len())
        .then_some(StartingPod {
            uid: pod.metadata.uid.clone()?,
            probes,
        })
}

fn running_since(status: &ContainerStatus) -> Option<Timestamp> {
    Some(
        status
            .state
            .as_ref()?
            .running
            .as_ref()?
            .started_at
            .as_ref()?
            .0,
    )
}

fn translate(probe: &Probe, container: &Container, started: Option<Timestamp>) -> Option<PodProbe> {
    let number = |port: &IntOrString| match port {
        IntOrString::Int(number) => Some(*number),
        IntOrString::String(name) => container
            .ports
            .iter()
            .flatten()
            .find(|it| it.name.as_ref() == Some(name))
            .map(|it| it.container_port),
    };
    let local = |host: &Option<String>| host.as_deref().is_none_or(str::is_empty);
    let (protocol, port, path, headers) = match (&probe.http_get, &probe.tcp_socket, &probe.grpc) {
        (Some(http), ..) if local(&http.host) => {
            let protocol = if http.scheme.as_deref() == Some("HTTPS") {
                ProbeProtocol::Https
            } else {
                ProbeProtocol::Http
            };
            let headers = http.http_headers.iter().flatten().map(|header| {
                HARMLESS_HEADERS
                    .contains(&header.name.to_lowercase().as_str())
                    .then(|| format!("{}: {}", header.name, header.value))
            });
            (
                protocol,
                number(&http.port)?,
                http.path.clone(),
                headers.collect::<Option<Vec<_>>>()?,
            )
        }
        (_, Some(tcp), _) if local(&tcp.host) => {
            (ProbeProtocol::Tcp, number(&tcp.port)?, None, Vec::new())
        }
        (.., Some(grpc)) => (
            ProbeProtocol::Grpc,
            grpc.port,
            grpc.service.clone(),
            Vec::new(),
        ),
        _ => return None,
    };
    let not_before = match probe.initial_delay_seconds.unwrap_or(0) {
        0 => None,
        // The start is reported in whole seconds, rounded down.
        delay => Some(Time(
            Timestamp::from_second(started?.as_second() + i64::from(delay) + 1).ok()?,
        )),
    };
    let path = path.unwrap_or_default();
    let small = path.len() + headers.iter().map(String::len).sum::<usize>() <= MAX_TEXT;
    let credential = ["token", "key", "secret", "pass", "auth", "sig"]
        .iter()
        .any(|word| {
            path.split_once('?')
                .is_some_and(|(_, query)| query.to_lowercase().contains(word))
        });
    let timeout_seconds = probe.timeout_seconds.unwrap_or(1).max(1);
    (small && !credential && probe.success_threshold.unwrap_or(1) <= 1).then_some(PodProbe {
        protocol,
        port: port.try_into().ok()?,
        path,
        headers,
        timeout_seconds,
        not_before,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn judge(spec: Value, running: &[&str]) -> Option<Vec<PodProbe>> {
        let state = json!({"running": {"startedAt": "2026-01-01T00:00:00Z"}});
        let statuses: Vec<_> = running
            .iter()
            .map(|name| json!({"name": name, "state": state}))
            .collect();
        let pod = json!({"metadata": {"uid": "u"}, "spec": spec, "status": {"containerStatuses": statuses}});
        of(&serde_json::from_value(pod).unwrap()).map(|pod| pod.probes)
    }

    fn probed(probe: Value) -> Value {
        json!({"containers": [{"name": "a", "ports": [{"name": "web", "containerPort": 80}], "readinessProbe": probe}]})
    }

    #[test]
    fn what_cannot_be_judged_or_must_not_be_tried_is_left_to_kubernetes() {
        let mut gated = probed(json!({"tcpSocket": {"port": 80}}));
        assert!(judge(gated.clone(), &["a"]).is_some());
        gated["readinessGates"] = json!([{"conditionType": "x"}]);
        for spec in [
            gated,
            probed(json!({"exec": {"command": ["true"]}})),
            probed(json!({"tcpSocket": {"port": 80}, "successThreshold": 2})),
            probed(json!({"tcpSocket": {"port": "unnamed"}})),
            probed(json!({"httpGet": {"port": 80, "host": "elsewhere"}})),
            probed(
                json!({"httpGet": {"port": 80, "httpHeaders": [{"name": "X-Api-Key", "value": "hunter2"}]}}),
            ),
            probed(json!({"httpGet": {"port": 80, "path": "/health?Token=hunter2"}})),
            json!({"containers": [{"name": "a", "readinessProbe": {"tcpSocket": {"port": 80}}}, {"name": "not-running"}]}),
        ] {
            assert_eq!(judge(spec.clone(), &["a"]), None, "{spec}");
        }
    }

    #[test]
    fn an_initial_delay_counts_from_the_containers_start() {
        let spec = probed(json!({"httpGet": {"port": "web"}, "initialDelaySeconds": 5}));
        assert_eq!(judge(spec.clone(), &[]), None);
        let probe = judge(spec, &["a"]).unwrap().remove(0);
        assert_eq!(
            (probe.port, probe.not_before.unwrap().0.to_string().as_str()),
            (80, "2026-01-01T00:00:06Z")
        );
    }
}
