//! When the objects that KubeElasti left behind can be adopted or removed.

use super::{
    custody::Duty,
    lifecycle::outcome::Outcome,
    phase::Phase,
    snapshot::{Managed, Resolvers, Service},
    step::{Step, TargetStep},
};

/// The steps that take over what KubeElasti added to the managed objects.
pub(crate) fn steps(
    managed: &Managed,
    duty: Duty,
    phase: Option<Phase>,
    outcome: &Outcome,
) -> Vec<Step> {
    let mut steps = Vec::new();
    if managed.workload.keda_pause_inherited {
        steps.push(TargetStep::AdoptKedaPause.into());
    }

    for (index, service) in managed.services.iter().enumerate() {
        // Their slice keeps their resolvers running, so it stays until nobody needs those.
        let replaced = match phase {
            Some(Phase::Asleep) => outcome.settled || !service.can_hold(),
            // Their resolvers may be holding callers.
            Some(Phase::Waking) => false,
            _ => duty == Duty::Manage || outcome.handed_back,
        };
        if service.has_kubeelasti_slice && replaced {
            steps.push(Step::DeleteKubeElastiSlice { service: index });
        }
    }
    steps
}

/// Whether a KubeElasti resolver may still be forwarding to a Service's private twin.
///
/// They have no state stream, so any resolver pod that is not connected may be one of theirs.
pub(crate) fn may_use_private_service(service: &Service, resolvers: &Resolvers) -> bool {
    service.has_kubeelasti_slice
        || !resolvers.known
        || resolvers.pods.iter().any(|resolver| !resolver.connected)
}
