//! Asks the core when a workload will sleep, from its stored ElastiService alone.

use crate::{recovery::trigger_entry, runtime::clock};
use elasti_core::next_sleep::{Evidence, earliest};
use elasti_crds::{ElastiService, conditions::ASLEEP};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

/// The earliest time at which the workload can sleep, if it is only waiting for time to pass.
pub fn next_sleep(object: &ElastiService) -> Option<Timestamp> {
    let status = object.status.as_ref()?;
    let time = |time: &Option<Time>| time.as_ref().map(|time| clock::for_core(time.0));

    let next = earliest(&Evidence {
        phase: status.phase,
        phase_since: time(&status.phase_since),
        reason: status
            .condition(ASLEEP)
            .map_or("", |condition| &condition.reason),
        triggers: status.triggers.iter().map(trigger_entry).collect(),
        awake_until: object.awake_until().map(clock::for_core),
        cooldown: object.spec.cooldown().ok()?,
    })?;
    Timestamp::from_nanosecond(next.as_nanosecond()).ok()
}
