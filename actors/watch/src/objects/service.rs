//! Services.

use super::label;
use crate::{
    feed::Item,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, whole},
};
use elasti_crds::{
    names::{NO_BACKUP_LABEL, ROLLOUT_REVISION_LABEL},
    protocol::is_metrics_port,
};
use k8s_openapi::{api::core::v1, apimachinery::pkg::util::intstr::IntOrString};
use kube::{ResourceExt, core::ApiResource};
use std::net::IpAddr;

/// Bounds the resolver ports and slices that one Service can take.
const MAX_PORTS: usize = 100;

/// A Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// Its UID.
    pub uid: Box<str>,
    /// Its `resourceVersion`.
    pub version: u64,
    /// Its TCP ports.
    pub ports: Box<[ServicePort]>,
    /// Its cluster IPs, one for each of its families.
    pub addresses: Box<[IpAddr]>,
    /// The labels that it selects, as names and values.
    pub selector: Box<[(Box<str>, Box<str>)]>,
    /// Why its traffic cannot be intercepted wherever the resolvers run, and the fix.
    unsupported: Option<&'static str>,
    /// Whether a node sends its callers only to that node's own endpoints.
    pub has_local_policy: bool,
    /// Whether it has a `healthCheckNodePort`, for a load balancer to find those nodes by.
    pub is_health_checked: bool,
    /// Whether its TCP callers can be held until a pod is up, even if it is unsupported.
    pub can_hold: bool,
    /// Present if it has no cluster IP. Its callers can then be held only by way of a stand-in.
    pub headless: Option<Box<Headless>>,
    /// Whether its `sessionAffinity` is ClientIP.
    pub has_client_affinity: bool,
    /// Whether its type is ClusterIP.
    pub is_cluster_ip: bool,
    /// Whether it has the label that keeps it out of backups.
    pub is_kept_from_backups: bool,
    /// The UID of the ElastiService that owns it. Only a private Service or a stand-in has one.
    pub owner_uid: Option<Box<str>>,
    /// The UID of the ElastiService that has made it from a template.
    pub template_of: Option<Box<str>>,
    /// The hash of its selector's first term.
    first_term: Option<u64>,
}

/// Where the resolvers run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResolverPlacement {
    /// As a Deployment.
    SomeNodes,
    /// As a DaemonSet.
    EveryNode,
}

/// What matters only of a headless Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Headless {
    /// Its `ipFamilies`, each `IPv4` or `IPv6`.
    pub families: Vec<String>,
    /// Whether DNS lists its pods before they are ready.
    pub publishes_unready: bool,
}

/// A TCP port of a Service.
#[derive(Clone, Debug, PartialEq)]
pub struct ServicePort {
    /// Its name, which is empty only for a Service's sole port.
    pub name: Box<str>,
    /// Its number.
    pub port: u16,
    /// Its `appProtocol`.
    pub app_protocol: Option<Box<str>>,
    /// Its `targetPort`.
    pub target: Option<IntOrString>,
}

impl Item for Service {
    fn index_hash(&self) -> Option<u64> {
        self.first_term
    }

    fn bytes(&self) -> usize {
        let port = |port: &ServicePort| {
            160 + port.name.len() + port.app_protocol.as_deref().map_or(0, str::len)
        };
        let term = |(name, value): &(Box<str>, Box<str>)| 96 + name.len() + value.len();
        size_of::<Self>()
            + 64 // its place in the index
            + self.uid.len()
            + self.owner_uid.as_deref().map_or(0, str::len)
            + self.template_of.as_deref().map_or(0, str::len)
            + self.ports.iter().map(port).sum::<usize>()
            + self.selector.iter().map(term).sum::<usize>()
    }
}

impl Service {
    pub(crate) const SHAPE: &[Field] = &[METADATA, whole("spec").at_most(128, 4096)];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<v1::Service>(&())
    }

    pub(crate) fn reduce(object: PartialObject<v1::ServiceSpec>) -> Self {
        let (owner_uid, template_of) = (object.owner_uid(), object.template_of());
        let is_kept_from_backups = object.labels().contains_key(NO_BACKUP_LABEL);
        let spec = object.spec.unwrap_or_default();
        let unsupported = if object.oversized.iter().any(|field| field.name == "spec") {
            Some("its spec is over the limit of 128 KiB or 4096 fields and list items; split it")
        } else {
            why_unsupported(&spec)
        };
        let can_hold = why_never_holdable(&spec).is_none() && !is_headless(&spec);
        let headless = is_headless(&spec).then(|| Headless {
            families: spec.ip_families.clone().unwrap_or(vec!["IPv4".into()]),
            publishes_unready: spec.publish_not_ready_addresses == Some(true),
        });
        let has_local_policy = has_local_policy(&spec);
        let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
        let first_term = spec.selector.iter().flatten().next();
        let first_term = first_term.map(|(name, value)| label::hash(namespace, name, value));
        let addresses = spec.cluster_ips.iter().flatten();
        let selector = spec.selector.into_iter().flatten();
        Self {
            version: resource_version(&object.metadata),
            uid: object.metadata.uid.unwrap_or_default().into(),
            can_hold,
            has_local_policy,
            is_health_checked: spec.health_check_node_port.is_some(),
            headless: headless.map(Box::new),
            first_term,
            has_client_affinity: spec.session_affinity.as_deref() == Some("ClientIP"),
            ports: spec
                .ports
                .into_iter()
                .flatten()
                .filter_map(ServicePort::reduce)
                .collect(),
            addresses: addresses
                .filter_map(|address| address.parse().ok())
                .collect(),
            selector: selector
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            unsupported,
            is_cluster_ip: spec.type_.is_none_or(|type_| type_ == "ClusterIP"),
            is_kept_from_backups,
            owner_uid,
            template_of,
        }
    }

    /// Why its traffic cannot be intercepted, and the fix.
    pub fn why_unsupported(&self, resolvers: ResolverPlacement) -> Option<&'static str> {
        let misses_nodes = self.has_local_policy && resolvers == ResolverPlacement::SomeNodes;
        self.unsupported.or(misses_nodes.then_some(
            "a Local traffic policy drops connections on nodes that have no resolver; \
             set it to Cluster, or have the Helm value elastiResolver.daemonSet.enabled set",
        ))
    }

    /// The port that has this name.
    pub fn port(&self, name: &str) -> Option<&ServicePort> {
        self.ports.iter().find(|port| *port.name == *name)
    }

    /// The numbers of its ports, and of those that they lead to.
    pub fn port_numbers(&self) -> impl Iterator<Item = u16> {
        self.ports
            .iter()
            .flat_map(|port| [port.port, port.number_on_pod()])
    }

    /// Whether only scrapers call it, to judge by the names of its ports.
    pub fn is_for_metrics(&self) -> bool {
        !self.ports.is_empty() && self.ports.iter().all(|port| is_metrics_port(&port.name))
    }

    /// Whether its first address family is IPv6. A dual-stack pod surely listens on the first.
    pub fn prefers_ipv6(&self) -> Option<bool> {
        self.addresses.first().map(IpAddr::is_ipv6)
    }

    /// Whether it selects pods whose labels have these hashes, in `namespace`.
    pub fn selects(&self, namespace: &str, label_hashes: &[u64]) -> bool {
        let mut terms = self.selector.iter();
        terms.all(|(name, value)| label_hashes.contains(&label::hash(namespace, name, value)))
    }

    /// The hashes of its selector's terms, but for the one by which Argo Rollouts picks a revision.
    pub fn term_hashes(&self, namespace: &str) -> Vec<u64> {
        let terms = self.selector.iter();
        let terms = terms.filter(|(name, _)| **name != *ROLLOUT_REVISION_LABEL);
        terms
            .map(|(name, value)| label::hash(namespace, name, value))
            .collect()
    }

    /// Its selector, as a `labelSelector` query takes it.
    pub fn label_selector(&self) -> String {
        let terms = self
            .selector
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        terms.collect::<Vec<_>>().join(",")
    }
}

impl ServicePort {
    /// Its `targetPort`, or the default for that.
    pub fn target_port(&self) -> IntOrString {
        self.target
            .clone()
            .unwrap_or(IntOrString::Int(self.port.into()))
    }

    /// The number that the callers of a headless Service dial, since nothing translates it.
    pub fn number_on_pod(&self) -> u16 {
        match self.target {
            Some(IntOrString::Int(number)) => number.try_into().unwrap_or(self.port),
            _ => self.port,
        }
    }

    fn reduce(port: v1::ServicePort) -> Option<Self> {
        if !is_tcp(&port) {
            return None;
        }
        Some(Self {
            name: port.name.unwrap_or_default().into(),
            port: port.port.try_into().ok()?,
            app_protocol: port.app_protocol.map(Into::into),
            target: port.target_port,
        })
    }
}

fn is_headless(spec: &v1::ServiceSpec) -> bool {
    spec.cluster_ip.as_deref() == Some("None")
}

fn is_tcp(port: &v1::ServicePort) -> bool {
    port.protocol
        .as_deref()
        .is_none_or(|protocol| protocol == "TCP")
}

/// Whether either traffic policy is `Local`. No proxy is in a headless Service's path, to heed one.
pub fn has_local_policy(spec: &v1::ServiceSpec) -> bool {
    let policies = [&spec.internal_traffic_policy, &spec.external_traffic_policy];
    !is_headless(spec) && policies.iter().any(|own| own.as_deref() == Some("Local"))
}

/// Why a Service's traffic cannot be intercepted wherever the resolvers run, and the fix.
pub fn why_unsupported(spec: &v1::ServiceSpec) -> Option<&'static str> {
    why_never_holdable(spec).or_else(|| why_partly_holdable(spec))
}

/// Why a slice of ours would hold none of its callers, or never hand them to a pod.
fn why_never_holdable(spec: &v1::ServiceSpec) -> Option<&'static str> {
    if spec.type_.as_deref() == Some("ExternalName") {
        Some(
            "it is an ExternalName Service, which has no endpoints; name the Service that selects the pods",
        )
    } else if is_headless(spec) && spec.ports.as_ref().is_none_or(Vec::is_empty) {
        Some("it is headless and lists no ports; list those that its callers dial")
    } else if spec
        .selector
        .as_ref()
        .is_none_or(|selector| selector.is_empty())
    {
        Some("it has no selector, so its endpoints are someone else's; give it one")
    } else {
        None
    }
}

/// Why a sleep would lose some of its callers.
fn why_partly_holdable(spec: &v1::ServiceSpec) -> Option<&'static str> {
    let ports = spec.ports.as_deref().unwrap_or_default();
    if spec.publish_not_ready_addresses == Some(true) && !is_headless(spec) {
        Some("publishNotReadyAddresses sends callers to pods that are still starting; remove it")
    } else if !ports.iter().all(is_tcp) {
        Some(
            "it has a UDP or SCTP port, and only TCP can be held; move that port to another Service",
        )
    } else if ports.len() > MAX_PORTS {
        Some("it has more than 100 ports; split it")
    } else {
        None
    }
}
