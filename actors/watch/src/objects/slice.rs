//! EndpointSlices, grouped by Service.

use super::service::Service;
use crate::{
    feed::Item,
    key::Key,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, fields, whole},
};
use elasti_crds::names;
use k8s_openapi::api::discovery::v1;
use kube::{ResourceExt, core::ApiResource};
use std::net::IpAddr;

/// An EndpointSlice.
#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    /// The slice's name.
    pub name: Box<str>,
    /// The slice's `resourceVersion`.
    pub version: u64,
    /// Who writes it.
    pub author: SliceAuthor,
    /// The slice's TCP ports.
    pub ports: Box<[SlicePort]>,
    /// The slice's endpoints.
    pub endpoints: Box<[Endpoint]>,
    service: Key,
}

/// Who writes a slice, by its `managed-by` label. Anyone else's slices are not kept.
#[derive(Clone, Debug, PartialEq)]
pub enum SliceAuthor {
    /// Kubernetes' own controller. These slices list the Service's pods.
    Kubernetes,
    /// Elasti. These list the resolvers.
    Elasti {
        /// The UID of the ElastiService that owns the slice.
        owner_uid: Option<Box<str>>,
        /// The UID of the Service that owns it too.
        service_uid: Option<Box<str>>,
        /// What its label says of where we wrote it.
        origin: Origin,
    },
    /// KubeElasti, before Elasti replaced it.
    KubeElasti,
}

/// The namespace that one of our slices was written for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Origin {
    /// The one that it is in.
    Here,
    /// Another.
    Elsewhere,
    /// The slice has no such label, as those that 0.3.0 and 0.2.0 wrote have not.
    Unlabelled,
}

/// A TCP port of a slice.
#[derive(Clone, Debug, PartialEq)]
pub struct SlicePort {
    /// The name of the Service port that it serves.
    pub name: Box<str>,
    /// The port on the endpoints.
    pub port: u16,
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
    /// The endpoint's `hostname`, by which DNS knows it within a headless Service.
    pub hostname: Option<Box<str>>,
    /// The endpoint's pod.
    pub pod: Option<PodRef>,
    /// The endpoint's node.
    pub node: Option<Box<str>>,
}

/// A reference to a pod.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PodRef {
    /// The pod's name.
    pub name: Box<str>,
    /// The pod's UID.
    pub uid: Box<str>,
}

impl Item for Slice {
    fn group(&self) -> Option<&Key> {
        Some(&self.service)
    }

    fn bytes(&self) -> usize {
        let endpoint = |endpoint: &Endpoint| {
            let pod = endpoint
                .pod
                .as_ref()
                .map_or(0, |pod| pod.name.len() + pod.uid.len());
            let texts = endpoint.node.iter().chain(&endpoint.hostname);
            size_of::<Endpoint>() + 48 + pod + texts.map(|text| text.len()).sum::<usize>()
        };
        let owner = match &self.author {
            SliceAuthor::Elasti {
                owner_uid,
                service_uid,
                ..
            } => owner_uid
                .iter()
                .chain(service_uid)
                .map(|uid| uid.len())
                .sum(),
            _ => 0,
        };
        size_of::<Self>()
            + 2 * self.name.len()
            + owner
            + 96 * self.ports.len()
            + self.endpoints.iter().map(endpoint).sum::<usize>()
    }
}

impl Slice {
    /// The fields that are kept. The limits fit the most endpoints that a slice may have.
    pub const SHAPE: &[Field] = &[
        METADATA,
        fields("ports", &[whole("name"), whole("port"), whole("protocol")]).at_most(128, 4096),
        fields(
            "endpoints",
            &[
                whole("addresses"),
                whole("conditions"),
                whole("hostname"),
                whole("nodeName"),
                fields("targetRef", &[whole("name"), whole("uid")]),
            ],
        )
        .at_most(1100, 17_408),
    ];

    /// Where the API server has the kind.
    pub fn resource() -> ApiResource {
        ApiResource::erase::<v1::EndpointSlice>(&())
    }

    /// Reduces an object that the API server has returned, unless it is of no interest.
    pub fn reduce(slice: PartialObject) -> Option<Self> {
        let name = slice.name_any();
        let service = slice.labels().get(names::SERVICE_LABEL)?;
        let author = match slice
            .labels()
            .get(names::MANAGED_BY_LABEL)
            .map(String::as_str)
        {
            Some("endpointslice-controller.k8s.io") => SliceAuthor::Kubernetes,
            Some(names::MANAGED_BY) => SliceAuthor::Elasti {
                owner_uid: slice.owner_uid(),
                service_uid: slice.uid_of_owner("Service"),
                origin: match slice.labels().get(names::NAMESPACE_LABEL) {
                    None => Origin::Unlabelled,
                    label if label == slice.metadata.namespace.as_ref() => Origin::Here,
                    Some(_) => Origin::Elsewhere,
                },
            },
            None if names::is_kubeelasti_slice(&name, service) => SliceAuthor::KubeElasti,
            _ => return None,
        };
        Some(Self {
            name: name.into(),
            version: resource_version(&slice.metadata),
            author,
            service: Key::new(&slice.namespace()?, service),
            ports: slice
                .ports
                .into_iter()
                .flatten()
                .filter_map(SlicePort::reduce)
                .collect(),
            endpoints: slice
                .endpoints
                .into_iter()
                .flatten()
                .filter_map(Endpoint::reduce)
                .collect(),
        })
    }

    /// The same slice with another `resourceVersion`.
    pub fn at_version(self, version: u64) -> Self {
        Self { version, ..self }
    }

    /// The Service that it is for.
    pub fn service(&self) -> &Key {
        &self.service
    }

    /// Whether it looks like one of ours, but was written for another Service, as one from a backup
    /// is. Its callers would reach that Service's pods. `exists` tells whether an ElastiService of
    /// its namespace has a UID.
    pub fn is_copy(&self, service: Option<&Service>, exists: impl FnOnce(&str) -> bool) -> bool {
        let SliceAuthor::Elasti {
            owner_uid,
            service_uid,
            origin,
        } = &self.author
        else {
            return false;
        };
        let is_of_service =
            service.is_some_and(|service| service_uid.as_ref() == Some(&service.uid));
        *origin == Origin::Elsewhere || !(is_of_service || owner_uid.as_deref().is_some_and(exists))
    }

    /// Whether it lists the Service's own pods.
    pub fn lists_pods(&self) -> bool {
        self.author == SliceAuthor::Kubernetes
    }

    /// The port on its endpoints that serves a port of the Service.
    pub fn port(&self, service_port: &str) -> Option<u16> {
        let port = self.ports.iter().find(|port| *port.name == *service_port)?;
        Some(port.port)
    }
}

impl SlicePort {
    fn reduce(port: v1::EndpointPort) -> Option<Self> {
        if port.protocol.is_some_and(|protocol| protocol != "TCP") {
            return None;
        }
        Some(Self {
            name: port.name.unwrap_or_default().into(),
            port: port.port?.try_into().ok()?,
        })
    }
}

impl Endpoint {
    fn reduce(endpoint: v1::Endpoint) -> Option<Self> {
        let conditions = endpoint.conditions.unwrap_or_default();
        let terminating = conditions.terminating.unwrap_or(false);
        // The API server puts no limit on the texts in a reference.
        let short = |text: Option<String>| text.filter(|text| text.len() <= 253).map(Into::into);
        let pod = endpoint.target_ref.and_then(|pod| {
            Some(PodRef {
                name: short(pod.name)?,
                uid: short(pod.uid)?,
            })
        });
        Some(Self {
            address: endpoint.addresses.first()?.parse().ok()?,
            ready: conditions.ready.unwrap_or(true)
                && conditions.serving.unwrap_or(true)
                && !terminating,
            terminating,
            hostname: endpoint.hostname.map(Into::into),
            pod,
            node: endpoint.node_name.map(Into::into),
        })
    }
}
