//! Translates an observation into the core's snapshot. Nothing is decided here.

use super::{
    managed::{ManagedState, ServiceState},
    observation::Observation,
};
use crate::{
    clock::{self, Clock},
    cluster::{private_service, slices::address_type},
    config::Config,
    kubeelasti, names, roster,
    trigger::MEASURING,
};
use elasti_core::{Verdict, snapshot::*};
use elasti_crds::TriggerStatus;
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
            quiet_connection_time: config.quiet_connection_time,
            shortest_sleep: config.shortest_sleep,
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
            wake_timeout: settings.wake_timeout.unwrap_or(config.wake_timeout),
            has_triggers: !settings.triggers.is_empty(),
            enabled_period: settings.enabled_period.as_deref(),
            error: settings.error.as_deref(),
            setting_error: settings.setting_error.as_deref(),
            warnings: &seen.warnings,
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
                vouches_until: joint.vouches_until.map(|until| clock.time(until)),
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
    let failed_start = seen.object.status.failed_start.as_ref();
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
        earlier_start_failure: failed_start.and_then(|failed| failed.message.as_deref()),
        rollout: target.rollout,
        autoscaler_minimum: autoscaler_minimum(managed),
        keda: target.keda,
        keda_unreadable: target.keda_unreadable,
        keda_pause_inherited: target.keda_pause_inherited,
        latency: latency.map(|(settings, state)| LatencyAutoscaler {
            bounds: settings.bounds,
            path: &settings.path,
            port_exists: state.pods.is_some(),
            ready_pods: state.pods.as_ref().map_or(0, Vec::len),
            hpas_synced: managed.hpas.is_some(),
            hpa: managed
                .hpas
                .iter()
                .flatten()
                .next()
                .map(|hpa| hpa.name.as_str()),
            failure: state.failure.as_ref().map(|failure| ProbeFailure {
                cause: &failure.cause,
                rounds: failure.rounds,
            }),
        }),
    }
}

/// KEDA makes an HPA of its own, so a ScaledObject's settings come first.
fn autoscaler_minimum(managed: &ManagedState) -> Option<AutoscalerMinimum<'_>> {
    if let Some(name) = &managed.names.scaled_object {
        let object = managed.target.scaled_object.as_ref()?;
        let (setting, replicas) = match object.idle_replicas {
            Some(replicas) => (MinimumSetting::KedaIdle, replicas),
            None => (MinimumSetting::KedaMinimum, object.min_replicas),
        };
        return Some(AutoscalerMinimum {
            name,
            setting,
            replicas,
        });
    }
    let hpa = managed.hpas.as_ref()?.first()?;
    Some(AutoscalerMinimum {
        name: &hpa.name,
        setting: MinimumSetting::Hpa,
        replicas: hpa.min_replicas,
    })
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
    let grants = seen.grants(&state.key);
    let own_private = state
        .private
        .as_ref()
        .filter(|private| private.owner_uid.as_deref() == Some(uid));
    Service {
        name: state.key.name(),
        spec: state
            .public
            .as_deref()
            .map(|public| service_spec(seen, public)),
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
            .filter_map(|slice| our_slice(slice, state, uid))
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

fn service_spec<'a>(seen: &Observation, service: &'a watch::Service) -> ServiceSpec<'a> {
    const ALL_IGNORED: &str =
        "spec.wake.ignore.ports names all of its ports, so no caller could wake it; leave one out";

    let is_ignored = |port: &watch::ServicePort| {
        let spec = seen.object.spec.as_ref();
        spec.is_ok_and(|spec| spec.ignores_port(&port.name, port.port))
    };
    let waking_ports = service.ports.iter().filter(|port| !is_ignored(port));
    let ports: Vec<_> = waking_ports
        .map(|port| ServicePort {
            name: &port.name,
            app_protocol: port.app_protocol.as_deref(),
        })
        .collect();
    let why_unsupported = service
        .unsupported
        .or(ports.is_empty().then_some(ALL_IGNORED));
    ServiceSpec {
        unsupported: why_unsupported.map(|why| Unsupported {
            why,
            can_hold: service.can_hold,
        }),
        ports,
        families: service.addresses.iter().copied().map(Family::of).collect(),
    }
}

fn our_slice<'a>(slice: &'a watch::Slice, state: &ServiceState, uid: &str) -> Option<Slice<'a>> {
    let SliceAuthor::Elasti {
        owner_uid,
        service_uid,
    } = &slice.author
    else {
        return None;
    };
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
        pod: endpoint.pod.as_ref().map(pod_ref),
        node: endpoint.node.as_deref(),
    });
    Some(Slice {
        name: &slice.name,
        family,
        owned_by_service: service_uid.as_ref() == state.public.as_ref().map(|public| &public.uid),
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
                usage: if report.held || report.open > 0 {
                    ResolverUsage::Callers
                } else if report.has_connections {
                    ResolverUsage::IdleConnections
                } else {
                    ResolverUsage::Unused
                },
            }),
        }
    };
    let last_activity = reports
        .iter()
        .filter_map(|report| report.last_activity)
        .max();
    let example = reports.iter().find_map(|report| report.example);
    Resolvers {
        known: seen.roster.known,
        pods: seen.roster.resolvers.iter().map(resolver).collect(),
        callers: Callers {
            held: reports.iter().any(|report| report.held),
            open: reports.iter().map(|report| report.open).sum(),
            example: example.map(|caller| Caller {
                address: caller.address,
                port: caller.port,
            }),
            last_activity: last_activity.map(|at| clock.time(at)),
        },
    }
}
