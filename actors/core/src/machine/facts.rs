//! A snapshot, summed up for the state machine.

use crate::{
    coverage::Coverage,
    reason::KeepAwake,
    snapshot::{Callers, Installation, Reading, ResolverUsage, Service, Spec, Workload},
    withdrawal::Withdrawal,
};
use std::time::Duration;

/// The least time that our slices stay once the workload has a ready pod. Ingress controllers batch
/// their updates for about this long.
const SHORTEST_OVERLAP: Duration = Duration::from_secs(2);

/// How long the resolvers go on holding callers for a workload that has been handed back, while no
/// pod becomes ready. After that we let go anyway, so that a broken workload cannot block a deletion.
pub(super) const POD_WAIT: Duration = Duration::from_secs(60);

/// The withdrawal that cuts no connection.
pub(super) const UNTIL_UNUSED: Withdrawal = Withdrawal::Gradual {
    kept_for: ResolverUsage::IdleConnections,
};

pub(crate) struct Facts<'a> {
    pub(crate) installation: &'a Installation<'a>,
    pub(crate) spec: &'a Spec<'a>,
    pub(crate) workload: &'a Workload<'a>,
    pub(crate) services: &'a [Service<'a>],
    pub(crate) has_finalizer: bool,
    /// The spec names another workload, but the same Services.
    pub(crate) services_stay: bool,
    /// Some slice of ours exists.
    pub(crate) has_slices: bool,
    /// Some slice of ours has a ready endpoint.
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
    /// How long our slices stay once the workload has a ready pod. Every proxy must learn of the
    /// pod before it loses the resolvers, which takes as long as learning of the resolvers did.
    pub(super) fn overlap(&self) -> Duration {
        self.installation.settle_time.max(SHORTEST_OVERLAP)
    }

    pub(super) fn can_hold_callers(&self) -> bool {
        self.services.iter().all(Service::can_hold)
    }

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
