//! The part of the core's snapshot that is about Services and their slices.

use super::{
    managed::ManagedState,
    observation::Observation,
    service_state::{Role, ServiceState},
    stand_ins::{HeadlessState, WantedStandIn},
};
use crate::{
    cluster::{private_service, slices::address_type},
    kubeelasti,
};
use elasti_core::interception::{NO_PORT_WAKES, ResolverPlacement};
use elasti_core::snapshot::*;
use elasti_watch::{self as watch, Origin, SliceAuthor};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

pub(crate) fn pod_id(endpoint: &watch::Endpoint) -> PodId {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    PodId(match &endpoint.pod {
        Some(pod) => hasher.hash_one(pod),
        None => hasher.hash_one(endpoint.address),
    })
}

pub(crate) fn service<'a>(
    observation: &'a Observation,
    managed: &ManagedState,
    state: &'a ServiceState,
    grants_recorded: bool,
    resolvers: ResolverPlacement,
) -> Service<'a> {
    let uid = &*observation.object.uid;
    let grants = observation.grants(&state.key);
    let own_private = state
        .private
        .as_ref()
        .filter(|private| private.owner_uid.as_deref() == Some(uid));
    let is_surplus = matches!(
        state.role,
        Role::StandIn {
            is_surplus: true,
            ..
        }
    );
    Service {
        name: state.key.name(),
        is_stand_in: state.role != Role::Named,
        is_surplus_stand_in: is_surplus,
        spec: state.public.as_deref().map(|public| {
            let why_unsupported = public.routing.why_unsupported(resolvers);
            let why_unsupported = why_unsupported.or(why_nothing_wakes(observation, managed));
            let ports = waking_ports(observation, public).filter(|_| !is_surplus);
            ServiceSpec {
                unsupported: why_unsupported.map(|why| Unsupported {
                    why,
                    can_hold: public.routing.can_hold(),
                }),
                ports: ports.map(declared).collect(),
                families: public.addresses.iter().copied().map(Family::of).collect(),
                local_policy: local_policy(state, public),
            }
        }),
        grants: grants
            .map(|grant| PortGrant {
                name: &grant.name,
                resolver_port: grant.resolver_port,
            })
            .collect(),
        grants_recorded,
        port_shortage: observation.assignment.port_shortage.as_deref(),
        slices: state
            .slices
            .iter()
            .filter_map(|slice| our_slice(slice, state, uid))
            .collect(),
        has_kubeelasti_slice: kubeelasti::their_slice(&state.slices).is_some(),
        private: match (own_private, &state.public) {
            (None, _) => PrivateService::Absent,
            (Some(private), Some(public)) if private_service::twin_of(public).matches(private) => {
                PrivateService::Current
            }
            (Some(_), _) => PrivateService::Outdated,
        },
    }
}

fn local_policy<'a>(state: &'a ServiceState, public: &watch::Service) -> Option<LocalPolicy<'a>> {
    let ready = state.pod_endpoints().filter(|endpoint| endpoint.ready);
    public.routing.has_local_policy().then(|| LocalPolicy {
        pod_nodes: ready
            .filter_map(|endpoint| endpoint.node.as_deref())
            .collect(),
        is_health_checked: public.is_health_checked,
    })
}

fn declared(port: &watch::ServicePort) -> ServicePort<'_> {
    ServicePort {
        name: &port.name,
        app_protocol: port.app_protocol.as_deref(),
    }
}

pub(super) fn waking_ports<'a>(
    observation: &Observation,
    service: &'a watch::Service,
) -> impl Iterator<Item = &'a watch::ServicePort> {
    service.ports.iter().filter(|port| {
        let spec = observation.object.spec.as_ref();
        !spec.is_ok_and(|spec| spec.ignores_port(&port.name, port.port))
    })
}

fn why_nothing_wakes(observation: &Observation, managed: &ManagedState) -> Option<&'static str> {
    let is_ignored = |state: &ServiceState| {
        let public = state.public.as_ref();
        public.is_some_and(|public| waking_ports(observation, public).next().is_none())
    };
    managed
        .named_services()
        .all(is_ignored)
        .then_some(NO_PORT_WAKES)
}

fn our_slice<'a>(slice: &'a watch::Slice, state: &ServiceState, uid: &str) -> Option<Slice<'a>> {
    let SliceAuthor::Elasti {
        owner_uid,
        service_uid,
        origin,
    } = &slice.author
    else {
        return None;
    };
    // The janitor deletes a copy. To take it over would be to go on publishing its ports.
    if slice.is_copy(state.public.as_deref(), |owner| owner == uid) {
        return None;
    }
    let family = [Family::V4, Family::V6].into_iter().find(|family| {
        *slice.name == elasti_crds::names::slice(state.key.name(), address_type(*family))
    });
    let ports = slice.ports.iter().map(|port| PortGrant {
        name: &port.name,
        resolver_port: port.port,
    });
    let endpoints = slice.endpoints.iter().map(|endpoint| Endpoint {
        address: endpoint.address,
        state: match (endpoint.ready, endpoint.terminating) {
            (true, _) => EndpointState::Ready,
            (false, true) => EndpointState::Terminating,
            (false, false) => EndpointState::Unready,
        },
        hostname: endpoint.hostname.as_deref(),
        pod: endpoint.pod.as_ref().map(pod_ref),
        node: endpoint.node.as_deref(),
    });
    Some(Slice {
        name: &slice.name,
        family,
        has_current_metadata: *origin == Origin::Here
            && service_uid.as_ref() == state.public.as_ref().map(|public| &public.uid),
        owner: match owner_uid.as_deref() {
            None => SliceOwner::Nobody,
            Some(owner) if owner == uid => SliceOwner::This,
            Some(_) => SliceOwner::Another,
        },
        ports: ports.collect(),
        endpoints: endpoints.collect(),
    })
}

pub(crate) fn pod_ref(pod: &watch::PodRef) -> PodRef<'_> {
    PodRef {
        name: &pod.name,
        uid: &pod.uid,
    }
}

pub(crate) fn headless<'a>(
    observation: &Observation,
    managed: &'a ManagedState,
    state: &'a HeadlessState,
) -> HeadlessService<'a> {
    let (service, uid) = (&state.service, &*observation.object.uid);
    let public = service.public.as_deref();
    let facts = public.and_then(|public| public.headless.as_ref());
    let publishes_unready = public.is_some_and(|public| public.routing.publishes_unready);

    let stand_in = |wanted: &'a WantedStandIn| {
        let stored = wanted.stored.as_deref();
        let ours = stored.filter(|stored| stored.owner_uid.as_deref() == Some(uid));
        let pods = || {
            service.pod_endpoints().filter(|endpoint| {
                let name = endpoint.pod.as_ref().map(|pod| &*pod.name);
                !endpoint.terminating && (wanted.pod.is_none() || wanted.pod.as_deref() == name)
            })
        };
        let listed = pods().filter(|endpoint| endpoint.ready || publishes_unready);
        StandIn {
            hostname: wanted.pod.as_deref(),
            is_current: ours.is_some_and(|ours| wanted.spec.matches(ours)),
            addresses: ours.map_or(&[], |ours| &ours.addresses),
            listed_pods: listed.map(pod_id).collect(),
            has_ready_pod: pods().any(|endpoint| endpoint.ready),
        }
    };
    let port = |port: &'a watch::ServicePort| HeadlessPort {
        declared: declared(port),
        number: port.number_on_pod(),
    };
    let families = facts.iter().flat_map(|facts| &facts.families);
    let family = |name: &String| {
        if name == "IPv6" {
            Family::V6
        } else {
            Family::V4
        }
    };
    let slices = service.slices.iter();
    HeadlessService {
        name: service.key.name(),
        unsupported: state
            .unsupported
            .or(why_nothing_wakes(observation, managed)),
        ports: public
            .into_iter()
            .flat_map(|public| &public.ports)
            .map(port)
            .collect(),
        families: families.map(family).collect(),
        stand_ins: state.stand_ins.iter().map(stand_in).collect(),
        slices: slices
            .filter_map(|slice| our_slice(slice, service, uid))
            .collect(),
    }
}
