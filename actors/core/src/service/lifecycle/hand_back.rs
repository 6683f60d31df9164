//! Handing a workload back as it was found: awake, with KEDA running and none of our slices.

use super::{
    facts::{Facts, POD_WAIT, Pods},
    outcome::Outcome,
    replicas,
    stage::{Stage, Wake},
    switch,
};
use crate::{
    service::{
        custody,
        routing::withdrawal::Withdrawal,
        snapshot::{Keda, ResolverUsage, RunState, Suspension},
        state::State,
        status::reason::Reason,
        step::{Step, TargetStep},
        template,
    },
    time::Timer,
};
use std::time::Duration;

/// How long a deleted member's ElastiService waits for a workload that it has stopped, and that is missing.
const ABSENCE_WAIT: Duration = Duration::from_mins(5);

/// A restore or a replacement brings a sleeping workload back at zero, and only our record says that
/// it is meant to run. If other pods answer at its Services, it has a successor.
fn may_come_back(facts: &Facts, pods: Pods) -> bool {
    facts.spec().is_in_group
        && facts.workload().state == RunState::Missing
        && facts.workload().recorded_replicas.is_some()
        && pods == Pods::NoneReady
        && !facts.installation().releasing
}

pub(super) fn advance(facts: &Facts, pods: Pods, state: &mut State, timer: &mut Timer) -> Outcome {
    let now = timer.now();
    let workload = facts.workload();
    let services_stay = custody::services_stay(facts.snapshot, &facts.managed.names);
    let workload_goes_too = template::workload_goes_too(facts.snapshot);
    let mut outcome = Outcome::new(Reason::Leaving);
    state.published_since = None;

    state.cooldown.quiet_since = now;

    if workload.keda.is_paused_by_us() {
        outcome.steps.push(TargetStep::ResumeKeda.into());
    }
    let is_left_at_zero = replicas::is_others_zero(facts, state);
    let is_stopped_by_owner = workload.keda == Keda::PinnedByUser
        || workload.suspension == Suspension::ByOwner
        || is_left_at_zero;
    if workload.state.is_off() && !is_stopped_by_owner && !workload_goes_too {
        let replicas = state.wake_replicas(facts.spec().min_replicas);
        outcome.steps.push(TargetStep::ScaleUp(replicas).into());
    }
    outcome.steps.extend(switch::remove_marker(facts));
    let is_deleted = facts.snapshot.metadata.deleting;
    if !workload.state.is_off() && !is_deleted {
        outcome.steps.extend(replicas::record(facts, state, false));
    }
    let awaits_controller = switch::awaits_controller(facts, state, timer);
    let restored =
        outcome.steps.is_empty() && workload.former_requests.is_none() && !awaits_controller;
    if !awaits_controller {
        outcome.steps.extend(switch::release(facts));
    }

    let stage = match (pods, state.stage) {
        (Pods::Ready, Some(awake @ Stage::Awake { .. })) => awake,
        (Pods::Ready, _) => Stage::Awake {
            overlap_until: Some(now + facts.overlap()),
        },
        (Pods::NoneReady, _) => Stage::Waking(Wake {
            put_off_since: None,
            ..state.wake().unwrap_or_default()
        }),
    };
    if workload.state.is_known() && !is_left_at_zero {
        state.stage = Some(stage);
    }

    let began = *state.handing_back_since.get_or_insert(now);
    let gave_up = timer.has_passed(began + POD_WAIT);
    let overlapping = facts.slices.published
        && matches!(stage, Stage::Awake { overlap_until: Some(until) } if !timer.has_passed(until));
    // The workload that the spec named a moment ago has been woken, and may yet answer.
    let pod_may_come = workload.state != RunState::Missing
        || state
            .replaced_at
            .is_some_and(|at| !timer.has_passed(at + POD_WAIT));
    let holding_callers =
        facts.slices.published && facts.can_hold_callers() && pod_may_come && !workload_goes_too;
    let unreadable = workload.state == RunState::Unknown || workload.keda_unreadable;
    let pod_needed = overlapping || (holding_callers && pods == Pods::NoneReady);
    let waiting = unreadable || (pod_needed && !services_stay);

    if !restored || (waiting && !gave_up) {
        if holding_callers && facts.slices_differ() {
            outcome.steps.push(Step::Publish);
        }
    } else if services_stay {
        outcome.replaceable = true;
    } else if facts.slices.exists {
        // A connection with nothing in flight is not worth delaying a deletion for.
        outcome.withdrawal = Some(match pods {
            Pods::Ready if !gave_up => Withdrawal::Gradual {
                kept_for: ResolverUsage::Callers,
            },
            _ => Withdrawal::AtOnce,
        });
    } else if !(is_deleted && may_come_back(facts, pods) && !timer.has_passed(began + ABSENCE_WAIT))
    {
        outcome.handed_back = true;
        state.reset(now);
    }
    outcome
}
