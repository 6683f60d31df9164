//! What the triggers that ask about each pod need to know of an observation.

use crate::{
    cluster::pods::PodQuery,
    service::observe::{
        managed::ManagedState, observation::Observation, service_state::ServiceState,
    },
    trigger::{AskedPods, CalledPod, CalledPods, Insiders, Trigger},
};
use elasti_core::{
    Time,
    connections::{Relayed, ServicePort},
    doze::DozePlan,
    snapshot::Source,
};
use elasti_crds::protocol::is_plain_http;
use elasti_watch::{Endpoint, PodRef, Slice};
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

/// The pods to ask about, if there is such a trigger and there are meant to be pods.
pub(crate) fn of(
    observation: &Observation,
    plan: &DozePlan,
    own_addresses: &[IpAddr],
    now: Time,
) -> Option<CalledPods> {
    let managed = with_trigger(observation)?;
    if managed.target.state.is_off() {
        return None;
    }

    let mut pods = BTreeMap::<PodRef, CalledPod>::new();
    let mut add = |endpoint: &Endpoint, ports: &[ServicePort]| {
        if let Some(pod) = endpoint.pod.as_ref().filter(|_| !endpoint.terminating) {
            let called = pods.entry(pod.clone()).or_default();
            called.node = endpoint.node.clone().unwrap_or_default();
            called.is_ready |= endpoint.ready;
            called.ports.extend_from_slice(ports);
        }
    };
    managed
        .counted_pods()
        .for_each(|endpoint| add(endpoint, &[]));
    for service in managed.named_services() {
        for slice in service.pod_slices() {
            let ports = ports_of(service, slice);
            slice
                .endpoints
                .iter()
                .for_each(|endpoint| add(endpoint, &ports));
        }
    }

    pods.retain(|_, pod| pod.is_ready || !plan.skips_unready_pods);

    let membership = observation.membership.as_ref();
    let census = managed.census.as_ref();
    Some(CalledPods {
        pods,
        listing_failure: census.and_then(|census| census.failure.clone()),
        insiders: Insiders {
            addresses: own_addresses
                .iter()
                .copied()
                .chain(managed.pod_addresses())
                .collect(),
            standing: membership.map(|membership| membership.0.clone()),
            now,
        },
        resolvers: relayed_callers(observation, now),
    })
}

/// The callers that each resolver has passed on, by each of its addresses.
fn relayed_callers(observation: &Observation, now: Time) -> BTreeMap<IpAddr, Vec<Relayed>> {
    let relayed = |source: &Source| {
        Some(Relayed {
            address: source.address,
            is_open: source.open > 0,
            age: now.saturating_sub(source.last_activity?),
        })
    };
    let mut callers = BTreeMap::new();
    for resolver in &observation.roster.resolvers {
        let reports = observation.reports.iter();
        let reports = reports.filter(|report| *report.resolver == resolver.pod);
        let sources: Vec<_> = reports
            .flat_map(|report| &report.sources)
            .filter_map(relayed)
            .collect();
        callers.extend(
            resolver
                .addresses
                .iter()
                .map(|address| (*address, sources.clone())),
        );
    }
    callers
}

/// The pods that a `metrics-api` trigger asks, if there is one and there are meant to be pods.
pub(crate) fn for_metrics_api(observation: &Observation, namespace: &str) -> Option<AskedPods> {
    let mut triggers = observation.settings.triggers.iter();
    triggers.find(|trigger| matches!(trigger, Trigger::MetricsApi(_)))?;
    let managed = observation
        .managed
        .as_ref()
        .filter(|managed| !managed.target.state.is_off())?;
    // A Service may select other workloads' pods too.
    let selector = managed
        .target
        .pod_selector()
        .map(Into::into)
        .or_else(|| managed.pod_selector());
    let ports_on_pods =
        |service| ServiceState::pod_slices(service).flat_map(move |slice| ports_of(service, slice));
    Some(AskedPods {
        query: selector.map(|label_selector| PodQuery {
            namespace: namespace.into(),
            label_selector,
            includes_ended: false,
        }),
        service_ports: managed.named_services().flat_map(ports_on_pods).collect(),
    })
}

/// The selectors for `status.watchedPods`. They stay during a sleep, so that an agent begins to watch
/// a new pod as soon as that has an address.
pub(crate) fn selectors(observation: &Observation) -> Vec<BTreeMap<String, String>> {
    let Some(managed) = with_trigger(observation) else {
        return Vec::new();
    };
    let of_service = |service: &ServiceState| {
        let terms = service.public.as_ref()?.selector.iter();
        Some(
            terms
                .map(|(name, value)| (name.to_string(), value.to_string()))
                .collect(),
        )
    };
    let of_workload = managed
        .census
        .as_ref()
        .and(managed.target.pod_selector())
        .map(equalities);
    let of_services = managed.named_services().filter_map(of_service);
    let of_services = of_services.filter(|terms: &BTreeMap<_, _>| !terms.is_empty());
    Vec::from_iter(BTreeSet::from_iter(of_services.chain(of_workload)))
}

/// The `name=value` terms of a `labelSelector`. Without its other terms it may select more pods, which
/// are then watched and never asked about.
fn equalities(selector: &str) -> BTreeMap<String, String> {
    let terms = selector.split(',').filter_map(|term| term.split_once('='));
    let terms = terms.filter(|(name, _)| !name.ends_with('!'));
    terms
        .map(|(name, value)| (name.trim().into(), value.trim_matches(['=', ' ']).into()))
        .collect()
}

fn with_trigger(observation: &Observation) -> Option<&ManagedState> {
    observation.settings.agent_rules()?;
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
