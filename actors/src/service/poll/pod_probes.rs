//! Which probes show that a pod is ready, if all of them can safely be run from outside it.

use elasti_crds::{PodProbe, ProbeProtocol, StartingPod, WakeProbe};
use elasti_watch::container_port;
use k8s_openapi::{
    api::core::v1::{Container, HTTPGetAction, Pod, PodSpec, Probe, TCPSocketAction},
    apimachinery::pkg::{apis::meta::v1::Time, util::intstr::IntOrString},
    jiff::Timestamp,
};

const MAX_PROBES: usize = 16;
/// The most bytes in one probe's path and headers.
const MAX_TEXT: usize = 1024;
/// More people can read a status than a pod, so any other header is taken for a credential.
const HARMLESS_HEADERS: [&str; 6] = [
    "host",
    "accept",
    "accept-encoding",
    "user-agent",
    "x-forwarded-proto",
    "x-forwarded-host",
];
/// So is a query that has one of these in it.
const CREDENTIAL_WORDS: [&str; 6] = ["token", "key", "secret", "pass", "auth", "sig"];

/// What the spec says about early release.
#[derive(Clone, Copy, Default)]
pub(crate) struct EarlyRelease {
    /// What to run in place of the server's exec probes.
    pub(crate) probe: Option<WakeProbe>,
    /// The port to run it on, if the container declares none.
    pub(crate) service_port: Option<u16>,
}

/// A pod and its probes, for the resolvers to run. `None` means that callers must wait for
/// Kubernetes to mark the pod ready.
pub(crate) fn starting_pod(pod: &Pod, settings: EarlyRelease) -> Option<StartingPod> {
    let spec = pod.spec.as_ref()?;
    if spec
        .readiness_gates
        .as_ref()
        .is_some_and(|gates| !gates.is_empty())
    {
        return None;
    }

    let server = exec_probed_server(spec, settings.probe);
    let mut probes = Vec::new();
    for container in long_running(spec) {
        let started = running_since(pod, container);
        if started.is_none() && !probe_proves_start(spec, container) {
            return None;
        }
        for probe in [&container.startup_probe, &container.readiness_probe]
            .into_iter()
            .flatten()
        {
            let is_replaced = probe.exec.is_some() && server == Some(&container.name);
            let translated = match is_replaced {
                true => in_place_of_exec(probe, container, started, settings)?,
                false => translate(probe, container, started)?,
            };
            if !(is_replaced && probes.contains(&translated)) {
                probes.push(translated);
            }
        }
    }

    let uid = pod.metadata.uid.clone()?;
    (1..=MAX_PROBES)
        .contains(&probes.len())
        .then_some(StartingPod { uid, probes })
}

/// Whether a pod has an address, but some container that is not running yet.
pub(crate) fn is_starting_containers(pod: &Pod) -> bool {
    let has_address = pod
        .status
        .as_ref()
        .is_some_and(|status| status.pod_ip.is_some());
    let mut containers = pod.spec.iter().flat_map(long_running);
    has_address && containers.any(|container| running_since(pod, container).is_none())
}

/// The sidecars and the ordinary containers, in the order in which they start.
fn long_running(spec: &PodSpec) -> impl Iterator<Item = &Container> {
    let init_containers = spec.init_containers.iter().flatten();
    let sidecars =
        init_containers.filter(|container| container.restart_policy.as_deref() == Some("Always"));
    sidecars.chain(&spec.containers)
}

fn running_since(pod: &Pod, container: &Container) -> Option<Timestamp> {
    let status = pod.status.as_ref()?;
    let mut statuses = status
        .container_statuses
        .iter()
        .chain(&status.init_container_statuses)
        .flatten();
    let of_container = statuses.find(|status| status.name == container.name)?;
    Some(
        of_container
            .state
            .as_ref()?
            .running
            .as_ref()?
            .started_at
            .as_ref()?
            .0,
    )
}

/// A passing probe shows that its container has started, unless another container could be
/// answering it, or Kubernetes would still be waiting for a `postStart` hook.
fn probe_proves_start(spec: &PodSpec, container: &Container) -> bool {
    let has_probe = container.startup_probe.is_some() || container.readiness_probe.is_some();
    let has_hook = container
        .lifecycle
        .as_ref()
        .is_some_and(|lifecycle| lifecycle.post_start.is_some());
    let is_alone =
        spec.containers.len() == 1 && spec.init_containers.as_ref().is_none_or(Vec::is_empty);
    has_probe && is_alone && !has_hook
}

fn usual_port(probe: WakeProbe) -> Option<i32> {
    match probe {
        WakeProbe::Postgres => Some(5432),
        WakeProbe::Redis => Some(6379),
        WakeProbe::Tcp => None,
    }
}

/// The name of the container that `wake.probe` speaks for: of those with an exec probe, the one
/// that declares the protocol's usual port, or else the first.
fn exec_probed_server(spec: &PodSpec, probe: Option<WakeProbe>) -> Option<&String> {
    let usual = usual_port(probe?);
    let has_exec_probe = |container: &&Container| {
        let mut probes = container
            .startup_probe
            .iter()
            .chain(&container.readiness_probe);
        probes.any(|probe| probe.exec.is_some())
    };
    let lacks_usual_port = |container: &&Container| {
        let mut ports = container.ports.iter().flatten();
        ports.all(|port| Some(port.container_port) != usual)
    };
    let candidates = spec.containers.iter().filter(has_exec_probe);
    Some(&candidates.min_by_key(lacks_usual_port)?.name)
}

fn in_place_of_exec(
    exec: &Probe,
    container: &Container,
    started: Option<Timestamp>,
    settings: EarlyRelease,
) -> Option<PodProbe> {
    let wanted = settings.probe?;
    let declared = container
        .ports
        .iter()
        .flatten()
        .map(|port| port.container_port);
    let port = declared.min_by_key(|port| Some(*port) != usual_port(wanted));
    let as_tcp = Probe {
        tcp_socket: Some(TCPSocketAction {
            host: None,
            port: IntOrString::Int(port.or(settings.service_port.map(Into::into))?),
        }),
        // A database's own answer makes the delay needless. An open port alone does not.
        initial_delay_seconds: exec
            .initial_delay_seconds
            .filter(|_| wanted == WakeProbe::Tcp),
        ..exec.clone()
    };
    Some(PodProbe {
        protocol: match wanted {
            WakeProbe::Postgres => ProbeProtocol::Postgres,
            WakeProbe::Redis => ProbeProtocol::Redis,
            WakeProbe::Tcp => ProbeProtocol::Tcp,
        },
        ..translate(&as_tcp, container, started)?
    })
}

fn translate(probe: &Probe, container: &Container, started: Option<Timestamp>) -> Option<PodProbe> {
    if probe.success_threshold.unwrap_or(1) > 1 {
        return None;
    }
    let not_before = match probe.initial_delay_seconds.unwrap_or(0) {
        0 => None,
        // The start is reported in whole seconds, rounded down.
        delay => Some(Time(
            Timestamp::from_second(started?.as_second() + i64::from(delay) + 1).ok()?,
        )),
    };
    let on_port = |protocol, port: &IntOrString| {
        Some(PodProbe {
            protocol,
            port: container_port(container, port)?,
            path: String::new(),
            headers: Vec::new(),
            timeout_seconds: probe.timeout_seconds.unwrap_or(1).max(1),
            not_before,
        })
    };

    let targets_pod = |host: &Option<String>| host.as_deref().is_none_or(str::is_empty);
    let translated = match (&probe.http_get, &probe.tcp_socket, &probe.grpc) {
        (Some(http), ..) if targets_pod(&http.host) => {
            let protocol = if http.scheme.as_deref() == Some("HTTPS") {
                ProbeProtocol::Https
            } else {
                ProbeProtocol::Http
            };
            PodProbe {
                path: http.path.clone().unwrap_or_default(),
                headers: harmless_headers(http)?,
                ..on_port(protocol, &http.port)?
            }
        }
        (_, Some(tcp), _) if targets_pod(&tcp.host) => on_port(ProbeProtocol::Tcp, &tcp.port)?,
        (.., Some(grpc)) => PodProbe {
            path: grpc.service.clone().unwrap_or_default(),
            ..on_port(ProbeProtocol::Grpc, &IntOrString::Int(grpc.port))?
        },
        _ => return None,
    };
    fits_in_status(&translated).then_some(translated)
}

/// A probe's headers, unless one of them may be a credential.
fn harmless_headers(http: &HTTPGetAction) -> Option<Vec<String>> {
    let headers = http.http_headers.iter().flatten().map(|header| {
        let is_harmless = HARMLESS_HEADERS.contains(&header.name.to_lowercase().as_str());
        is_harmless.then(|| format!("{}: {}", header.name, header.value))
    });
    headers.collect()
}

fn fits_in_status(probe: &PodProbe) -> bool {
    let length = probe.path.len() + probe.headers.iter().map(String::len).sum::<usize>();
    let query = probe
        .path
        .split_once('?')
        .unwrap_or_default()
        .1
        .to_lowercase();
    length <= MAX_TEXT && !CREDENTIAL_WORDS.iter().any(|word| query.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::{Value, json};

    fn judge(spec: Value, running: &[&str]) -> Option<Vec<PodProbe>> {
        judge_with(None, spec, running)
    }

    fn judge_with(
        probe: Option<WakeProbe>,
        spec: Value,
        running: &[&str],
    ) -> Option<Vec<PodProbe>> {
        let settings = EarlyRelease {
            probe,
            service_port: Some(7000),
        };
        let state = json!({"running": {"startedAt": "2026-01-01T00:00:00Z"}});
        let statuses: Vec<_> = running
            .iter()
            .map(|name| json!({"name": name, "state": state}))
            .collect();
        let pod = json!({"metadata": {"uid": "u"}, "spec": spec, "status": {"containerStatuses": statuses}});
        starting_pod(&serde_json::from_value(pod).unwrap(), settings).map(|pod| pod.probes)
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
    fn wake_probe_replaces_the_exec_probes_of_the_server_and_of_no_other_container() {
        let exec = json!({"exec": {"command": ["ping"]}, "initialDelaySeconds": 5});
        let ports = json!([{"containerPort": 9187}, {"containerPort": 5432}]);
        let server =
            json!({"name": "a", "ports": ports, "readinessProbe": exec, "startupProbe": exec});
        let judged = |probe, containers: Value| {
            let probes = judge_with(Some(probe), json!({"containers": containers}), &["a", "b"])?;
            let summary =
                |probe: &PodProbe| (probe.protocol, probe.port, probe.not_before.is_some());
            Some(probes.iter().map(summary).collect::<Vec<_>>())
        };
        let bare = json!({"name": "b", "readinessProbe": exec});
        assert_eq!(
            judged(WakeProbe::Postgres, json!([server])).unwrap(),
            [(ProbeProtocol::Postgres, 5432, false)]
        );
        assert_eq!(
            judged(WakeProbe::Redis, json!([bare])).unwrap(),
            [(ProbeProtocol::Redis, 7000, false)]
        );
        assert_eq!(
            judged(WakeProbe::Tcp, json!([bare])).unwrap(),
            [(ProbeProtocol::Tcp, 7000, true)]
        );
        assert_eq!(judged(WakeProbe::Postgres, json!([bare, server])), None);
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
