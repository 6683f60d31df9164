//! What a workload that sleeps by a patch needs besides that patch.

use super::facts::Facts;
use crate::{
    service::{
        snapshot::{RunState, Suspension},
        status::reason::Reason,
        step::{Step, TargetStep},
    },
    time::{Time, Timer},
};
use std::time::Duration;

/// How long a tool such as Helm is given to write all of its objects.
const DEPLOY_TIME: Duration = Duration::from_secs(5);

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

/// Helm 4 refuses to set a field that another manager has, so we give up those that we have patched.
pub(super) fn release(facts: &Facts) -> Option<Step> {
    facts
        .workload()
        .manages_switch
        .then_some(TargetStep::ReleaseSwitch.into())
}
