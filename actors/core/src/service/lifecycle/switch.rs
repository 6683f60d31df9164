//! What a workload that sleeps by a patch needs besides that patch.

use super::facts::Facts;
use crate::{
    service::{
        snapshot::{RunState, Suspension},
        state::State,
        status::reason::Reason,
        step::{Step, TargetStep},
    },
    time::{Time, Timer},
};
use std::time::Duration;

/// How long a tool such as Helm is given to write all of its objects.
const DEPLOY_TIME: Duration = Duration::from_secs(5);
/// How long a workload's controller is given to act on its being resumed.
const RESUME_TIME: Duration = Duration::from_secs(2);

/// Whether to put off resuming a member for which no caller is waiting. Its group may have been woken by the
/// first write of a deploy, and a later one may set the switch itself.
pub(super) fn awaits_deploy(
    facts: &Facts,
    demand: Option<Reason>,
    since: Time,
    timer: &mut Timer,
) -> bool {
    let is_unhurried = facts
        .standing()
        .is_some_and(|standing| standing.group.is_some() && !standing.caller_waiting);
    facts.workload().has_switch
        && demand == Some(Reason::Needed)
        && is_unhurried
        && !timer.has_passed(since + DEPLOY_TIME)
}

/// Whether to let another operator finish a stop before it is asked to start again. CloudNativePG stops its
/// primary first, and would fail over to a replica that is still there. A stop that is stuck gets half of
/// the callers' time.
pub(super) fn awaits_stop(facts: &Facts, since: Time, timer: &mut Timer) -> bool {
    let workload = facts.workload();
    workload.has_operator
        && workload.state == RunState::Stopping
        && !timer.has_passed(since + facts.spec().wake_timeout / 2)
}

/// Someone else has resumed the workload.
pub(super) fn remove_marker(facts: &Facts) -> Option<Step> {
    (facts.workload().suspension == Suspension::StaleMarker)
        .then_some(TargetStep::RemoveMarker.into())
}

/// Whether to put off [`release`]. A resumed CronJob starts its missed run at once. If Kubernetes 1.34 then meets
/// a conflict as it lists that Job in the status, it forgets the Job, and may run another beside it.
pub(super) fn awaits_controller(facts: &Facts, state: &mut State, timer: &mut Timer) -> bool {
    let workload = facts.workload();
    let is_resumed = workload.manages_switch && workload.state.is_running();
    state.resumed_at = is_resumed.then(|| state.resumed_at.unwrap_or(timer.now()));
    state
        .resumed_at
        .is_some_and(|at| !timer.has_passed(at + RESUME_TIME))
}

/// Helm 4 refuses to set a field that another manager has, so we give up those that we have patched.
pub(super) fn release(facts: &Facts) -> Option<Step> {
    facts
        .workload()
        .manages_switch
        .then_some(TargetStep::ReleaseSwitch.into())
}
