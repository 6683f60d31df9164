//! The state machine: the phase of a workload, and the steps that move it along.

mod facts;
mod hand_back;
mod manage;
mod outcome;
mod sleep_check;

pub(crate) use facts::Facts;
pub(crate) use outcome::Outcome;

use crate::{
    custody::Duty, reason::Reason, snapshot::Replicas, state::State, step::Step, time::Timer,
};

/// Moves `state` on, for an ElastiService that manages a workload.
pub(crate) fn advance(duty: Duty, facts: &Facts, state: &mut State, timer: &mut Timer) -> Outcome {
    let has_pod = state.outgoing_pods.has_lasting_pod(facts.workload, timer);
    let pods = if has_pod {
        facts::Pods::Ready
    } else {
        facts::Pods::NoneReady
    };
    if duty == Duty::HandBack {
        return hand_back::advance(facts, pods, state, timer);
    }

    match facts.workload.replicas {
        Replicas::Count(replicas) => manage::advance(facts, replicas, pods, state, timer),
        Replicas::Unknown => {
            // Nothing is changed on a guess, and the waits before a sleep start again.
            state.quiet_since = timer.now();
            state.published_since = None;
            Outcome::new(Reason::NoTarget)
        }
        Replicas::Missing => {
            state.reset(timer.now());
            let mut outcome = Outcome::new(Reason::NoTarget);
            // With nothing to wake, a refusal serves callers better than a long wait.
            if facts.published {
                outcome.steps.push(Step::Withdraw);
            }
            outcome
        }
    }
}
