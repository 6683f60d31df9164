//! Services.

use super::label;
use crate::{
    feed::Item,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, whole},
};
use elasti_core::interception::Routing;
use elasti_crds::names::{NO_BACKUP_LABEL, ROLLOUT_REVISION_LABEL};
use k8s_openapi::{api::core::v1, apimachinery::pkg::util::intstr::IntOrString};
use kube::{ResourceExt, core::ApiResource};
use std::net::IpAddr;

/// A Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// The Service's UID.
    pub uid: Box<str>,
    /// The Service's `resourceVersion`.
    pub version: u64,
    /// The Service's TCP ports.
    pub ports: Box<[ServicePort]>,
    /// The Service's cluster IPs, one for each of its families.
    pub addresses: Box<[IpAddr]>,
    /// The labels that it selects, as names and values.
    pub selector: Box<[(Box<str>, Box<str>)]>,
    /// What decides whether its callers can be intercepted.
    pub routing: Routing,
    /// Whether it has a `healthCheckNodePort`, for a load balancer to find those nodes by.
    pub is_health_checked: bool,

    /// Present if it has no cluster IP. Its callers can then be held only by way of a stand-in.
    pub headless: Option<Headless>,
    /// Whether its `sessionAffinity` is ClientIP.
    pub has_client_affinity: bool,
    /// Whether its type is ClusterIP.
    pub is_cluster_ip: bool,
    /// Whether it has the label that keeps it out of backups.
    pub is_kept_from_backups: bool,
    /// Whether it is a private Service or a stand-in. One from a backup has no owner.
    pub is_ours: bool,
    /// The UID of the ElastiService that owns it. Only a private Service or a stand-in has one.
    pub owner_uid: Option<Box<str>>,
    /// The UID of the ElastiService that has made it from a template.
    pub template_of: Option<Box<str>>,
    /// The hash of its selector's first term.
    first_term: Option<u64>,
}

/// What matters only of a headless Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Headless {
    /// The Service's `ipFamilies`, each `IPv4` or `IPv6`.
    pub families: Vec<String>,
}

/// A TCP port of a Service.
#[derive(Clone, Debug, PartialEq)]
pub struct ServicePort {
    /// The port's name, which is empty only for a Service's sole port.
    pub name: Box<str>,
    /// The port's number.
    pub port: u16,
    /// The port's `appProtocol`.
    pub app_protocol: Option<Box<str>>,
    /// The port's `targetPort`.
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
        let is_ours = owner_uid.is_some()
            || (is_kept_from_backups && object.name_any().starts_with("elasti-"));
        let spec = object.spec.unwrap_or_default();
        let routing = Routing {
            is_oversized: object.oversized.iter().any(|field| field.name == "spec"),
            ..routing_of(&spec)
        };
        let headless = routing.is_headless.then(|| Headless {
            families: spec.ip_families.clone().unwrap_or(vec!["IPv4".into()]),
        });
        let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
        let first_term = spec.selector.iter().flatten().next();
        let first_term = first_term.map(|(name, value)| label::hash(namespace, name, value));
        let addresses = spec.cluster_ips.iter().flatten();
        let selector = spec.selector.into_iter().flatten();
        Self {
            version: resource_version(&object.metadata),
            uid: object.metadata.uid.unwrap_or_default().into(),
            routing,
            is_health_checked: spec.health_check_node_port.is_some(),
            headless,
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
            is_cluster_ip: spec.type_.is_none_or(|type_| type_ == "ClusterIP"),
            is_ours,
            is_kept_from_backups,
            owner_uid,
            template_of,
        }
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

    /// The Service's selector, as a `labelSelector` query takes it.
    pub fn label_selector(&self) -> String {
        let terms = self
            .selector
            .iter()
            .map(|(name, value)| format!("{name}={value}"));
        terms.collect::<Vec<_>>().join(",")
    }
}

impl ServicePort {
    /// The port's `targetPort`, or the default for that.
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

fn is_tcp(port: &v1::ServicePort) -> bool {
    port.protocol
        .as_deref()
        .is_none_or(|protocol| protocol == "TCP")
}

/// Reads what decides whether a Service's callers can be intercepted.
pub fn routing_of(spec: &v1::ServiceSpec) -> Routing {
    let ports = spec.ports.as_deref().unwrap_or_default();
    let policies = [&spec.internal_traffic_policy, &spec.external_traffic_policy];
    Routing {
        is_oversized: false,
        is_external_name: spec.type_.as_deref() == Some("ExternalName"),
        is_headless: spec.cluster_ip.as_deref() == Some("None"),
        has_selector: spec
            .selector
            .as_ref()
            .is_some_and(|terms| !terms.is_empty()),
        publishes_unready: spec.publish_not_ready_addresses == Some(true),
        asks_for_local_endpoints: policies
            .iter()
            .any(|policy| policy.as_deref() == Some("Local")),
        port_count: ports.len(),
        has_non_tcp_port: !ports.iter().all(is_tcp),
    }
}
