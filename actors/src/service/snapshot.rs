//! Translates an observation into the core's snapshot. Nothing is decided here.

use super::{
    managed::{ManagedState, ServiceState},
    observation::Observation,
};
use crate::{
    clock::{self, Clock},
    cluster::private_service,
    config::Config,
    kubeelasti, names, roster,
    trigger::MEASURING,
};
use elasti_core::{Verdict, snapshot::*};
use elasti_crds::{TriggerStatus, names::SliceName};
use elasti_watch::{self as watch, Fault, SliceAuthor};
use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    time::Duration,
};
use tokio::time::Instant;

/// What a poll may take on top of its interval: a query and an uptime check, each after a wait
/// for its turn.
const POLL_TIME: Duration = Duration::from_secs(20);

pub(super) fn build<'a>(seen: &'a Observation, config: &'a Config, clock: &Clock) -> Snapshot<'a> {
    let (object, settings) = (&seen.object, &seen.settings);
    let conflict = seen.assignment.conflict.as_ref();
    let failed_steps = seen.failed_steps.iter();
    Snapshot {
        now: clock.time(Instant::now()),
        wall_clock: clock::for_core(clock.wall_clock()),
        installation: Installation {
            settle_time: config.settle,
            reading_lifetime: config.polling_interval * 2 + POLL_TIME,
            private_services: config.private_services,
            endpoints_name_pods: config.target_ref,
            releasing: config.releasing,
            resolver_namespace: config.resolver_service.namespace(),
            resolver_service: config.resolver_service.name(),
        },
        metadata: Metadata {
            deleting: object.deleting,
            namespace_terminating: seen.assignment.namespace_terminating,
            has_finalizer: object.our_finalizer.is_some(),
            awake_until: object.awake_until.map(clock::for_core),
            sleep_asked: object.sleep_asked.map(clock::for_core),
        },
        spec: Spec {
            names: settings.named.as_ref().map(names::for_core),
            min_replicas: settings.min_replicas,
            cooldown: settings.cooldown,
            has_triggers: !settings.triggers.is_empty(),
            enabled_period: settings.enabled_period.as_deref(),
            error: settings.error.as_deref(),
            setting_error: settings.setting_error.as_deref(),
            warnings: &settings.warnings,
        },
        rival: conflict.map(|conflict| Rival {
            name: conflict.rival.name(),
            object_kind: &conflict.object.kind,
            object_name: conflict.object.key.name(),
            leaving: conflict.rival_is_leaving,
        }),
        no_room: seen.assignment.no_room.as_deref(),
        over_limit: over_limit(seen),
        managed: seen.managed.as_ref().map(|managed| Managed {
            names: names::for_core(&managed.names),
            synced: managed.synced,
            watches_current: managed.watches_current,
            policy_pending: seen.mirror.as_ref().is_some_and(|mirror| {
                let mut grants = seen.assignment.ports.iter();
                !grants.all(|grant| mirror.ports.contains(&grant.resolver_port))
            }),
            policy_failure: seen
                .mirror
                .as_ref()
                .and_then(|mirror| mirror.failure.as_deref()),
            workload: workload(seen, managed),
            services: managed
                .services
                .iter()
                .map(|state| service(seen, state))
                .collect(),
        }),
        resolvers: resolvers(seen, clock),
        triggers: Triggers {
            reading: seen.polled.verdict.as_ref().map(|joint| Reading {
                verdict: joint.verdict,
                at: clock.time(joint.poll_began),
            }),
            entries: seen.polled.triggers.iter().map(trigger_entry).collect(),
        },
        writes: Writes {
            in_flight: seen.call_in_flight,
            retrying: failed_steps
                .map(|failed| Retry {
                    step: failed.step,
                    error: failed.error.as_deref(),
                })
                .collect(),
        },
    }
}

fn over_limit(seen: &Observation) -> Option<&str> {
    const NAMESPACE: &str = "its namespace has more objects than the operator has memory for, or a Service with over \
        1,000 EndpointSlices or 8 MiB of them; delete some, or raise the memory limits in the Helm values";
    const EXPRESSIONS: &str = "a resolver has no room left for the regular expressions in spec.probeResponse, which may \
        take an eighth of its memory for all ElastiServices together; use Exact or PathPrefix, or raise its memory limit";

    let is_partial = seen.is_namespace_partial
        || seen
            .managed
            .as_ref()
            .is_some_and(|managed| managed.is_partial);
    let rules_skipped = seen.reports.iter().any(|report| report.rules_skipped);
    seen.object
        .over_limit
        .as_deref()
        .or(seen.settings.over_limit.as_deref())
        .or(is_partial.then_some(NAMESPACE))
        .or(rules_skipped.then_some(EXPRESSIONS))
}

fn trigger_entry(status: &TriggerStatus) -> TriggerEntry<'_> {
    TriggerEntry {
        verdict: Verdict::named(&status.verdict).unwrap_or(Verdict::Unknown),
        measuring: status.reason == MEASURING,
        message: &status.message,
    }
}

fn workload<'a>(seen: &'a Observation, managed: &'a ManagedState) -> Workload<'a> {
    let target = &managed.target;
    let latency = seen
        .settings
        .latency
        .as_deref()
        .zip(seen.polled.latency.as_ref());
    Workload {
        replicas: target.replicas,
        scale_outdated: target.scale_outdated,
        watch_failure: target.watch_fault.as_ref().map(|fault| match fault {
            Fault::UnknownKind => WatchFailure::UnknownKind,
            Fault::Forbidden => WatchFailure::Forbidden,
            Fault::Other(error) => WatchFailure::Other(error),
        }),
        ready_pods: managed
            .pod_endpoints()
            .filter(|endpoint| endpoint.ready)
            .map(pod_id)
            .collect(),
        start_failure: seen.polled.start_failure.as_deref(),
        keda: target.keda,
        keda_pause_inherited: target.keda_pause_inherited,
        latency: latency.map(|(settings, state)| LatencyAutoscaler {
            bounds: settings.bounds,
            path: &settings.path,
            port_exists: state.pods.is_some(),
            ready_pods: state.pods.as_ref().map_or(0, Vec::len),
            hpas_synced: state.hpas_synced,
            hpa: state.hpa.as_ref().map(|hpa| hpa.name.as_str()),
            failure: state.failure.as_ref().map(|failure| ProbeFailure {
                cause: &failure.cause,
                rounds: failure.rounds,
            }),
        }),
    }
}

fn pod_id(endpoint: &watch::Endpoint) -> PodId {
    let hasher = BuildHasherDefault::<DefaultHasher>::default();
    PodId(match &endpoint.pod {
        Some(pod) => hasher.hash_one(pod),
        None => hasher.hash_one(endpoint.address),
    })
}

fn service<'a>(seen: &'a Observation, state: &'a ServiceState) -> Service<'a> {
    let uid = &*seen.object.uid;
    let name = state.key.name();
    let grants = seen.grants(&state.key);
    let own_private = state
        .private
        .as_ref()
        .filter(|private| private.owner_uid.as_deref() == Some(uid));
    Service {
        name,
        spec: state.public.as_deref().map(service_spec),
        grants: grants
            .map(|grant| PortGrant {
                name: &grant.name,
                resolver_port: grant.resolver_port,
            })
            .collect(),
        grants_recorded: seen.port_statuses() == seen.object.status.ports,
        port_shortage: seen.assignment.port_shortage.as_deref(),
        slices: state
            .slices
            .iter()
            .filter_map(|slice| our_slice(slice, name, uid))
            .collect(),
        has_kubeelasti_slice: kubeelasti::their_slice(&state.slices).is_some(),
        private: match (own_private, &state.public) {
            (None, _) => PrivateService::Absent,
            (Some(private), Some(public)) if private_service::is_twin(private, public) => {
                PrivateService::Current
            }
            (Some(_), _) => PrivateService::Outdated,
        },
    }
}

fn service_spec(service: &watch::Service) -> ServiceSpec<'_> {
    let ports = service.ports.iter().map(|port| ServicePort {
        name: &port.name,
        app_protocol: port.app_protocol.as_deref(),
    });
    ServiceSpec {
        unsupported: service.unsupported,
        ports: ports.collect(),
        families: service.addresses.iter().copied().map(Family::of).collect(),
    }
}

fn our_slice<'a>(slice: &'a watch::Slice, service: &str, uid: &str) -> Option<Slice<'a>> {
    let SliceAuthor::Elasti { owner_uid } = &slice.author else {
        return None;
    };
    let id = SliceName::parse(service, &slice.name).map(|name| SliceId {
        resolver_port: name.resolver_port,
        family: if name.ipv6 { Family::V6 } else { Family::V4 },
    });
    let ports = slice.ports.iter().map(|port| PortGrant {
        name: &port.name,
        resolver_port: port.port,
    });
    let endpoints = slice.endpoints.iter().map(|endpoint| Endpoint {
        address: endpoint.address,
        ready: endpoint.ready,
        pod: endpoint.pod.as_ref().map(pod_ref),
        node: endpoint.node.as_deref(),
    });
    Some(Slice {
        name: &slice.name,
        id,
        owner: match owner_uid.as_deref() {
            None => SliceOwner::Nobody,
            Some(owner) if owner == uid => SliceOwner::This,
            Some(_) => SliceOwner::Another,
        },
        ports: ports.collect(),
        endpoints: endpoints.collect(),
    })
}

fn pod_ref(pod: &watch::PodRef) -> PodRef<'_> {
    PodRef {
        name: &pod.name,
        uid: &pod.uid,
    }
}

fn resolvers<'a>(seen: &'a Observation, clock: &Clock) -> Resolvers<'a> {
    let reports = &seen.reports;
    let resolver = |resolver: &'a roster::Resolver| {
        let report = reports
            .iter()
            .find(|report| *report.resolver == resolver.pod);
        Resolver {
            pod: pod_ref(&resolver.pod),
            node: resolver.node.as_deref(),
            addresses: &resolver.addresses,
            connected: resolver.connected,
            usable: resolver.usable,
            report: report.map(|report| ResolverReport {
                ports: &report.ports,
                reachable: report.reachable,
            }),
        }
    };
    let last_activity = reports
        .iter()
        .filter_map(|report| report.last_activity)
        .max();
    Resolvers {
        known: seen.roster.known,
        pods: seen.roster.resolvers.iter().map(resolver).collect(),
        callers: Callers {
            held: reports.iter().any(|report| report.held),
            open: reports.iter().any(|report| report.open),
            last_activity: last_activity.map(|at| clock.time(at)),
        },
    }
}
