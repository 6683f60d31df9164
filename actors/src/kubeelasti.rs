//! Reads what KubeElasti left in a cluster, so that an upgrade from it wakes nothing.
//!
//! The core's module of the same name decides when its objects can go.

use crate::spec::names::named_by;
use elasti_core::keda::InheritedPause;
use elasti_crds::Managed;
use elasti_watch::{ElastiService, Slice, SliceAuthor};
use std::rc::Rc;

/// KubeElasti's status has a mode, but neither a phase nor a list of managed objects.
fn left_asleep(object: &ElastiService) -> bool {
    object.status.mode.as_deref() == Some("proxy") && object.status.phase.is_none()
}

/// The objects that KubeElasti left asleep, if it did.
pub(crate) fn sleeping_objects(object: &ElastiService) -> Option<Managed> {
    let spec = object.spec.as_ref().ok()?;
    left_asleep(object).then(|| named_by(spec))
}

/// Whether a pause of the workload's ScaledObject can be KubeElasti's.
pub(crate) fn inherited_pause(object: &ElastiService) -> InheritedPause {
    match left_asleep(object) {
        true => InheritedPause::Possible,
        false => InheritedPause::RuledOut,
    }
}

/// KubeElasti's slice, among those of a Service.
pub(crate) fn their_slice(slices: &[Rc<Slice>]) -> Option<&Rc<Slice>> {
    slices
        .iter()
        .find(|slice| slice.author == SliceAuthor::KubeElasti)
}
