//! A snapshot, summed up for the state machine.

use crate::{
    coverage::Coverage,
    reason::KeepAwake,
    snapshot::{Callers, Installation, Reading, Service, Spec, Workload},
};
use std::time::Duration;

/// How long our slices stay once the workload has a ready pod. Ingress controllers batch their
/// updates for about this long, and must learn of the pod before they lose the resolvers.
pub(super) const OVERLAP: Duration = Duration::from_secs(2);

pub(crate) struct Facts<'a> {
    pub(crate) installation: &'a Installation<'a>,
    pub(crate) spec: &'a Spec<'a>,
    pub(crate) workload: &'a Workload<'a>,
    pub(crate) services: &'a [Service<'a>],
    pub(crate) has_finalizer: bool,
    /// Some slice of ours exists.
    pub(crate) published: bool,
    /// Our slices differ from those that publishing would leave.
    pub(crate) slices_differ: bool,
    pub(crate) coverage: Coverage,
    pub(crate) callers: Callers,
    pub(crate) reading: Option<Reading>,
    pub(crate) keep_awake: Option<KeepAwake>,
    /// Someone has asked for sleep without the cooldown.
    pub(crate) sleep_asked: bool,
}

/// Whether the workload has a ready pod that no scale-down is about to remove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pods {
    Ready,
    NoneReady,
}

impl Facts<'_> {
    pub(super) fn all_services_usable(&self) -> bool {
        self.services.iter().all(Service::is_usable)
    }

    pub(super) fn any_service_missing(&self) -> bool {
        self.services.iter().any(|service| service.spec.is_none())
    }

    pub(super) fn any_service_unsupported(&self) -> bool {
        let mut specs = self
            .services
            .iter()
            .filter_map(|service| service.spec.as_ref());
        specs.any(|spec| spec.unsupported.is_some())
    }
}
