//! What an actor that has just started takes up from the stored status.

use crate::{kubeelasti, runtime::clock, spec::names::named_by};
use elasti_core::{DryRun, Phase, Reason, Recorded, Verdict, triggers::TriggerEntry};
use elasti_crds::{Managed, TriggerStatus, conditions::ASLEEP};
use elasti_watch::ElastiService;

/// The objects that were being managed before this actor started.
pub(crate) fn managed_before(object: &ElastiService) -> Option<Managed> {
    let recorded = object.status.managed.clone();
    // A restore from a backup keeps the annotations, and not the status.
    let has_record = object.former_replicas.is_some() || object.former_requests.is_some();
    let restored = || {
        object
            .spec
            .as_ref()
            .ok()
            .filter(|_| has_record)
            .map(named_by)
    };
    recorded
        .or_else(restored)
        .or_else(|| kubeelasti::sleeping_objects(object))
}

/// The state in which the workload was left.
pub(crate) fn state_before(object: &ElastiService) -> Recorded {
    let status = &object.status;
    let inherited = kubeelasti::sleeping_objects(object).map(|_| Phase::Asleep);
    let asleep = status.condition(ASLEEP);
    let would_doze = status
        .dry_run_doze
        .as_ref()
        .is_some_and(|savings| savings.sleep.is_some());
    Recorded {
        phase: status.phase.or(inherited),
        outage: status.wake.as_ref().is_some_and(|wake| wake.outage),
        start_failed: status.failed_start.is_some(),
        former_replicas: status.former_replicas,
        served_ports: status.served_ports,
        overrules_triggers: asleep
            .is_some_and(|asleep| asleep.reason == Reason::SleepForced.name()),
        dry_run: status.dry_run.as_ref().map(|savings| match savings.sleep {
            Some(_) => DryRun::WouldBeAsleep,
            None if would_doze => DryRun::WouldBeDozing,
            None => DryRun::WouldBeAwake,
        }),
    }
}

/// What a status says of one trigger.
pub(crate) fn trigger_entry(status: &TriggerStatus) -> TriggerEntry<'_> {
    TriggerEntry {
        verdict: Verdict::named(&status.verdict).unwrap_or(Verdict::Unknown),
        reason: &status.reason,
        message: &status.message,
        since: status.since.as_ref().map(|since| clock::for_core(since.0)),
    }
}
