//! `wake.restoreReplicas`: remembers how many replicas a workload ran with, for the next wake.

use super::facts::Facts;
use crate::service::{
    phase::Phase,
    snapshot::{Keda, RunState},
    state::State,
    status::reason::Reason,
};

/// Keeps the count up to date for as long as the workload runs.
pub(super) fn follow(facts: &Facts, observed: Phase, state: &mut State) {
    // A spec that cannot be read does not say that the count is no longer wanted.
    if !facts.spec().restores_replicas && facts.spec().error.is_none() {
        state.former_replicas = None;
    } else if facts.spec().restores_replicas
        && let RunState::Running(replicas) = facts.workload().state
    {
        let is_known = state.former_replicas.is_some();
        if observed == Phase::Awake || !is_known {
            state.former_replicas = Some(replicas);
        }
    }
}

/// Whether the status has the count, so that it would outlive this process.
pub(super) fn is_stored(facts: &Facts, state: &State) -> bool {
    state.former_replicas.is_none()
        || state.former_replicas == facts.workload().stored_former_replicas
}

/// The fewest replicas that the workload should have now.
pub(super) fn floor(facts: &Facts, state: &State) -> i32 {
    // KEDA may be first to raise it in a wake of ours. Whoever scales it up by hand chooses the count.
    let is_our_wake = state
        .wake()
        .and_then(|wake| wake.reason)
        .is_some_and(|reason| !matches!(reason, Reason::ScaledUp | Reason::NoReadyPod));
    if facts.workload().state.is_off() || (is_our_wake && facts.workload().keda != Keda::Inactive) {
        state.wake_replicas(facts.spec().min_replicas)
    } else {
        facts.spec().min_replicas
    }
}
