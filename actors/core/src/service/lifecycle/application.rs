//! What the rest of its application changes in a workload's cycle.
//!
//! A workload is *in use* while its own callers, triggers, cooldown or schedule would keep it awake.
//! Only that makes what it needs wanted. A wake for the sake of another member is no use, and starts
//! no cooldown. Otherwise the members would keep each other awake for ever.

use super::facts::Facts;
use crate::{
    service::{phase::Phase, state::State, status::reason::Reason},
    time::Timer,
};

/// What in the application wants the workload up, if anything does.
pub(super) fn demand(facts: &Facts) -> Option<Reason> {
    if facts.has_job() {
        Some(Reason::JobRunning)
    } else if facts.is_needed() {
        Some(Reason::Needed)
    } else {
        facts.callers.peer_is_held.then_some(Reason::PeerCall)
    }
}

/// What in the application keeps a workload that is up from Settling, without wanting a wake.
pub(super) fn obstacle(facts: &Facts) -> Option<Reason> {
    // A group's members settle together, and only then wait for their turns.
    let must_wait = match facts.group() {
        Some(group) => group.has_unknown_member,
        None => facts.standing()?.sleeps_after.is_some(),
    };
    must_wait
        .then_some(Reason::DependentsAwake)
        .or(facts.callers.peer_is_open.then_some(Reason::PeerCall))
}

/// Keeps a wake that waits for a dependency going after its caller has given up. The dependency
/// would otherwise be sent back to sleep before the caller's next try.
pub(super) fn unfinished_wake(facts: &Facts, state: &State, timer: &mut Timer) -> Option<Reason> {
    let wake = state.wake()?;
    let since = wake.put_off_since?;
    let is_own = |reason: &Reason| {
        !matches!(
            reason,
            Reason::Needed | Reason::PeerCall | Reason::JobRunning
        )
    };
    let reason = wake.reason.filter(is_own)?;
    (!timer.has_passed(since + facts.spec().wake_timeout)).then_some(reason)
}

/// Whether a stopped workload has to wait for a dependency before it starts.
pub(super) fn awaits_need(facts: &Facts) -> bool {
    facts
        .standing()
        .is_some_and(|standing| standing.starts_after.is_some())
}

/// Decides whether the cooldown applies, before it is checked. `own_demand` is not the application's.
pub(super) fn follow_use(
    facts: &Facts,
    observed: Phase,
    own_demand: Option<Reason>,
    state: &mut State,
    timer: &Timer,
) {
    if facts.standing().is_none() && !facts.spec().follows_dependents {
        state.cooldown.is_waived = false;
        return;
    }
    if observed == Phase::Asleep || (state.phase().is_none() && !facts.spec().has_triggers) {
        state.cooldown.is_waived = true;
    }

    // A new pod calls before its address is known to be the application's. So callers are passed
    // over while the workload is needed anyway, and nothing is settled while a dependent has pods.
    let last_call = facts.callers.outside.last_activity;
    let was_called = facts.callers.outside.held
        || last_call.is_some_and(|at| timer.now() < at + facts.spec().cooldown);
    // A group has a cooldown after each wake anyway, so it takes a doubtful caller for a user.
    let ungrouped = facts.standing().filter(|standing| standing.group.is_none());
    let was_called = was_called && ungrouped.is_none_or(|standing| standing.needed_by.is_none());
    let dependents_have_pods = ungrouped.is_some_and(|standing| standing.sleeps_after.is_some());
    state.cooldown.has_doubtful_caller = was_called && dependents_have_pods;

    let is_scaled_by_hand = state.phase() == Some(Phase::Asleep) && demand(facts).is_none();
    let is_used = (was_called && !dependents_have_pods)
        || own_demand.is_some_and(|reason| reason != Reason::Request)
        || is_scaled_by_hand
        || state.pods_unreachable;
    if is_used && observed != Phase::Asleep {
        state.cooldown.is_waived = false;
    }
}

/// Whether the workload is in use, given what of its own keeps it from sleeping.
pub(super) fn is_in_use(
    facts: &Facts,
    has_own_demand: bool,
    own_obstacle: Option<Reason>,
    state: &mut State,
) -> bool {
    if facts.standing().is_none() {
        return false;
    }
    let is_in_use = match own_obstacle {
        None | Some(Reason::AtZero) => {
            state.cooldown.is_waived = true;
            false
        }
        // These pass by themselves, so after a wake for another member they are no sign of use.
        Some(Reason::TriggerUnknown) if !facts.snapshot.triggers.any_needs_fixing() => {
            state.cooldown.applies()
        }
        Some(Reason::Cooldown | Reason::AfterOutage | Reason::NoReadyPod | Reason::Request) => {
            state.cooldown.applies()
        }
        Some(_) => true,
    };
    if facts.group().is_none() {
        return is_in_use;
    }
    // Whatever keeps one member up keeps up all. A stopped member's triggers may have nothing to read.
    let is_kept_up = own_obstacle.is_some() && !facts.workload().state.is_off();
    is_kept_up || has_own_demand || facts.has_job() || facts.callers.peer_is_held
}
