//! EndpointSlices, grouped by Service.

use super::{Feed, Item, Key, Lean, Scope, follow, owner, version};
use elasti_crds::names;
use k8s_openapi::api::discovery::v1::{self, EndpointSlice};
use kube::{ResourceExt, core::ApiResource};
use serde::de::IgnoredAny;
use std::{net::IpAddr, rc::Rc};

/// An EndpointSlice.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// Who writes it.
    pub owner: Owner,
    /// Its TCP ports, by the name of the Service port.
    pub ports: Box<[(Box<str>, u16)]>,
    /// Its endpoints.
    pub endpoints: Box<[Endpoint]>,
    pub(crate) name: Box<str>,
    pub(crate) service: Key,
    pub(crate) version: u64,
}

/// Who writes a slice. Those of anyone else are ignored.
#[derive(Clone, Debug, PartialEq)]
pub enum Owner {
    /// Kubernetes' own controller.
    Kubernetes,
    /// We do, for the ElastiService with this UID.
    Elasti(Box<str>),
    /// KubeElasti did.
    KubeElasti,
}

/// One address in a slice.
#[derive(Clone, Debug, PartialEq)]
pub struct Endpoint {
    /// The address.
    pub address: IpAddr,
    /// Whether it is serving and not terminating.
    pub ready: bool,
    /// Whether its pod is being deleted.
    pub terminating: bool,
    /// Its pod.
    pub pod: Option<Pod>,
    pub(crate) node: Option<Box<str>>,
}

/// A reference to a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pod {
    pub(crate) name: Box<str>,
    /// Its UID.
    pub uid: Box<str>,
}

impl Item for Slice {
    fn group(&self) -> Option<&Key> {
        Some(&self.service)
    }
}

impl Slice {
    pub(crate) fn resource() -> ApiResource {
        ApiResource::erase::<EndpointSlice>(&())
    }

    pub(crate) fn reduce(slice: Lean<IgnoredAny, IgnoredAny>) -> Option<Self> {
        let (name, service) = (slice.name_any(), slice.labels().get(names::SERVICE_LABEL)?);
        let owner = match (
            slice
                .labels()
                .get(names::MANAGED_BY_LABEL)
                .map(String::as_str),
            owner(&slice.metadata),
        ) {
            (Some("endpointslice-controller.k8s.io"), _) => Owner::Kubernetes,
            (Some(names::MANAGED_BY), uid) => Owner::Elasti(uid.unwrap_or_default()),
            (None, _) if names::is_kubeelasti_slice(&name, service) => Owner::KubeElasti,
            _ => return None,
        };
        let port = |port: v1::EndpointPort| {
            let number = port
                .port?
                .try_into()
                .ok()
                .filter(|_| port.protocol.is_none_or(|it| it == "TCP"))?;
            Some((port.name.unwrap_or_default().into(), number))
        };
        Some(Self {
            owner,
            name: name.into(),
            service: Key::new(&slice.namespace()?, service),
            version: version(&slice.metadata),
            ports: slice.ports.into_iter().flatten().filter_map(port).collect(),
            endpoints: slice
                .endpoints
                .into_iter()
                .flatten()
                .filter_map(Endpoint::reduce)
                .collect(),
        })
    }
}

impl Endpoint {
    fn reduce(endpoint: v1::Endpoint) -> Option<Self> {
        let conditions = endpoint.conditions.unwrap_or_default();
        let terminating = conditions.terminating.unwrap_or(false);
        Some(Self {
            address: endpoint.addresses.first()?.parse().ok()?,
            ready: conditions.ready.unwrap_or(true)
                && conditions.serving.unwrap_or(true)
                && !terminating,
            terminating,
            pod: endpoint.target_ref.and_then(|pod| {
                Some(Pod {
                    name: pod.name?.into(),
                    uid: pod.uid?.into(),
                })
            }),
            node: endpoint.node_name.map(Into::into),
        })
    }
}

/// Starts watching EndpointSlices. They are known by the key of their Service.
pub fn slices(scope: &Scope) -> Rc<Feed<Slice>> {
    let feed = Feed::new(&scope.namespaces);
    tokio::task::spawn_local(follow(
        scope.client.clone(),
        Slice::resource(),
        feed.clone(),
        Slice::reduce,
    ));
    feed
}
