//! When KEDA is paused for a sleep, and when it may run again.

use super::facts::Facts;
use crate::{
    service::{
        phase::Phase,
        snapshot::Keda,
        state::State,
        step::{Step, TargetStep},
    },
    time::Timer,
};

/// The step that has to come before a scale-down.
pub(super) fn pause(facts: &Facts) -> Option<Step> {
    (facts.workload().keda == Keda::Running).then_some(TargetStep::PauseKeda.into())
}

/// `paused-replicas` makes KEDA scale the workload down, without our precondition on its version.
/// So this step is only for a workload that is at zero.
pub(super) fn pin(facts: &Facts) -> Option<Step> {
    (facts.workload().keda == Keda::Paused).then_some(TargetStep::PinKeda.into())
}

/// The step for a group's member that KEDA has taken to zero. KEDA rests while the group does, or its
/// polls of another member would wake that.
pub(super) fn follow_group(facts: &Facts, is_wanted: bool) -> Option<Step> {
    if is_wanted {
        facts
            .workload()
            .keda
            .is_paused_by_us()
            .then_some(TargetStep::ResumeKeda.into())
    } else {
        pause(facts)
            .filter(|_| facts.is_group_stopping())
            .or(pin(facts))
    }
}

/// The step for the ScaledObject of a workload that is meant to be up.
///
/// KEDA with a minimum of 0 takes the workload away as soon as it runs, since a caller of ours is
/// nothing to its triggers. So it is kept paused until the callers of a wake have been served.
pub(super) fn step(facts: &Facts, state: &State, timer: &mut Timer) -> Option<TargetStep> {
    let keda = facts.workload().keda;
    if facts.workload().keda_scales_to_zero() {
        let is_waking = state.phase() == Some(Phase::Waking);
        if keda == Keda::Pinned || (keda == Keda::Running && is_waking) {
            return Some(TargetStep::HoldKeda);
        }
        let is_serving = state
            .forwarding_since
            .is_some_and(|since| !timer.has_passed(since + facts.spec().wake_timeout));
        if is_waking || state.overlap_until().is_some() || facts.callers.any_held() || is_serving {
            return None;
        }
    }
    keda.is_paused_by_us().then_some(TargetStep::ResumeKeda)
}
