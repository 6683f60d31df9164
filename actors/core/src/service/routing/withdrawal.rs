//! Takes the resolvers out of a Service without cutting the connections that run through them.
//!
//! Cilium resets a connection whose backend has left the slices, and keeps one whose backend is
//! terminating. So an endpoint first turns terminating, and then goes with its last connection.

use super::slices::{self, SliceWrite, WantedPort, WantedSlice};
use crate::{
    service::{
        custody::Duty,
        snapshot::{
            Endpoint, EndpointState, Managed, PortGrant, ResolverUsage, Service, Slice, Snapshot,
        },
        state::State,
    },
    time::Timer,
};
use std::time::Duration;

/// How long proxies may go on opening connections to an endpoint that has turned terminating.
const PROXY_LAG: Duration = Duration::from_secs(2);
/// How long a load balancer may go on sending callers to a node whose health check has begun to fail.
const LOAD_BALANCER_LAG: Duration = Duration::from_secs(60);

/// How the resolvers are to be taken out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Withdrawal {
    /// Each stays as a terminating endpoint for as long as it is used at least this much.
    Gradual { kept_for: ResolverUsage },
    /// The slices are deleted, whatever runs through them.
    AtOnce,
}

/// The next write, unless there is nothing to do but wait.
pub(crate) fn next_write<'a>(
    snapshot: &Snapshot<'a>,
    managed: &Managed<'a>,
    duty: Duty,
    withdrawal: Withdrawal,
    state: &mut State,
    timer: &mut Timer,
) -> Option<SliceWrite<'a>> {
    let mut ours = Vec::new();
    for service in &managed.services {
        let slices = slices::ours(service, duty).into_iter();
        ours.extend(slices.map(|slice| (service, slice)));
    }
    let Withdrawal::Gradual { kept_for } = withdrawal else {
        return ours
            .first()
            .map(|(_, slice)| SliceWrite::Delete(slice.name));
    };

    let is_terminating = |endpoint: &Endpoint| endpoint.state == EndpointState::Terminating;
    let mut slices = ours.iter();
    if let Some((service, slice)) =
        slices.find(|(_, slice)| !slice.endpoints.iter().all(is_terminating))
    {
        state.terminating_since = None;
        return Some(keep_terminating(snapshot, service, slice, |_| true));
    }

    let since = *state.terminating_since.get_or_insert(timer.now());
    let lag = ours.iter().map(|(service, _)| lag_of(service)).max()?;
    if !timer.has_passed(since + lag) || !snapshot.resolvers.known {
        return None;
    }
    let is_used = |endpoint: &Endpoint| {
        snapshot.resolvers.pods.iter().any(|resolver| {
            resolver.addresses.contains(&endpoint.address) && resolver.usage() >= kept_for
        })
    };
    let (service, slice) = ours
        .iter()
        .find(|(_, slice)| slice.endpoints.is_empty() || !slice.endpoints.iter().all(is_used))?;
    Some(keep_terminating(snapshot, service, slice, is_used))
}

/// How long new callers may still come to a Service's terminating endpoints.
///
/// During a sleep every node has an endpoint, so a load balancer uses them all. Under a `Local`
/// policy, those with no pod would drop its callers as soon as their resolvers had gone.
fn lag_of(service: &Service) -> Duration {
    let policy = service
        .spec
        .iter()
        .find_map(|spec| spec.local_policy.as_ref());
    match policy.is_some_and(|policy| policy.is_health_checked) {
        true => LOAD_BALANCER_LAG,
        false => PROXY_LAG,
    }
}

/// The write that leaves only some of a slice's endpoints, all of them terminating.
fn keep_terminating<'a>(
    snapshot: &Snapshot,
    service: &Service<'a>,
    slice: &Slice<'a>,
    is_kept: impl Fn(&Endpoint) -> bool,
) -> SliceWrite<'a> {
    let kept = slice.endpoints.iter().filter(|endpoint| is_kept(endpoint));
    let endpoints: Vec<_> = kept
        .map(|endpoint| Endpoint {
            state: EndpointState::Terminating,
            ..*endpoint
        })
        .collect();
    let (Some(spec), Some(family), [_, ..]) = (&service.spec, slice.family, &endpoints[..]) else {
        return SliceWrite::Delete(slice.name);
    };

    let port = |grant: &PortGrant<'a>| {
        let declared = spec.ports.iter().find(|port| port.name == grant.name);
        WantedPort {
            grant: *grant,
            app_protocol: declared.and_then(|port| port.app_protocol),
        }
    };
    SliceWrite::Put(WantedSlice {
        service: service.name,
        family,
        owned_by_elasti_service: !snapshot.metadata.deleting,
        ports: slice.ports.iter().map(port).collect(),
        endpoints,
    })
}
