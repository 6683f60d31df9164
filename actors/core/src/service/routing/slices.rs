//! Which EndpointSlices should send a Service's traffic to the resolvers, and how ours differ.
//!
//! Whatever changes, the new is published before the old goes.

use crate::service::{
    custody::Duty,
    snapshot::{
        Endpoint, EndpointState, Family, Managed, PortGrant, Resolver, ResolverUsage, Service,
        ServicePort, ServiceSpec, Slice, SliceOwner, Snapshot,
    },
};

/// A slice that sends the ports of a Service, in one address family, to the resolvers.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedSlice<'a> {
    /// The Service. It owns the slice too, so that a foreground deletion of the ElastiService does
    /// not take the slice away from callers who are being held.
    pub service: &'a str,
    /// The family of its addresses.
    pub family: Family,
    /// Whether the ElastiService owns it. The garbage collector undoes that once it is deleted.
    pub owned_by_elasti_service: bool,
    /// The slice's ports.
    pub ports: Vec<WantedPort<'a>>,
    /// The resolvers.
    pub endpoints: Vec<Endpoint<'a>>,
}

/// One port of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WantedPort<'a> {
    /// The Service port, and the resolver port for it.
    pub grant: PortGrant<'a>,
    /// The Service port's `appProtocol`.
    pub app_protocol: Option<&'a str>,
}

/// One write to one of our slices.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SliceWrite<'a> {
    /// Create or replace it.
    Put(WantedSlice<'a>),
    /// Delete the slice that has this name.
    Delete(&'a str),
}

impl WantedSlice<'_> {
    fn matches_but_for_endpoints(&self, slice: &Slice) -> bool {
        let owner_matches = match slice.owner {
            SliceOwner::This => true,
            SliceOwner::Nobody => !self.owned_by_elasti_service,
            SliceOwner::Another => false,
        };
        let grants = self.ports.iter().map(|port| &port.grant);
        slice.family == Some(self.family)
            && owner_matches
            && slice.has_current_metadata
            && grants.eq(&slice.ports)
    }

    pub(crate) fn matches(&self, slice: &Slice) -> bool {
        self.matches_but_for_endpoints(slice) && slice.endpoints == self.endpoints
    }
}

/// Our slices of all the managed Services, compared with those that publishing would leave.
#[derive(Default)]
pub(crate) struct SliceDiff<'a> {
    /// Some slice of ours exists.
    pub(crate) exists: bool,
    /// Some slice of ours has a ready endpoint.
    pub(crate) published: bool,
    /// The next write that publishing needs. Slices are added before any is deleted.
    pub(crate) next_write: Option<SliceWrite<'a>>,
    /// As they stand, our slices send every caller to a resolver that is still there to hold it.
    pub(crate) still_serving: bool,
}

/// Those of a Service's slices that are this ElastiService's to change. Whoever manages a Service
/// also clears away the slices that an earlier manager left.
pub(crate) fn ours<'a, 's>(service: &'s Service<'a>, duty: Duty) -> Vec<&'s Slice<'a>> {
    let is_ours = |slice: &&Slice| duty == Duty::Manage || slice.owner != SliceOwner::Another;
    service.slices.iter().filter(is_ours).collect()
}

pub(crate) fn diff<'a>(
    snapshot: &Snapshot<'a>,
    managed: &Managed<'a>,
    duty: Duty,
) -> SliceDiff<'a> {
    let mut diff = SliceDiff {
        still_serving: true,
        ..SliceDiff::default()
    };
    let mut first_missing = None;
    let mut first_surplus = None;

    for service in &managed.services {
        let ours = ours(service, duty);
        let mut endpoints = ours.iter().flat_map(|slice| &slice.endpoints);
        diff.exists |= !ours.is_empty();
        diff.published |= endpoints.any(|endpoint| endpoint.state == EndpointState::Ready);

        if !service.can_hold() {
            let left_over = ours.first().map(|slice| SliceWrite::Delete(slice.name));
            first_surplus = first_surplus.or(left_over);
            continue;
        }
        // A resolver that has not had its chance to report must not be taken out of a slice.
        let Some(spec) = service.spec.as_ref().filter(|_| snapshot.resolvers.known) else {
            diff.still_serving = false;
            continue;
        };
        let publication = Publication {
            snapshot,
            service,
            spec,
            ours: &ours,
        };
        let families = spec.families.iter();
        let wanted: Vec<_> = families
            .filter_map(|family| publication.slice(*family))
            .collect();
        diff.still_serving &= wanted.is_empty() == spec.ports.is_empty()
            && wanted.iter().all(|wanted| publication.is_served(wanted));

        let is_wanted = |slice: &Slice| {
            let mut families = wanted.iter().map(|wanted| wanted.family);
            families.any(|family| Some(family) == slice.family)
        };
        let surplus = ours.iter().find(|slice| !is_wanted(slice));
        let surplus = surplus.filter(|_| !publication.awaits_grant());
        first_surplus = first_surplus.or(surplus.map(|slice| SliceWrite::Delete(slice.name)));

        let exists = |wanted: &WantedSlice| ours.iter().any(|slice| wanted.matches(slice));
        let missing = wanted.into_iter().find(|wanted| !exists(wanted));
        first_missing = first_missing.or(missing.map(SliceWrite::Put));
    }

    diff.next_write = first_missing.or(first_surplus);
    diff
}

/// What the slices of one Service are worked out from.
struct Publication<'a, 's> {
    snapshot: &'s Snapshot<'a>,
    service: &'s Service<'a>,
    spec: &'s ServiceSpec<'a>,
    ours: &'s [&'s Slice<'a>],
}

impl<'a> Publication<'a, '_> {
    /// The slice for one address family, if some resolver can serve it.
    fn slice(&self, family: Family) -> Option<WantedSlice<'a>> {
        let declared = self.spec.ports.iter();
        let ports: Vec<_> = declared.filter_map(|port| self.port(port)).collect();
        let endpoints = self.endpoints(family, &ports);
        (!ports.is_empty() && !endpoints.is_empty()).then_some(WantedSlice {
            service: self.service.name,
            family,
            owned_by_elasti_service: !self.snapshot.metadata.deleting,
            ports,
            endpoints,
        })
    }

    /// Whether a port is about to be granted. Until then, what seems surplus may be needed for it.
    fn awaits_grant(&self) -> bool {
        let is_granted = |port: &ServicePort| {
            let mut grants = self.service.grants.iter();
            grants.any(|grant| grant.name == port.name)
        };
        self.service.port_shortage.is_none() && !self.spec.ports.iter().all(is_granted)
    }

    /// A port that has been given another resolver port keeps the old one until a resolver listens
    /// on the new. The resolvers keep the old one open for a while, and it rests before it is given
    /// to anyone else.
    fn port(&self, declared: &ServicePort<'a>) -> Option<WantedPort<'a>> {
        let has_name = |port: &&PortGrant| port.name == declared.name;
        let granted = self.service.grants.iter().find(has_name);
        let is_open = |grant: &&PortGrant| {
            let mut resolvers = self.snapshot.resolvers.pods.iter();
            resolvers.any(|resolver| resolver.usable && resolver.listens_on(grant.resolver_port))
        };
        let mut published = self.ours.iter().flat_map(|slice| &slice.ports);
        let will_have_port = granted.is_some() || self.service.port_shortage.is_none();
        let published = published.find(has_name).filter(|_| will_have_port);

        Some(WantedPort {
            grant: *granted.filter(is_open).or(published)?,
            app_protocol: declared.app_protocol,
        })
    }

    fn endpoints(&self, family: Family, ports: &[WantedPort]) -> Vec<Endpoint<'a>> {
        let resolvers = &self.snapshot.resolvers.pods;
        let is_listening = |resolver: &Resolver| {
            let mut ports = ports.iter();
            resolver.usable && ports.all(|port| resolver.listens_on(port.grant.resolver_port))
        };
        let none_listens = !resolvers
            .iter()
            .any(|resolver| is_listening(resolver) && resolver.address(family).is_some());

        let endpoint = |resolver: &Resolver<'a>| {
            let address = resolver.address(family)?;
            let listed = self.ours.iter().flat_map(|slice| &slice.endpoints);
            let mut at_address = listed.filter(|endpoint| endpoint.address == address);
            let is_listed = at_address.clone().next().is_some();
            let is_ready = at_address.any(|endpoint| endpoint.state == EndpointState::Ready);
            // A resolver that is draining, or that we cannot hear, is better than none. So those
            // that are ready already stay, for as long as their pods exist. But one that has seen itself
            // turn terminating may stop at any moment, and must get no new callers.
            // Under a Local policy, a node falls back on its terminating resolver until it has a new one.
            let is_needed =
                resolver.usage() > ResolverUsage::Unused || self.spec.local_policy.is_some();
            let state = if is_listening(resolver) || (is_ready && none_listens) {
                EndpointState::Ready
            } else if is_listed && is_needed {
                EndpointState::Terminating
            } else {
                return None;
            };
            let names_pod = self.snapshot.installation.endpoints_name_pods;
            Some(Endpoint {
                address,
                state,
                hostname: None,
                pod: names_pod.then_some(resolver.pod),
                node: resolver.node,
            })
        };
        resolvers.iter().filter_map(endpoint).collect()
    }

    /// Whether every port of a wanted slice is published already, and only to resolvers that still
    /// listen on it.
    fn is_served(&self, wanted: &WantedSlice) -> bool {
        let serves = |slice: &Slice, port: &WantedPort| {
            let listens = |endpoint: &Endpoint| {
                self.snapshot.resolvers.pods.iter().any(|resolver| {
                    resolver.address(wanted.family) == Some(endpoint.address)
                        && resolver.listens_on(port.grant.resolver_port)
                })
            };
            let endpoints = slice.endpoints.iter();
            let mut ready = endpoints.filter(|endpoint| endpoint.state == EndpointState::Ready);
            slice.ports.contains(&port.grant) && ready.clone().count() > 0 && ready.all(listens)
        };
        let mut ports = wanted.ports.iter();
        ports.all(|port| self.ours.iter().any(|slice| serves(slice, port)))
    }
}
