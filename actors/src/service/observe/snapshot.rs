//! Translates an observation into the core's snapshot. Nothing is decided here.

use super::{
    managed::ManagedState,
    observation::Observation,
    snapshot_services::{headless, pod_id, pod_ref, service, waking_ports},
};
use crate::{
    config::Config,
    recovery::trigger_entry,
    roster,
    runtime::clock::{self, Clock},
    scale_target::PodSource,
    spec::names,
    trigger::Trigger,
};
use elasti_core::{
    snapshot::*,
    template::Fingerprint,
    triggers::{Poll, most_telling},
};

use elasti_watch::{Fault, Key};
use std::{collections::BTreeSet, time::Duration};

/// What a poll may take on top of its interval: a query and an uptime check, each after a wait
/// for its turn.
const POLL_TIME: Duration = Duration::from_secs(20);
/// The most addresses of one workload's pods whose calls are known to be its own.
const MAX_POD_ADDRESSES: usize = 128;

pub(crate) fn build<'a>(
    observation: &'a Observation,
    config: &'a Config,
    clock: &Clock,
) -> Snapshot<'a> {
    let (object, settings) = (&observation.object, &observation.settings);
    let sleep = object.sleep();
    let conflict = observation.assignment.conflict.as_ref();
    let failed_steps = observation.failed_steps.iter();
    let grants_recorded = observation.port_statuses() == object.status.ports
        && observation.stand_in_statuses() == object.status.stand_ins;
    Snapshot {
        now: clock.now(),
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
            orphans_dependents: object.orphans_dependents,
            namespace_terminating: observation.assignment.namespace_terminating,
            has_finalizer: object.our_finalizer.is_some(),
            awake_until: object.awake_until.map(clock::for_core),
            sleep_asked: object.sleep_asked.map(clock::for_core),
            sleep_forced: object.sleep_forced,
        },
        spec: Spec {
            names: settings.named.as_ref().map(names::for_core),
            mode: object.mode(),
            min_replicas: settings.min_replicas,
            cooldown: settings.cooldown,
            wake_timeout: settings.wake_timeout.unwrap_or(config.wake_timeout),
            restores_replicas: settings.restores_replicas,
            discards_data: sleep.discard_data,
            depth: sleep.depth.unwrap_or_default(),
            doze: settings.doze,
            is_in_group: object.group.is_some(),
            has_triggers: !settings.triggers.iter().all(Trigger::follows_dependents),
            follows_dependents: settings.triggers.iter().any(Trigger::follows_dependents),
            polls_for_work: settings
                .triggers
                .iter()
                .any(|trigger| trigger.follows_dependents() && trigger.is_polled()),
            enabled_period: settings.enabled_period.as_ref(),
            awake_hours: &settings.awake_hours,
            error: settings.error.as_deref(),
            setting_error: settings.setting_error.as_deref(),
            warnings: &observation.warnings,
        },
        template: Template {
            is_enabled: config.template_policy.is_some(),
            is_in_spec: object.has_template(),
            fingerprint: fingerprint(observation),
            lacks_service: observation
                .managed
                .as_ref()
                .is_some_and(ManagedState::lacks_first_service),
            history: Some(&observation.template),
        },
        rival: conflict.map(|conflict| Rival {
            name: conflict.rival.name(),
            object_kind: &conflict.object.kind,
            object_name: conflict.object.key.name(),
            leaving: conflict.rival_is_leaving,
        }),
        no_room: observation.assignment.no_room.as_deref(),
        over_limit: over_limit(observation),
        managed: observation.managed.as_ref().map(|managed| Managed {
            names: names::for_core(&managed.names),
            synced: managed.synced,
            watches_current: managed.watches_current,
            proxies_may_lag: managed.proxies_may_lag,
            policy_pending: observation.mirror.as_ref().is_some_and(|mirror| {
                let mut grants = observation.assignment.ports.iter();
                !grants.all(|grant| mirror.ports.contains(&grant.resolver_port))
            }),
            policy_failure: observation
                .mirror
                .as_ref()
                .and_then(|mirror| mirror.failure.as_deref()),
            workload: workload(observation, managed),
            services: managed
                .services
                .iter()
                .map(|state| {
                    service(
                        observation,
                        managed,
                        state,
                        grants_recorded,
                        config.resolver_placement,
                    )
                })
                .collect(),
            headless: managed
                .headless
                .iter()
                .map(|state| headless(observation, managed, state))
                .collect(),
        }),
        standing: observation
            .membership
            .as_ref()
            .map(|membership| &membership.0),
        resolvers: resolvers(observation),
        triggers: triggers(observation, clock),
        writes: Writes {
            in_flight: observation.call_in_flight,
            retrying: failed_steps
                .map(|failed| Retry {
                    step: failed.step,
                    error: failed.error.as_deref(),
                })
                .collect(),
        },
    }
}

/// The versions of the objects that the template has made.
fn fingerprint(observation: &Observation) -> Fingerprint {
    let is_ours = |uid: &Option<Box<str>>| uid.as_deref() == Some(&*observation.object.uid);
    let deployment = observation
        .managed
        .as_ref()
        .and_then(|managed| managed.target.object.as_ref());
    let services = observation
        .managed
        .iter()
        .flat_map(ManagedState::named_services);
    let mut services = services.filter_map(|state| state.public.as_ref());
    Fingerprint {
        generation: observation.object.generation,
        deployment_generation: deployment
            .filter(|deployment| is_ours(&deployment.template_of))
            .map(|deployment| deployment.generation),
        service_version: services
            .find(|service| is_ours(&service.template_of))
            .map(|service| service.version),
    }
}

fn over_limit(observation: &Observation) -> Option<&str> {
    const NAMESPACE: &str = "its namespace has more objects than the operator has memory for, or a Service with over \
        1,000 EndpointSlices or 8 MiB of them; delete some, or raise the memory limits in the Helm values";
    const EXPRESSIONS: &str = "a resolver has no room left for the regular expressions in spec.probeResponse, which may \
        take an eighth of its memory for all ElastiServices together; use Exact or PathPrefix, or raise its memory limit";

    let is_partial = observation.is_namespace_partial
        || observation
            .managed
            .as_ref()
            .is_some_and(|managed| managed.is_partial);
    let rules_skipped = observation
        .reports
        .iter()
        .any(|report| report.rules_skipped);
    observation
        .object
        .over_limit
        .as_deref()
        .or(observation.settings.over_limit.as_deref())
        .or(observation.assignment.needs_refused.as_deref())
        .or(is_partial.then_some(NAMESPACE))
        .or(rules_skipped.then_some(EXPRESSIONS))
}

fn triggers<'a>(observation: &'a Observation, clock: &Clock) -> Triggers<'a> {
    let (status, poll) = (
        &observation.object.status,
        observation.polled.triggers.as_ref(),
    );
    let is_same_spec = status.observed_generation == Some(observation.object.generation);
    let stored = status.triggers.iter().filter(|_| is_same_spec);
    let stored: Vec<_> = stored.map(trigger_entry).collect();

    let (now, wall_clock) = (clock.now(), clock::for_core(clock.status_time().0));
    let entry = |(index, trigger): (usize, &Trigger)| {
        let polled = match trigger.is_polled() {
            true => Some(poll?.readings.get(index)?.as_ref()?),
            false => None,
        };
        let reading = match trigger.follows_dependents() {
            true => most_telling(&observation.polled.dependents, polled),
            false => polled?,
        };
        let entry = TriggerEntry::after(reading, stored.get(index).copied(), now, wall_clock);
        Some(entry.after_wake(
            reading,
            polled.is_some() && observation.polled.is_from_before_wake,
        ))
    };
    let entries: Option<_> = observation
        .settings
        .triggers
        .iter()
        .enumerate()
        .map(entry)
        .collect();
    Triggers {
        reading: poll.and_then(Poll::joint_reading),
        // Until this actor's first poll has ended, the status stays as it is.
        entries: entries.unwrap_or(stored),
    }
}

fn workload<'a>(observation: &'a Observation, managed: &'a ManagedState) -> Workload<'a> {
    let target = &managed.target;
    let latency = observation
        .settings
        .latency
        .as_ref()
        .zip(observation.polled.latency.as_ref());
    let failed_start = observation.object.status.failed_start.as_ref();
    let last_wake = observation.object.status.last_wake_seconds();
    let census = managed.census.as_ref();
    let runs_jobs = matches!(target.pods, PodSource::Jobs(_));
    let is_scheduling = runs_jobs && !target.state.is_off();
    let addresses: BTreeSet<_> = managed.pod_addresses().collect();
    let has_ready_pod = managed.named_services().flat_map(|service| {
        let ports = service
            .public
            .iter()
            .flat_map(|public| waking_ports(observation, public));
        ports.map(|port| service.serves(&port.name))
    });
    let has_ready_pod: Vec<bool> = has_ready_pod.collect();
    let switch = target
        .object
        .as_ref()
        .and_then(|object| object.switch.as_ref());
    Workload {
        state: target.state,
        generation: target.object.as_ref().map_or(0, |object| object.generation),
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
            // A CronJob is ready as soon as it is resumed.
            .chain(is_scheduling.then_some(PodId(0)))
            .collect(),

        pod_addresses: addresses.into_iter().take(MAX_POD_ADDRESSES).collect(),
        pods_unknown: census.and_then(|census| census.failure.as_deref()),
        ports: has_ready_pod.len() as u16,
        served_ports: has_ready_pod.iter().filter(|has| **has).count() as u16,
        recorded_replicas: observation.object.former_replicas,
        former_requests: observation.object.former_requests.as_deref(),
        pod_sizes: observation.polled.pod_sizes.as_deref(),
        footprints: &observation.polled.footprints,
        has_switch: switch.is_some(),
        has_operator: switch.is_some() && !runs_jobs,
        manages_switch: switch.is_some_and(|switch| switch.our_entry.is_some()),
        suspension: target.suspension,
        start_failure: observation.polled.start_failure.as_deref(),
        awaited_node: observation.polled.awaited_node.as_deref(),
        last_wake: last_wake.and_then(|seconds| Duration::try_from_secs_f64(seconds.into()).ok()),
        earlier_start_failure: failed_start.and_then(|failed| failed.message.as_deref()),
        data_risk: managed.data_risk(),
        unlisted_service: managed.unlisted_service.as_ref().map(Key::name),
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

fn resolvers<'a>(observation: &'a Observation) -> Resolvers<'a> {
    let reports = &observation.reports;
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
                usage: report.usage(),
            }),
        }
    };
    let callers = || reports.iter().map(|report| report.callers);
    let sources = reports.iter().flat_map(|report| &report.sources);
    Resolvers {
        known: observation.roster.known,
        pods: observation.roster.resolvers.iter().map(resolver).collect(),
        callers: Callers {
            held: callers().any(|callers| callers.held),
            open: callers().map(|callers| callers.open).sum(),
            example: callers().find_map(|callers| callers.example),
            last_activity: callers().filter_map(|callers| callers.last_activity).max(),
        },
        sources: sources.copied().collect(),
    }
}
