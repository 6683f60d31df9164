//! Handing a workload back as it was found: awake, with KEDA running and none of our slices.

use super::{
    facts::{Facts, OVERLAP, Pods},
    outcome::Outcome,
};
use crate::{
    phase::Phase,
    reason::Reason,
    snapshot::{Keda, Replicas},
    state::State,
    step::{Step, TargetStep},
    time::Timer,
};
use std::time::Duration;

/// How long the resolvers go on holding callers while no pod becomes ready. After that we let go
/// anyway, so that a broken workload cannot block a deletion.
const POD_WAIT: Duration = Duration::from_secs(60);

pub(super) fn advance(facts: &Facts, pods: Pods, state: &mut State, timer: &mut Timer) -> Outcome {
    let now = timer.now();
    let workload = facts.workload;
    let mut outcome = Outcome::new(Reason::Leaving);
    state.published_since = None;
    state.quiet_since = now;

    if workload.keda.is_paused_by_us() {
        outcome.steps.push(TargetStep::ResumeKeda.into());
    }
    if workload.replicas == Replicas::Count(0) && workload.keda != Keda::PinnedByUser {
        outcome
            .steps
            .push(TargetStep::ScaleUp(facts.spec.min_replicas).into());
    }
    let restored = outcome.steps.is_empty();

    if pods == Pods::Ready && state.phase != Some(Phase::Awake) {
        state.overlap_until = Some(now + OVERLAP);
    }
    if let Replicas::Count(_) = workload.replicas {
        state.phase = Some(match pods {
            Pods::Ready => Phase::Awake,
            Pods::NoneReady => Phase::Waking,
        });
    }

    let began = *state.handing_back_since.get_or_insert(now);
    let gave_up = timer.has_passed(began + POD_WAIT);
    let overlapping = facts.published
        && state
            .overlap_until
            .is_some_and(|until| !timer.has_passed(until));
    let holding_callers =
        facts.published && facts.all_services_usable() && workload.replicas != Replicas::Missing;
    let waiting = workload.replicas == Replicas::Unknown
        || overlapping
        || (holding_callers && pods == Pods::NoneReady);

    if !restored || (waiting && !gave_up) {
        if holding_callers && facts.slices_differ {
            outcome.steps.push(Step::Publish);
        }
    } else if facts.published {
        outcome.steps.push(Step::Withdraw);
    } else {
        outcome.handed_back = true;
        state.reset(now);
    }
    outcome
}
