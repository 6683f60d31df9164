//! The pods of one node, as its agent needs them.

use super::label;
use crate::{
    feed::Item,
    partial::{ALL_LABELS, PartialObject},
    read::{Field, fields, whole},
};
use elasti_core::connections::NamedPort;
use k8s_openapi::api::core::v1::{Pod, PodSpec, PodStatus};
use kube::{ResourceExt, core::ApiResource};
use std::net::IpAddr;

const MAX_NAMED_PORTS: usize = 100;

/// A pod that has an address, and has not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct NodePod {
    /// The pod's UID.
    pub uid: Box<str>,
    /// One for each of its families.
    pub addresses: Box<[IpAddr]>,
    /// Whether it uses the node's network.
    pub host_network: bool,
    /// The ports that its containers name.
    pub named_ports: Box<[NamedPort]>,
    /// The hashes of its labels.
    pub label_hashes: Box<[u64]>,
}

impl Item for NodePod {
    fn bytes(&self) -> usize {
        size_of::<Self>() + 128 + 64 * self.named_ports.len() + 8 * self.label_hashes.len()
    }
}

impl NodePod {
    const CONTAINER: &[Field] = &[whole("name"), whole("ports")];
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
        fields("status", &[whole("phase"), whole("podIPs")]).at_most(4, 32),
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
            let sidecars = spec.init_containers.iter().flatten();
            spec.containers.iter().chain(sidecars)
        });
        let ports = containers.flat_map(|container| container.ports.iter().flatten());
        let named_ports = ports.filter_map(|port| {
            Some(NamedPort {
                name: port.name.as_deref()?.into(),
                port: port.container_port.try_into().ok()?,
            })
        });
        Some(Self {
            uid: pod.uid()?.into(),
            addresses: addresses
                .filter_map(|address| address.ip.parse().ok())
                .collect(),
            host_network: spec.is_some_and(|spec| spec.host_network == Some(true)),
            named_ports: named_ports.take(MAX_NAMED_PORTS).collect(),
            label_hashes: labels
                .map(|(name, value)| label::hash(&namespace, name, value))
                .collect(),
        })
    }
}
