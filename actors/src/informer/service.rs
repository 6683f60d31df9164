//! Services.

use super::{Feed, Item, Lean, Scope, follow, owner, version};
use k8s_openapi::{api::core::v1, apimachinery::pkg::util::intstr::IntOrString};
use kube::core::ApiResource;
use serde::de::IgnoredAny;
use std::{net::IpAddr, rc::Rc};

/// Bounds the resolver ports and slices that one Service can take.
const MAX_PORTS: usize = 100;

/// A Service.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    /// Its TCP ports.
    pub ports: Box<[ServicePort]>,
    /// Its cluster addresses, one for each of its families.
    pub addresses: Box<[IpAddr]>,
    pub(crate) selector: Box<[(Box<str>, Box<str>)]>,
    /// Why its traffic cannot be intercepted, and the fix.
    pub(crate) unsupported: Option<&'static str>,
    pub(crate) cluster_ip_only: bool,
    pub(crate) owner: Option<Box<str>>,
    pub(crate) version: u64,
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
    pub(crate) target: Option<IntOrString>,
}

impl Item for Service {}

impl Service {
    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<v1::Service>(&())
    }

    /// Its selector, as a query takes it.
    pub(crate) fn label_selector(&self) -> String {
        self.selector
            .iter()
            .map(|(key, value)| format!("{key}={value}"))
            .collect::<Vec<_>>()
            .join(",")
    }

    pub(crate) fn reduce(object: Lean<v1::ServiceSpec, IgnoredAny>) -> Self {
        let spec = object.spec.unwrap_or_default();
        let port = |port: v1::ServicePort| {
            Some(ServicePort {
                port: port.port.try_into().ok().filter(|_| is_tcp(&port))?,
                name: port.name.unwrap_or_default().into(),
                app_protocol: port.app_protocol.map(Into::into),
                target: port.target_port,
            })
        };
        Self {
            unsupported: unsupported(&spec),
            cluster_ip_only: spec
                .type_
                .as_deref()
                .is_none_or(|type_| type_ == "ClusterIP"),
            owner: owner(&object.metadata),
            version: version(&object.metadata),
            addresses: spec
                .cluster_ips
                .iter()
                .flatten()
                .filter_map(|address| address.parse().ok())
                .collect(),
            selector: spec
                .selector
                .into_iter()
                .flatten()
                .map(|(key, value)| (key.into(), value.into()))
                .collect(),
            ports: spec.ports.into_iter().flatten().filter_map(port).collect(),
        }
    }
}

fn is_tcp(port: &v1::ServicePort) -> bool {
    port.protocol
        .as_deref()
        .is_none_or(|protocol| protocol == "TCP")
}

/// Why a Service's traffic cannot be intercepted, and the fix.
pub fn unsupported(spec: &v1::ServiceSpec) -> Option<&'static str> {
    let local = |policy: &Option<String>| policy.as_deref() == Some("Local");
    let ports = spec.ports.as_deref().unwrap_or_default();
    if spec.type_.as_deref() == Some("ExternalName") {
        Some(
            "it is an ExternalName Service, which has no endpoints; name the Service that selects the pods",
        )
    } else if spec.cluster_ip.as_deref() == Some("None") {
        Some("it is headless, so callers dial pods directly; name a Service that has a cluster IP")
    } else if spec
        .selector
        .as_ref()
        .is_none_or(|selector| selector.is_empty())
    {
        Some("it has no selector, so its endpoints are someone else's; give it one")
    } else if spec.publish_not_ready_addresses == Some(true) {
        Some("publishNotReadyAddresses sends callers to pods that are still starting; remove it")
    } else if local(&spec.internal_traffic_policy) || local(&spec.external_traffic_policy) {
        Some(
            "a Local traffic policy drops connections on nodes that have no resolver; set it to Cluster",
        )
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

/// Starts watching Services.
pub fn services(scope: &Scope) -> Rc<Feed<Service>> {
    let feed = Feed::new(&scope.namespaces);
    tokio::task::spawn_local(follow(
        scope.client.clone(),
        Service::resource(),
        feed.clone(),
        |object| Some(Service::reduce(object)),
    ));
    feed
}
