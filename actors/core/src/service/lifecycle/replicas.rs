//! Remembers that a workload's zero is ours, and how many replicas it ran with before.
//!
//! Both are recorded in an annotation of the ElastiService before the scale-down. A backup keeps that,
//! and it outlasts the workload's absence. A workload that sleeps by a patch bears its own marker.

use super::{facts::Facts, stage::Stage};
use crate::service::{
    phase::Phase,
    snapshot::{Keda, RunState, Suspension},
    state::State,
    status::reason::Reason,
    step::Step,
};
use crate::time::Timer;
use std::time::Duration;

/// For this long after a wake, a zero is taken for a stale write. Argo CD, told to ignore `replicas`,
/// applies the count that it read before its sync, and the first write of that sync wakes the group.
const STALE_WRITE_TIME: Duration = Duration::from_mins(1);

/// Takes up the count from the record, since the status may be older or lost.
pub(super) fn recall(facts: &Facts, state: &mut State) {
    if facts.spec().restores_replicas {
        state.former_replicas = facts.workload().recorded_replicas.or(state.former_replicas);
    }
}

/// Keeps the count up to date for as long as the workload runs.
pub(super) fn follow(facts: &Facts, observed: Phase, state: &mut State) {
    // A spec that cannot be read does not say that the count is no longer wanted.
    if !facts.spec().restores_replicas && facts.spec().error.is_none() {
        state.former_replicas = None;
    } else if facts.spec().restores_replicas
        && let RunState::Running(replicas) = facts.workload().state
        && (observed == Phase::Awake || state.former_replicas.is_none())
    {
        state.former_replicas = Some(replicas);
    }
}

/// The write that the record needs. `is_ours` says that we have stopped the workload, or are about to.
pub(super) fn record(facts: &Facts, state: &State, is_ours: bool) -> Option<Step> {
    let (spec, workload) = (facts.spec(), facts.workload());
    let count = state
        .former_replicas
        .or(spec.is_in_group.then_some(spec.min_replicas));
    let wanted = count.filter(|_| is_ours && !workload.has_switch);
    (wanted != workload.recorded_replicas).then_some(Step::RecordReplicas(wanted))
}

/// Whether a member has been woken so lately that its record has to stay, and a zero is still ours.
pub(super) fn expects_stale_zero(facts: &Facts, state: &mut State, timer: &mut Timer) -> bool {
    let workload = facts.workload();
    let is_recorded = workload.recorded_replicas.is_some();
    if !is_recorded || !facts.spec().is_in_group || workload.keda_scales_to_zero() {
        state.raised_at = None;
        return false;
    }
    match state.stage {
        Some(Stage::Asleep) => state.raised_at = None,
        // A second scale-up does not put the end off, so an owner who insists on zero wins.
        Some(Stage::Waking(_)) if workload.state.is_running() => {
            state.raised_at.get_or_insert(timer.now());
        }
        _ => {}
    }
    state
        .raised_at
        .is_some_and(|at| !timer.has_passed(at + STALE_WRITE_TIME))
}

/// Whether someone else has taken a group's member to zero. Nobody has chosen that workload for
/// us, so we do not start it again.
pub(super) fn is_others_zero(facts: &Facts, state: &State) -> bool {
    let workload = facts.workload();
    let is_unrecorded = workload.recorded_replicas.is_none() && !workload.has_switch;
    // The phase shows a sleep whose record has been removed, or that release 0.3.0 began.
    let was_not_stopped_by_us = match state.stage {
        None | Some(Stage::Awake { .. }) => true,
        Some(Stage::Waking(wake)) => wake.starting_since.is_some(),
        Some(Stage::Settling) => false,
        Some(Stage::Asleep) => workload.keda_scales_to_zero() && state.former_replicas.is_none(),
    };
    facts.spec().is_in_group && workload.state.is_off() && is_unrecorded && was_not_stopped_by_us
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

/// Whether the workload has been stopped by someone whose choice stands. KEDA's zero is no such choice.
pub(super) fn is_stopped_by_owner(facts: &Facts, state: &State) -> bool {
    facts.workload().suspension == Suspension::ByOwner
        || (is_others_zero(facts, state) && !facts.workload().keda_scales_to_zero())
}
