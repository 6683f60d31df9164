//! The pods of one node, as its agent needs them.

use super::{label, pod_template::quantity};
use crate::{
    feed::Item,
    partial::{ALL_LABELS, PartialObject},
    read::{Field, fields, whole},
};
use elasti_core::connections::{NamedPort, PodProfile, Probe};
use k8s_openapi::{
    api::core::v1::{Container, Pod, PodSpec, PodStatus},
    apimachinery::pkg::util::intstr::IntOrString,
};
use kube::{ResourceExt, core::ApiResource};
use std::time::Duration;

const MAX_NAMED_PORTS: usize = 100;
const DEFAULT_PROBE_SECONDS: i32 = 10;

/// A pod that has an address, and has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePod {
    /// The pod's UID.
    pub uid: Box<str>,
    /// What it takes to read its counters.
    pub profile: PodProfile,
    /// Whether all its containers are ready.
    pub is_ready: bool,
    /// Whether it uses the node's network.
    pub host_network: bool,
    /// The ports that its containers name.
    pub named_ports: Box<[NamedPort]>,
    /// The hashes of its labels.
    pub label_hashes: Box<[u64]>,
}

impl Item for NodePod {
    fn bytes(&self) -> usize {
        size_of::<Self>()
            + 128
            + 24 * self.profile.probes.len()
            + 64 * self.named_ports.len()
            + 8 * self.label_hashes.len()
    }
}

impl NodePod {
    const PROBE: &[Field] = &[
        whole("periodSeconds"),
        fields("exec", &[]),
        fields("httpGet", &[whole("port")]),
        fields("tcpSocket", &[whole("port")]),
        fields("grpc", &[whole("port")]),
    ];
    const CONTAINER: &[Field] = &[
        whole("name"),
        whole("ports"),
        whole("restartPolicy"),
        fields("resources", &[whole("limits")]),
        fields("readinessProbe", Self::PROBE),
        fields("livenessProbe", Self::PROBE),
    ];
    pub(crate) const SHAPE: &[Field] = &[
        fields(
            "metadata",
            &[
                whole("name"),
                whole("namespace"),
                whole("uid"),
                whole("resourceVersion"),
                ALL_LABELS,
            ],
        ),
        fields(
            "spec",
            &[
                whole("hostNetwork"),
                fields("containers", Self::CONTAINER),
                fields("initContainers", Self::CONTAINER),
            ],
        )
        .at_most(48, 2048),
        fields(
            "status",
            &[
                whole("phase"),
                whole("podIPs"),
                fields("conditions", &[whole("type"), whole("status")]),
            ],
        )
        .at_most(16, 512),
    ];

    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<Pod>(&())
    }

    pub(crate) fn reduce(pod: PartialObject<PodSpec, PodStatus>) -> Option<Self> {
        let (namespace, status) = (pod.namespace()?, pod.status.as_ref()?);
        if let Some("Succeeded" | "Failed") = status.phase.as_deref() {
            return None;
        }
        let addresses = status.pod_ips.as_ref()?.iter();
        let labels = pod.labels().iter();

        let spec = pod.spec.as_ref();
        let containers = spec.iter().flat_map(|spec| {
            let sidecars = spec
                .init_containers
                .iter()
                .flatten()
                .filter(|container| container.restart_policy.is_some());
            spec.containers.iter().chain(sidecars)
        });
        let containers: Vec<_> = containers.collect();
        let mut conditions = status.conditions.iter().flatten();

        Some(Self {
            uid: pod.uid()?.into(),
            profile: PodProfile {
                addresses: addresses
                    .filter_map(|address| address.ip.parse().ok())
                    .collect(),
                ..profile(&containers)
            },
            is_ready: conditions.any(|condition| {
                condition.type_ == "ContainersReady" && condition.status == "True"
            }),
            host_network: spec.is_some_and(|spec| spec.host_network == Some(true)),
            named_ports: spec.map(named_ports).unwrap_or_default().into(),
            label_hashes: labels
                .map(|(name, value)| label::hash(&namespace, name, value))
                .collect(),
        })
    }
}

/// The ports that a pod's containers give names to.
pub fn named_ports(spec: &PodSpec) -> Vec<NamedPort> {
    let containers = spec
        .containers
        .iter()
        .chain(spec.init_containers.iter().flatten());
    let ports = containers.flat_map(|container| container.ports.iter().flatten());
    let named = ports.filter_map(|port| {
        Some(NamedPort {
            name: port.name.as_deref()?.into(),
            port: port.container_port.try_into().ok()?,
        })
    });
    named.take(MAX_NAMED_PORTS).collect()
}

/// The number of a port that a container gives by name or by number.
pub fn container_port(container: &Container, reference: &IntOrString) -> Option<u16> {
    let number = match reference {
        IntOrString::Int(number) => *number,
        IntOrString::String(name) => {
            let mut ports = container.ports.iter().flatten();
            ports
                .find(|port| port.name.as_ref() == Some(name))?
                .container_port
        }
    };
    number.try_into().ok()
}

/// All but the addresses.
fn profile(containers: &[&Container]) -> PodProfile {
    let mut profile = PodProfile {
        calls_itself: containers.len() > 1,
        ..PodProfile::default()
    };
    for container in containers {
        for probe in container
            .readiness_probe
            .iter()
            .chain(&container.liveness_probe)
        {
            profile.calls_itself |= probe.exec.is_some();
            let reference = (probe.http_get.as_ref().map(|get| get.port.clone()))
                .or(probe.tcp_socket.as_ref().map(|socket| socket.port.clone()))
                .or(probe.grpc.as_ref().map(|grpc| IntOrString::Int(grpc.port)));
            let seconds = probe.period_seconds.unwrap_or(DEFAULT_PROBE_SECONDS);
            let period = Duration::from_secs(seconds.unsigned_abs().into());
            let port = reference.and_then(|reference| container_port(container, &reference));
            profile
                .probes
                .extend(port.map(|port| Probe { port, period }));
        }
    }

    let limit = |container: &&Container| {
        let cores = container.resources.as_ref()?.limits.as_ref()?.get("cpu")?;
        Some((1000.0 * quantity(&cores.0.as_str().into())?) as u32)
    };
    let limits: Option<Vec<_>> = containers.iter().map(limit).collect();
    profile.cpu_limit = limits.and_then(|limits| limits.into_iter().max());
    profile
}
