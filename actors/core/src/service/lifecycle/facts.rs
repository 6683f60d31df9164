//! What the state machine reads: the snapshot, and what has been worked out from it once.

use super::{callers::CountedCallers, holds};
use crate::{
    application::needs::{GroupStanding, Standing},
    service::{
        custody::Duty,
        doze::policy::Depth,
        routing::{
            coverage::{Coverage, Reachability},
            headless,
            slices::{self, SliceDiff},
            withdrawal::Withdrawal,
        },
        snapshot::{
            Installation, JointReading, Managed, ResolverUsage, Service, Snapshot, Spec, Workload,
        },
        state::State,
        status::reason::{KeepAwake, Reason},
    },
    time::Timer,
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

pub(crate) struct Facts<'a, 'objects> {
    pub(crate) snapshot: &'a Snapshot<'objects>,
    pub(crate) managed: &'a Managed<'objects>,
    pub(crate) slices: SliceDiff<'objects>,
    /// DNS answers with the stand-in for every name of the headless Services.
    pub(crate) dns_lists_stand_ins: bool,
    pub(crate) coverage: Coverage,
    pub(crate) callers: CountedCallers,
    pub(crate) keep_awake: Option<KeepAwake>,
    /// Someone has asked for sleep without the cooldown.
    pub(crate) sleep_asked: bool,
    /// It has lost a dozing pod, or another member of its group has. It then sleeps without the cooldown too.
    pub(super) is_evicted: bool,
}

/// Whether the workload has a ready pod that no scale-down is about to remove.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Pods {
    Ready,
    NoneReady,
}

impl<'a, 'objects> Facts<'a, 'objects> {
    pub(crate) fn of(
        snapshot: &'a Snapshot<'objects>,
        managed: &'a Managed<'objects>,
        duty: Duty,
        state: &mut State,
        timer: &mut Timer,
    ) -> Self {
        let group = snapshot
            .standing
            .and_then(|standing| standing.group.as_ref());
        let has_lost_pod =
            state.doze.has_lost_pod() || group.is_some_and(|group| group.has_lost_pod);

        Self {
            snapshot,
            managed,
            is_evicted: has_lost_pod
                && state.doze.is_wanted()
                && snapshot.spec.depth == Depth::Zero,
            slices: slices::diff(snapshot, managed, duty),
            dns_lists_stand_ins: headless::dns_lists_all(snapshot, managed, state),
            coverage: match duty {
                // A dry run makes no stand-ins, so there is no telling.
                Duty::Observe => Coverage::Listening(Reachability::Reachable),
                _ => Coverage::of(snapshot, managed),
            },
            callers: CountedCallers::of(snapshot, &managed.workload, &mut state.own_callers, timer),
            keep_awake: holds::keep_awake(snapshot, timer),
            sleep_asked: holds::sleep_is_asked(snapshot, state.fulfilled_sleep_request),
        }
    }

    pub(super) fn installation(&self) -> &'a Installation<'objects> {
        &self.snapshot.installation
    }

    pub(super) fn spec(&self) -> &'a Spec<'objects> {
        &self.snapshot.spec
    }

    pub(super) fn workload(&self) -> &'a Workload<'objects> {
        &self.managed.workload
    }

    pub(super) fn standing(&self) -> Option<&'a Standing> {
        self.snapshot.standing
    }

    pub(super) fn group(&self) -> Option<&'a GroupStanding> {
        self.standing()?.group.as_ref()
    }

    /// Whether a Job keeps its group awake.
    pub(crate) fn has_job(&self) -> bool {
        self.group()
            .is_some_and(|group| group.running_job.is_some())
    }

    /// Whether it is to sleep without waiting for the cooldown.
    pub(super) fn skips_cooldown(&self) -> bool {
        self.sleep_asked || self.is_evicted
    }

    /// Whether some member of its group has been stopped.
    pub(super) fn is_group_stopping(&self) -> bool {
        self.group().is_some_and(|group| group.is_stopping)
    }

    pub(super) fn has_finalizer(&self) -> bool {
        self.snapshot.metadata.has_finalizer
    }

    /// Whether our slices differ from those that publishing would leave.
    pub(super) fn slices_differ(&self) -> bool {
        self.slices.next_write.is_some()
    }

    /// How long our slices stay once the workload has a ready pod. Every proxy must learn of the
    /// pod before it loses the resolvers, which takes as long as learning of the resolvers did.
    pub(super) fn overlap(&self) -> Duration {
        self.installation().settle_time.max(SHORTEST_OVERLAP)
    }

    /// A Service that is missing or broken must not take the resolvers from the others.
    pub(super) fn can_hold_callers(&self) -> bool {
        self.has_no_service() || self.managed.services.iter().any(Service::can_hold)
    }

    pub(super) fn any_service_usable(&self) -> bool {
        self.managed.services.iter().any(Service::is_usable) || !self.managed.headless.is_empty()
    }

    pub(super) fn any_service_missing(&self) -> bool {
        self.managed
            .services
            .iter()
            .any(|service| service.spec.is_none())
    }

    pub(super) fn any_service_unsupported(&self) -> bool {
        let mut specs = self
            .managed
            .services
            .iter()
            .filter_map(|service| service.spec.as_ref());
        specs.any(|spec| spec.unsupported.is_some())
            || self
                .managed
                .headless
                .iter()
                .any(|service| service.unsupported.is_some())
    }

    /// Whether no caller could come through a resolver, because the workload has no Service.
    pub(crate) fn has_no_service(&self) -> bool {
        self.managed.services.is_empty() && self.managed.headless.is_empty()
    }

    /// Whether each pod that the workload asks for, and that callers can name, is ready.
    pub(super) fn named_pods_are_ready(&self) -> bool {
        let replicas = self.workload().state.replicas();
        self.managed.headless.iter().all(|service| {
            let mut stand_ins = service
                .stand_ins
                .iter()
                .take(replicas.unsigned_abs() as usize);
            stand_ins.all(|stand_in| stand_in.hostname.is_none() || stand_in.has_ready_pod)
        })
    }

    /// Whether the cooldown starts again for as long as this wants the workload up. It does not for a
    /// trigger that will tell just when the use ended.
    pub(super) fn restarts_cooldown(&self, demand: Reason) -> bool {
        demand != Reason::TriggerBusy
            || !self
                .snapshot
                .triggers
                .reading
                .is_some_and(JointReading::is_exact)
    }

    /// Whether a member of its application that is in use needs it.
    pub(super) fn is_needed(&self) -> bool {
        self.standing()
            .is_some_and(|standing| standing.needed_by.is_some())
    }
}
