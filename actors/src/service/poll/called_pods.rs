//! What the `connections` trigger needs to know of an observation.

use crate::{
    service::observe::{
        managed::ManagedState, observation::Observation, service_state::ServiceState,
    },
    trigger::{CalledPod, CalledPods, Insiders},
};
use elasti_core::{Time, connections::ServicePort};
use elasti_crds::protocol::is_plain_http;
use elasti_watch::{PodRef, Slice};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

/// The pods to ask about, if there is such a trigger and there are meant to be pods.
pub(crate) fn of(
    observation: &Observation,
    own_addresses: &[IpAddr],
    now: Time,
) -> Option<CalledPods> {
    let managed = with_trigger(observation)?;
    if managed.target.state.is_off() {
        return None;
    }

    let mut pods = BTreeMap::<PodRef, CalledPod>::new();
    for service in managed.named_services() {
        for slice in service.pod_slices() {
            let ports = ports_of(service, slice);
            for endpoint in slice
                .endpoints
                .iter()
                .filter(|endpoint| !endpoint.terminating)
            {
                let Some(pod) = &endpoint.pod else {
                    continue;
                };
                let called = pods.entry(pod.clone()).or_default();
                called.node = endpoint.node.clone().unwrap_or_default();
                called.is_ready |= endpoint.ready;
                called.ports.extend(ports.iter().cloned());
            }
        }
    }

    let resolvers = observation.roster.resolvers.iter();
    let elasti = resolvers.flat_map(|resolver| resolver.addresses.iter());

    let standing = observation
        .membership
        .as_ref()
        .map(|membership| &membership.0);
    Some(CalledPods {
        has_service: managed.has_service(),
        pods,
        insiders: Insiders {
            addresses: elasti
                .chain(own_addresses)
                .copied()
                .chain(managed.pod_addresses())
                .collect(),
            standing: standing.cloned(),
            now,
        },
    })
}

/// The selectors for `status.watchedPods`. They stay during a sleep, so that an agent begins to watch
/// a new pod as soon as that has an address.
pub(crate) fn selectors(observation: &Observation) -> Vec<BTreeMap<String, String>> {
    let services = with_trigger(observation)
        .into_iter()
        .flat_map(|managed| managed.named_services());
    let selector = |service: &ServiceState| {
        let terms = service.public.as_ref()?.selector.iter();
        let terms = terms.map(|(name, value)| (name.to_string(), value.to_string()));
        Some(BTreeMap::from_iter(terms)).filter(|terms| !terms.is_empty())
    };
    Vec::from_iter(BTreeSet::from_iter(services.filter_map(selector)))
}

fn with_trigger(observation: &Observation) -> Option<&ManagedState> {
    observation.settings.connection_rules()?;
    observation.managed.as_ref()
}

fn ports_of(service: &ServiceState, slice: &Slice) -> Vec<ServicePort> {
    let ports = service.public.iter().flat_map(|public| &public.ports);
    let on_pods = ports.filter_map(|port| {
        Some(ServicePort {
            name: port.name.clone(),
            number: port.port,
            on_pod: slice.port(&port.name)?,
            is_http: is_plain_http(port.app_protocol.as_deref(), &port.name, port.port),
        })
    });
    on_pods.collect()
}
