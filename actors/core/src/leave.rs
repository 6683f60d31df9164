//! Handing a workload back as it was found.

use crate::{decide::OVERLAP, *};
use std::time::Duration;

/// How long the resolvers keep holding callers for a workload that is being handed back.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);

pub(crate) fn leave(plan: &mut Plan, policy: &Policy, facts: &Facts, endpoint: bool, now: Time) {
    plan.reason = Reason::Leaving;
    plan.state.published_since = None;
    plan.state.quiet_since = now;
    let since = *plan.state.leaving_since.get_or_insert(now);
    let patient = !plan.passed(since + PATIENCE, now);

    plan.step_if(
        matches!(facts.keda, Keda::Paused | Keda::Pinned),
        Step::ResumeKeda,
    );
    let down = facts.target == Target::Replicas(0) && facts.keda != Keda::PinnedByUser;
    plan.step_if(down, Step::ScaleUp(policy.min_replicas));
    let restored = plan.steps.is_empty();

    if endpoint && plan.state.phase != Some(Phase::Awake) {
        plan.state.overlap_until = Some(now + OVERLAP);
    }
    if let Target::Replicas(_) = facts.target {
        plan.state.phase = Some(if endpoint {
            Phase::Awake
        } else {
            Phase::Waking
        });
    }
    let overlapping = facts.published
        && plan
            .state
            .overlap_until
            .is_some_and(|until| !plan.passed(until, now));
    let expected =
        facts.published && facts.service == Service::Usable && facts.target != Target::Missing;
    let waiting = facts.target == Target::Unknown || overlapping || (expected && !endpoint);
    if !restored || (waiting && patient) {
        plan.step_if(expected && facts.drifted, Step::Publish);
    } else if facts.published {
        plan.steps.push(Step::Withdraw);
    } else {
        plan.released = true;
        plan.state = State::new(None, false, now);
    }
}
