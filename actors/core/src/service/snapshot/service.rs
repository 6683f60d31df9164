//! A managed Service, and the objects that stand beside it.

use super::endpoint::{Endpoint, Family};

/// One of a workload's Services.
#[derive(Clone, Debug, Default)]
pub struct Service<'a> {
    /// The Service's name.
    pub name: &'a str,
    /// We have made it, for a headless Service.
    pub is_stand_in: bool,
    /// We made it for a headless Service or a pod that no longer needs it. Its spec has no ports.
    pub is_surplus_stand_in: bool,
    /// The Service's spec, if it exists.
    pub spec: Option<ServiceSpec<'a>>,
    /// The resolver ports that the registry has granted to its ports.
    pub grants: Vec<PortGrant<'a>>,
    /// Whether the stored status lists those grants. That is where the resolvers learn of them.
    pub grants_recorded: bool,
    /// Why some port has no grant.
    pub port_shortage: Option<&'a str>,
    /// The EndpointSlices that Elasti has added to it.
    pub slices: Vec<Slice<'a>>,
    /// Whether it still has the EndpointSlice that KubeElasti added.
    pub has_kubeelasti_slice: bool,
    /// The Service's private twin.
    pub private: PrivateService,
}

/// What matters of a Service's spec.
#[derive(Clone, Debug, Default)]
pub struct ServiceSpec<'a> {
    /// Why its workload must not be put to sleep.
    pub unsupported: Option<Unsupported<'a>>,
    /// The Service's TCP ports, without those that `wake.ignore.ports` names.
    pub ports: Vec<ServicePort<'a>>,
    /// The families in which it has a cluster IP.
    pub families: Vec<Family>,
    /// Present if its internal or external traffic policy is `Local`.
    pub local_policy: Option<LocalPolicy<'a>>,
}

/// Under a `Local` traffic policy, a node sends callers only to its own endpoints, and drops them if
/// it has none.
#[derive(Clone, Debug, Default)]
pub struct LocalPolicy<'a> {
    /// The nodes that have a ready pod of the Service.
    pub pod_nodes: Vec<&'a str>,
    /// A load balancer asks each node whether it has a ready endpoint.
    pub is_health_checked: bool,
}

/// What is wrong with a Service whose traffic cannot all be intercepted.
#[derive(Clone, Copy, Debug)]
pub struct Unsupported<'a> {
    /// The cause, and the fix.
    pub why: &'a str,
    /// The Service's TCP callers can still be held until a pod is up.
    pub can_hold: bool,
}

/// A TCP port of a Service.
#[derive(Clone, Copy, Debug)]
pub struct ServicePort<'a> {
    /// The port's name, which is empty only for a Service's sole port.
    pub name: &'a str,
    /// The port's `appProtocol`.
    pub app_protocol: Option<&'a str>,
}

/// A Service port, and the resolver port that stands in for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PortGrant<'a> {
    /// The name of the Service port.
    pub name: &'a str,
    /// The port on which every resolver listens for it.
    pub resolver_port: u16,
}

/// An EndpointSlice that has Elasti's `managed-by` label.
#[derive(Clone, Debug)]
pub struct Slice<'a> {
    /// The slice's name.
    pub name: &'a str,
    /// The family that its name says it is for, if the name is one that we would give. Release
    /// 0.2.0 gave other names, to a slice for each port.
    pub family: Option<Family>,
    /// The slice's reference to an ElastiService.
    pub owner: SliceOwner,
    /// Whether the Service owns it too, and it has all of our labels.
    pub has_current_metadata: bool,
    /// The slice's ports.
    pub ports: Vec<PortGrant<'a>>,
    /// The slice's endpoints.
    pub endpoints: Vec<Endpoint<'a>>,
}

/// The ElastiService that a slice's owner reference names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SliceOwner {
    /// The one that the snapshot is of.
    This,
    /// Another, which may no longer exist.
    Another,
    /// The reference has been removed.
    Nobody,
}

/// The state of a Service's private twin.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum PrivateService {
    /// This ElastiService owns none.
    #[default]
    Absent,
    /// The twin's ports or selector differ from the public Service's.
    Outdated,
    /// The twin matches the public Service.
    Current,
}

impl Service<'_> {
    /// Whether it exists, and its traffic can be sent to the resolvers.
    pub(crate) fn is_usable(&self) -> bool {
        self.spec
            .as_ref()
            .is_some_and(|spec| spec.unsupported.is_none())
    }

    /// Whether it exists, and the resolvers can hold its TCP callers during a wake.
    pub(crate) fn can_hold(&self) -> bool {
        let spec = self.spec.as_ref();
        spec.is_some_and(|spec| spec.unsupported.is_none_or(|problem| problem.can_hold))
    }
}
