//! Which EndpointSlices should send a Service's traffic to the resolvers, and how ours differ.

use crate::{
    custody::Duty,
    snapshot::{
        Endpoint, Family, Managed, PortGrant, Resolver, Service, ServiceSpec, Slice, SliceId,
        SliceOwner, Snapshot,
    },
};

/// A slice that sends one port of a Service, in one address family, to the resolvers. With several
/// ports in a slice, ingress-nginx would invent backends.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct WantedSlice<'a> {
    /// The Service.
    pub service: &'a str,
    /// The Service port, and the resolver port for it.
    pub port: PortGrant<'a>,
    /// The Service port's `appProtocol`.
    pub app_protocol: Option<&'a str>,
    /// The family of its addresses.
    pub family: Family,
    /// The resolvers.
    pub endpoints: Vec<Endpoint<'a>>,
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
    /// What its name is made from.
    pub fn id(&self) -> SliceId {
        SliceId {
            resolver_port: self.port.resolver_port,
            family: self.family,
        }
    }

    fn matches_but_for_endpoints(&self, slice: &Slice) -> bool {
        slice.id == Some(self.id()) && slice.owner == SliceOwner::This && slice.ports == [self.port]
    }

    fn matches(&self, slice: &Slice) -> bool {
        self.matches_but_for_endpoints(slice) && slice.endpoints == self.endpoints
    }
}

/// Our slices of all the managed Services, compared with those that publishing would leave.
#[derive(Default)]
pub(crate) struct SliceDiff<'a> {
    /// The name of one of our slices, if any exists.
    pub(crate) first_published: Option<&'a str>,
    /// The next write that publishing needs. Slices are added before any is deleted.
    pub(crate) next_write: Option<SliceWrite<'a>>,
    /// As they stand, our slices send every caller to a resolver that is still there to hold it.
    pub(crate) still_serving: bool,
}

pub(crate) fn diff<'a>(
    snapshot: &Snapshot<'a>,
    managed: &Managed<'a>,
    duty: Duty,
) -> SliceDiff<'a> {
    let mut first_published = None;
    let mut first_missing = None;
    let mut first_surplus = None;
    let mut still_serving = true;

    for service in &managed.services {
        // Whoever manages a Service also clears away the slices that an earlier manager left.
        let is_ours = |slice: &&Slice| duty == Duty::Manage || slice.owner != SliceOwner::Another;
        let ours: Vec<&Slice> = service.slices.iter().filter(is_ours).collect();
        first_published = first_published.or(ours.first().map(|slice| slice.name));

        // A resolver that has not had its chance to report must not be taken out of a slice.
        let Some(spec) = service.spec.as_ref().filter(|_| snapshot.resolvers.known) else {
            still_serving = false;
            continue;
        };
        let wanted = wanted_slices(snapshot, service, spec, &ours);

        still_serving &= wanted.len() == ours.len()
            && wanted
                .iter()
                .all(|wanted| is_served(wanted, &ours, &snapshot.resolvers.pods));

        let is_wanted = |slice: &Slice| wanted.iter().any(|wanted| Some(wanted.id()) == slice.id);
        let surplus = ours.iter().find(|slice| !is_wanted(slice));
        first_surplus = first_surplus.or(surplus.map(|slice| SliceWrite::Delete(slice.name)));

        let exists = |wanted: &WantedSlice| ours.iter().any(|slice| wanted.matches(slice));
        let missing = wanted.into_iter().find(|wanted| !exists(wanted));
        first_missing = first_missing.or(missing.map(SliceWrite::Put));
    }

    SliceDiff {
        first_published,
        next_write: first_missing.or(first_surplus),
        still_serving,
    }
}

/// One slice for each granted port and address family that some resolver can serve.
fn wanted_slices<'a>(
    snapshot: &Snapshot<'a>,
    service: &Service<'a>,
    spec: &ServiceSpec<'a>,
    ours: &[&Slice],
) -> Vec<WantedSlice<'a>> {
    let mut wanted = Vec::new();
    for &port in &service.grants {
        let declared = spec
            .ports
            .iter()
            .find(|declared| declared.name == port.name);
        for &family in &spec.families {
            let id = SliceId {
                resolver_port: port.resolver_port,
                family,
            };
            let endpoints = wanted_endpoints(snapshot, id, ours);
            if !endpoints.is_empty() {
                wanted.push(WantedSlice {
                    service: service.name,
                    port,
                    app_protocol: declared.and_then(|declared| declared.app_protocol),
                    family,
                    endpoints,
                });
            }
        }
    }
    wanted
}

fn wanted_endpoints<'a>(
    snapshot: &Snapshot<'a>,
    id: SliceId,
    ours: &[&Slice],
) -> Vec<Endpoint<'a>> {
    let resolvers = snapshot.resolvers.pods.iter();
    let endpoint = |resolver: &Resolver<'a>| {
        Some(Endpoint {
            address: resolver.address(id.family)?,
            ready: true,
            pod: snapshot
                .installation
                .endpoints_name_pods
                .then_some(resolver.pod),
            node: resolver.node,
        })
    };

    let listening: Vec<_> = resolvers
        .clone()
        .filter(|resolver| resolver.usable && resolver.listens_on(id.resolver_port))
        .filter_map(endpoint)
        .collect();
    if !listening.is_empty() {
        return listening;
    }

    // A resolver that is draining, or that we cannot hear, is better than none. So those that are
    // published already stay, for as long as their pods exist.
    let Some(published) = ours.iter().find(|slice| slice.id == Some(id)) else {
        return Vec::new();
    };
    let is_published = |candidate: &Endpoint| {
        published
            .endpoints
            .iter()
            .any(|endpoint| endpoint.address == candidate.address)
    };
    resolvers
        .filter_map(endpoint)
        .filter(is_published)
        .collect()
}

/// Whether the existing version of a wanted slice lists only resolvers that still listen.
fn is_served(wanted: &WantedSlice, ours: &[&Slice], resolvers: &[Resolver]) -> bool {
    let listens = |endpoint: &Endpoint| {
        resolvers.iter().any(|resolver| {
            resolver.addresses.contains(&endpoint.address)
                && resolver.listens_on(wanted.port.resolver_port)
        })
    };
    ours.iter().any(|slice| {
        wanted.matches_but_for_endpoints(slice)
            && !slice.endpoints.is_empty()
            && slice
                .endpoints
                .iter()
                .all(|endpoint| endpoint.ready && listens(endpoint))
    })
}
