//! Reads what KubeElasti left in a cluster, so that an upgrade from it wakes nothing.
//!
//! The core's module of the same name decides when its objects can go.

use crate::{names::named_by, phase};
use elasti_core::{DryRun, Phase, Reason, Recorded};
use elasti_crds::{Managed, conditions::ASLEEP};
use elasti_watch::{ElastiService, ScaledObject, Slice, SliceAuthor};
use std::rc::Rc;

/// KubeElasti's status has a mode, but neither a phase nor a list of managed objects.
fn left_asleep(object: &ElastiService) -> bool {
    object.status.mode.as_deref() == Some("proxy") && object.status.phase.is_none()
}

/// The objects that were being managed before this actor started, by us or by KubeElasti.
pub(crate) fn managed_before(object: &ElastiService) -> Option<Managed> {
    let inherited = || {
        object
            .spec
            .as_ref()
            .ok()
            .filter(|_| left_asleep(object))
            .map(named_by)
    };
    object.status.managed.clone().or_else(inherited)
}

/// The state in which we, or KubeElasti, left the workload.
pub(crate) fn state_before(object: &ElastiService) -> Recorded {
    let inherited = (left_asleep(object) && object.spec.is_ok()).then_some(Phase::Asleep);
    let asleep = object.status.condition(ASLEEP);
    Recorded {
        phase: object.status.phase.map(phase::from_stored).or(inherited),
        outage: object.status.wake.as_ref().is_some_and(|wake| wake.outage),
        start_failed: object.status.failed_start.is_some(),
        former_replicas: object.status.former_replicas,
        overrules_triggers: asleep.is_some_and(|own| own.reason == Reason::SleepForced.name()),
        dry_run: object.status.dry_run.as_ref().map(|own| match own.sleep {
            Some(_) => DryRun::WouldBeAsleep,
            None => DryRun::WouldBeAwake,
        }),
    }
}

/// KubeElasti's slice, among those of a Service.
pub(crate) fn their_slice(slices: &[Rc<Slice>]) -> Option<&Rc<Slice>> {
    slices
        .iter()
        .find(|slice| slice.author == SliceAuthor::KubeElasti)
}

/// Tells KubeElasti's pause of a ScaledObject from a user's. Neither has our marker.
#[derive(Default)]
pub(crate) struct InheritedPause {
    possible: bool,
}

impl InheritedPause {
    pub(crate) fn of(object: &ElastiService) -> Self {
        Self {
            possible: left_asleep(object),
        }
    }

    /// Whether KubeElasti made this pause. Once the ScaledObject has been seen in any other state,
    /// no later pause can be KubeElasti's.
    pub(crate) fn covers(&mut self, scaled_object: &ScaledObject) -> bool {
        self.possible &= scaled_object.paused
            && scaled_object.is_pinned_at_zero()
            && !scaled_object.paused_by_us;
        self.possible
    }
}
