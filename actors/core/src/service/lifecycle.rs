//! The state machine: the phase of a workload, and the steps that move it along.

mod application;
pub(crate) mod callers;
mod down;
mod dry_run;
mod facts;
pub(crate) mod fight;
mod hand_back;
pub(crate) mod holds;
mod keda;
mod manage;
pub(crate) mod outcome;
pub(crate) mod outgoing_pods;
pub mod pod_listing;
mod replicas;
mod sleep_check;
pub(crate) mod stage;
mod switch;
mod triggers;
mod turn;

pub(crate) use facts::Facts;

use super::{
    custody::Duty,
    phase::Phase,
    routing::withdrawal::Withdrawal,
    snapshot::{Mode, RunState},
    state::State,
    status::reason::Reason,
    step::Step,
    template,
};
use crate::{application::needs::Progress, time::Timer};
use facts::{POD_WAIT, Pods, UNTIL_UNUSED};
use outcome::Outcome;

/// Moves `state` on, for an ElastiService that manages a workload.
pub(crate) fn advance(duty: Duty, facts: &Facts, state: &mut State, timer: &mut Timer) -> Outcome {
    let has_pod = state.outgoing_pods.has_lasting_pod(facts.workload(), timer);
    let pods =
        if has_pod && !awaits_named_pods(facts, state, timer) && !awaits_ports(facts, state, timer)
        {
            Pods::Ready
        } else {
            Pods::NoneReady
        };
    if duty == Duty::Observe {
        return dry_run::advance(facts, state, timer);
    }
    if state.dry_run.is_some() {
        state.reset(timer.now());
    }
    replicas::recall(facts, state);
    if duty == Duty::HandBack {
        return hand_back::advance(facts, pods, state, timer);
    }

    if replicas::is_stopped_by_owner(facts, state) {
        state.reset(timer.now());
        return Outcome {
            withdrawal: Some(Withdrawal::AtOnce),
            progress: Progress::Settled,
            ..Outcome::new(Reason::Suspended)
        };
    }

    match facts.workload().state {
        RunState::Running(_) | RunState::Stopping | RunState::Stopped => match facts.spec().mode {
            Mode::Down => down::advance(facts, state, timer),
            _ => manage::advance(facts, pods, state, timer),
        },
        RunState::Unknown => {
            // Nothing is changed on a guess, and the waits before a sleep start again.
            state.cooldown.quiet_since = timer.now();
            state.published_since = None;
            Outcome::new(Reason::NoTarget)
        }
        RunState::Missing => without_workload(facts, pods, state, timer),
    }
}

/// A caller may have named any pod of a StatefulSet. So a wake from sleep lasts until all are ready,
/// or until those callers have timed out.
fn awaits_named_pods(facts: &Facts, state: &State, timer: &mut Timer) -> bool {
    let wake = state.wake().unwrap_or_default();
    state.phase().is_some_and(Phase::is_proxied)
        && !wake.is_outage
        && !facts.named_pods_are_ready()
        && wake
            .starting_since
            .is_none_or(|since| !timer.has_passed(since + facts.spec().wake_timeout))
}

/// A member's Service may lead to other members' pods, or select on a label that pods get later. So
/// our slices stay until as many ports have a ready pod as had one before, or until the callers have timed out.
fn awaits_ports(facts: &Facts, state: &mut State, timer: &mut Timer) -> bool {
    let workload = facts.workload();
    if !facts.spec().is_in_group {
        return false;
    }
    let starting_since = state.wake().and_then(|wake| wake.starting_since);
    let is_overdue =
        starting_since.is_some_and(|since| timer.has_passed(since + facts.spec().wake_timeout));
    if is_overdue || !(facts.slices.published || state.phase().is_some_and(Phase::is_proxied)) {
        state.served_ports = Some(workload.served_ports);
    }
    workload.served_ports < state.served_ports.unwrap_or(1).min(workload.ports)
}

/// With nothing to wake, a refusal serves callers better than a long wait. But if the spec has just
/// been changed, the workload that it named before has been woken, and may yet answer them. And one
/// that has a template is about to be made again.
fn without_workload(facts: &Facts, pods: Pods, state: &mut State, timer: &mut Timer) -> Outcome {
    let replaced_at = match state.phase().is_some() && template::will_create(facts.snapshot) {
        true => Some(timer.now()),
        false => state.replaced_at,
    };
    state.reset(timer.now());
    state.replaced_at = replaced_at.filter(|at| !timer.has_passed(*at + POD_WAIT));

    let mut outcome = Outcome::new(Reason::NoTarget);
    outcome.progress = Progress::Settled;
    if state.replaced_at.is_none() || pods == Pods::Ready {
        outcome.withdrawal = Some(match pods {
            Pods::Ready => UNTIL_UNUSED,
            // Proxies fall back on terminating endpoints when no other is ready.
            Pods::NoneReady => Withdrawal::AtOnce,
        });
    } else if facts.slices.published && facts.slices_differ() && facts.can_hold_callers() {
        outcome.steps.push(Step::Publish);
    }
    outcome
}
