//! The mode state machine.

use crate::*;
use std::time::Duration;

/// How long our slices stay after the workload has an endpoint. Ingresses batch their updates for about this long.
pub(crate) const OVERLAP: Duration = Duration::from_secs(2);
/// How long a sleeping workload may be without a resolver before it is woken.
pub(crate) const RESOLVER_GRACE: Duration = Duration::from_secs(60);
/// A scale-down that is undone at once may never remove its pods. After this long they count again.
const DOOM: Duration = Duration::from_secs(10);
/// What is left of the cooldown when someone asks for sleep.
const QUIET: Duration = Duration::from_secs(2);
/// A sleep that someone else ends within this time was undone. GitOps tools reconcile at least this often by default.
const UNDO: Duration = Duration::from_secs(11 * 60);
/// After this many undone sleeps in a row, the next is put off by [`TRUCE`], which doubles up to five times.
const FIGHT: u32 = 3;
const TRUCE: Duration = Duration::from_secs(10 * 60);

/// Decides what to do about one ElastiService.
pub fn decide(policy: &Policy, facts: &Facts, state: &State, now: Time) -> Plan {
    let mut plan = Plan::new(state);
    let endpoint = has_endpoint(&mut plan, facts, now);
    match (facts.duty, facts.target) {
        (Duty::None, _) => {
            plan.state = State::new(None, false, now);
            plan.step_if(facts.finalizer, Step::RemoveFinalizer);
        }
        (Duty::Leave, _) => leave::leave(&mut plan, policy, facts, endpoint, now),
        (Duty::Manage, Target::Unknown) => {
            plan.reason = Reason::NoTarget;
            plan.state.quiet_since = now;
            plan.state.published_since = None;
        }
        (Duty::Manage, Target::Missing) => {
            // With nothing to wake, a refusal serves callers better than a long wait.
            plan.reason = Reason::NoTarget;
            plan.state = State::new(None, false, now);
            plan.step_if(facts.published, Step::Withdraw);
        }
        (Duty::Manage, Target::Replicas(replicas)) => {
            manage(&mut plan, policy, facts, replicas, endpoint, now)
        }
    }
    plan
}

/// Whether the workload has an endpoint that no scale-down is about to remove.
fn has_endpoint(plan: &mut Plan, facts: &Facts, now: Time) -> bool {
    if facts.target == Target::Replicas(0) {
        plan.state.doomed = (facts.endpoints.clone(), None);
        return false;
    }
    plan.state
        .doomed
        .0
        .retain(|pod| facts.endpoints.contains(pod));
    let until = *plan.state.doomed.1.get_or_insert(now + DOOM);
    if plan.state.doomed.0.is_empty() || plan.passed(until, now) {
        plan.state.doomed = (Vec::new(), None);
    }
    facts
        .endpoints
        .iter()
        .any(|pod| !plan.state.doomed.0.contains(pod))
}

fn manage(
    plan: &mut Plan,
    policy: &Policy,
    facts: &Facts,
    replicas: i32,
    endpoint: bool,
    now: Time,
) {
    plan.state.leaving_since = None;
    let verdict = track_triggers(plan, policy, facts, now);
    let demand = demand(plan, facts, verdict, now);
    let before = plan.state.phase;
    let up = match (replicas, endpoint, demand) {
        (0, _, None) => Phase::Asleep,
        (_, false, _) => Phase::Waking,
        (_, true, _) => Phase::Awake,
    };

    let arrived = before != Some(up) && (before, up) != (Some(Phase::Settling), Phase::Awake);
    if arrived || demand.is_some() || facts.open {
        plan.state.quiet_since = now;
    }
    plan.state.quiet_since = plan
        .state
        .quiet_since
        .max(facts.last_activity.unwrap_or_default().min(now));
    track_reach(plan, facts, before, now);
    track_fight(&mut plan.state, replicas, demand, now);

    let hindrance = match up {
        Phase::Asleep => Some(Reason::AtZero),
        _ => demand.or_else(|| hindrance(plan, policy, facts, verdict, now)),
    };
    let phase = if up == Phase::Awake && hindrance.is_none() {
        Phase::Settling
    } else {
        up
    };
    if (before, phase) == (Some(Phase::Settling), Phase::Awake) {
        plan.state.quiet_since = now;
    }
    enter(plan, phase, replicas, demand, now);
    plan.reason = plan.state.wake.or(hindrance).unwrap_or(Reason::Idle);

    let publish = wants_slices(plan, facts, phase, now);
    let covered = publish
        && facts.published
        && !facts.drifted
        && matches!(facts.resolvers, Resolvers::Listening(_));
    plan.state.published_since = covered.then(|| plan.state.published_since.unwrap_or(now));
    plan.settled = plan
        .state
        .published_since
        .is_some_and(|since| plan.passed(since + policy.settle, now));

    // A wake goes first, so that no other write's delay or failure can hold it up.
    if phase == Phase::Asleep {
        plan.step_if(facts.keda == Keda::Paused, Step::PinKeda);
    } else if hindrance.is_none() && plan.settled && facts.finalizer {
        // `paused-replicas` would make KEDA scale down without our precondition, so it is set only once Asleep.
        plan.step_if(facts.keda == Keda::Running, Step::PauseKeda);
        plan.steps.push(Step::ScaleToZero);
        plan.reason = Reason::Idle;
    } else {
        plan.step_if(
            matches!(facts.keda, Keda::Paused | Keda::Pinned),
            Step::ResumeKeda,
        );
        let pinned = facts.keda == Keda::PinnedByUser && !facts.held;
        plan.step_if(
            replicas < policy.min_replicas && !pinned,
            Step::ScaleUp(policy.min_replicas),
        );
    }
    plan.step_if(!facts.finalizer, Step::AddFinalizer);
    plan.step_if(publish && facts.drifted, Step::Publish);
    plan.step_if(!publish && facts.published, Step::Withdraw);
}

/// Follows the run of idle readings, and returns the verdict that holds now.
fn track_triggers(plan: &mut Plan, policy: &Policy, facts: &Facts, now: Time) -> Verdict {
    let current = facts
        .reading
        .filter(|&(_, at)| policy.has_triggers && !plan.passed(at + policy.reading_lifetime, now));
    plan.state.idle = match (current, plan.state.idle) {
        (Some((Verdict::Idle, at)), Some((first, latest)))
            if at <= latest + policy.reading_lifetime =>
        {
            Some((first, at))
        }
        (Some((Verdict::Idle, at)), _) => Some((at, at)),
        _ => None,
    };
    current.map_or(Verdict::Unknown, |(verdict, _)| verdict)
}

fn track_reach(plan: &mut Plan, facts: &Facts, before: Option<Phase>, now: Time) {
    match (before, facts.resolvers) {
        (Some(Phase::Settling), Resolvers::Listening(Reach::No)) => {
            plan.state.unreachable = true;
            plan.state.quiet_since = now;
        }
        (Some(Phase::Settling), Resolvers::Listening(Reach::Yes)) | (Some(Phase::Asleep), _) => {
            plan.state.unreachable = false
        }
        _ => {}
    }
}

fn track_fight(state: &mut State, replicas: i32, demand: Option<Reason>, now: Time) {
    if replicas == 0 && demand.is_none() {
        if matches!(state.phase, Some(Phase::Settling | Phase::Waking)) {
            state.slept_at = Some(now);
        }
    } else if let Some(slept_at) = state.slept_at.take() {
        state.undone = if demand.is_none() && now < slept_at + UNDO {
            state.undone + 1
        } else {
            0
        };
    }
}

/// What wants the workload up, if anything does.
fn demand(plan: &mut Plan, facts: &Facts, verdict: Verdict, now: Time) -> Option<Reason> {
    let alone = facts.resolvers == Resolvers::None && facts.service == Service::Usable;
    plan.state.no_resolver_since = alone.then(|| plan.state.no_resolver_since.unwrap_or(now));
    let stranded = plan
        .state
        .no_resolver_since
        .is_some_and(|since| plan.passed(since + RESOLVER_GRACE, now));
    (facts.held.then_some(Reason::Request))
        .or((facts.service == Service::Unsupported).then_some(Reason::Unsupported))
        .or(facts.keep_awake.map(Reason::KeepAwake))
        .or(stranded.then_some(Reason::NoResolver))
        .or((verdict == Verdict::Busy).then_some(Reason::Busy))
}

/// Why a workload that nothing wants still may not sleep.
fn hindrance(
    plan: &mut Plan,
    policy: &Policy,
    facts: &Facts,
    verdict: Verdict,
    now: Time,
) -> Option<Reason> {
    if facts.service == Service::Missing {
        return Some(Reason::NoService);
    }
    let pausable = !matches!(facts.keda, Keda::Unknown | Keda::PinnedByUser);
    let waiting = match facts.sleep_asked && !plan.state.unreachable {
        true => (!plan.passed(plan.state.quiet_since + QUIET, now)).then_some(Reason::Cooldown),
        false => cooldown(plan, policy, verdict, now),
    };
    (waiting.filter(|&reason| pausable || matches!(reason, Reason::NoTriggers | Reason::Unknown)))
        .or((!pausable).then_some(Reason::Keda))
        .or((!matches!(facts.resolvers, Resolvers::Listening(_))).then_some(Reason::NoResolver))
}

/// Why it has not been shown to be idle for long enough.
fn cooldown(plan: &mut Plan, policy: &Policy, verdict: Verdict, now: Time) -> Option<Reason> {
    if !policy.has_triggers {
        return Some(Reason::NoTriggers);
    }
    let (Verdict::Idle, Some((first, latest))) = (verdict, plan.state.idle) else {
        return Some(Reason::Unknown);
    };
    let truce = plan
        .state
        .undone
        .checked_sub(FIGHT)
        .map(|rounds| TRUCE * (1 << rounds.min(5)));
    let due = first.max(plan.state.quiet_since) + policy.cooldown + truce.unwrap_or_default();
    let over = plan.passed(due, now);
    // Only a reading from after the cooldown speaks for all of it.
    plan.wants_reading = over && latest < due;
    if !over || latest < due {
        let waiting = if truce.is_some() {
            Reason::Fight
        } else {
            Reason::Cooldown
        };
        return Some(if plan.state.unreachable {
            Reason::Unreachable
        } else {
            waiting
        });
    }
    None
}

fn enter(plan: &mut Plan, phase: Phase, replicas: i32, demand: Option<Reason>, now: Time) {
    let state = &mut plan.state;
    match (state.phase, phase) {
        (Some(Phase::Waking), Phase::Waking) => {}
        (before, Phase::Waking) => state.outage = before != Some(Phase::Asleep) && replicas > 0,
        (Some(Phase::Waking | Phase::Asleep), Phase::Awake) => {
            state.overlap_until = Some(now + OVERLAP)
        }
        _ => {}
    }
    if phase == Phase::Waking {
        let otherwise = if state.outage {
            Reason::Outage
        } else {
            demand.unwrap_or(Reason::ScaledUp)
        };
        state.wake.get_or_insert(otherwise);
    } else {
        (state.wake, state.outage) = (None, false);
    }
    state.phase = Some(phase);
}

fn wants_slices(plan: &mut Plan, facts: &Facts, phase: Phase, now: Time) -> bool {
    plan.state.overlap_until = plan
        .state
        .overlap_until
        .filter(|&until| phase == Phase::Awake && !plan.passed(until, now));
    facts.service == Service::Usable
        && match phase {
            Phase::Awake => facts.published && plan.state.overlap_until.is_some(),
            // Published, the resolvers get a share of the traffic, so they must first be able to pass it on.
            Phase::Settling => facts.resolvers == Resolvers::Listening(Reach::Yes),
            Phase::Asleep | Phase::Waking => true,
        }
}
