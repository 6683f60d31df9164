//! Sums up the members' states as their group's.

use super::{
    facts::{Candidate, Claim},
    problem::GroupProblem,
};
use crate::service::{
    phase::Phase,
    status::{problem::Problem, reason::Reason},
};
use jiff::Timestamp;
use std::time::Duration;

/// A group that has not finished stopping in this time says that it is awake.
const LONGEST_SETTLING: Duration = Duration::from_mins(2);

/// Whether a member may have pods that we have not stopped.
fn is_up(member: &Candidate) -> bool {
    member.state.phase != Some(Phase::Asleep) && !member.state.has_reason(Reason::Suspended)
}

/// The group's phase, unless no member has one, and when that ends by itself.
pub(super) fn phase(members: &[&Candidate], now: Timestamp) -> (Option<Phase>, Option<Timestamp>) {
    let states = || members.iter().map(|member| &member.state);
    let any = |phase| states().any(|state| state.phase == Some(phase));
    // A member may turn unready while the others are being stopped.
    let is_waking = states().any(|state| {
        state.phase == Some(Phase::Waking) && !(state.is_outage && any(Phase::Asleep))
    });
    let settling = states().filter(|state| state.phase == Some(Phase::Settling));
    let settling_ends = settling
        .filter_map(|state| state.phase_since?.checked_add(LONGEST_SETTLING).ok())
        .min();

    if states().all(|state| state.phase.is_none()) {
        (None, None)
    } else if !members.iter().any(|member| is_up(member)) {
        (Some(Phase::Asleep), None)
    } else if is_waking {
        (Some(Phase::Waking), None)
    } else if !any(Phase::Awake)
        && !any(Phase::Dozing)
        && settling_ends.is_some_and(|end| now < end)
    {
        (Some(Phase::Settling), settling_ends)
    } else if any(Phase::Dozing) {
        (Some(Phase::Dozing), None)
    } else {
        (Some(Phase::Awake), None)
    }
}

/// `Ready`: the group's own problem, or else that of the member who most needs fixing.
pub(super) fn readiness(members: &[&Candidate], problem: Option<&GroupProblem>) -> Claim {
    let of_group = problem.map(|problem| Claim {
        is_true: false,
        reason: problem.name().into(),
        message: problem.to_string(),
    });
    let claims = members
        .iter()
        .map(|member| claim_of(member, member.state.ready.as_ref()));
    let worst = || {
        claims
            .filter(|claim| !claim.is_true)
            .min_by_key(|claim| !Problem::needs_fixing(&claim.reason))
    };
    of_group.or_else(worst).unwrap_or(Claim {
        is_true: true,
        reason: "Managed".into(),
        message: "nothing needs fixing".into(),
    })
}

/// `Asleep`: the reason of the member who keeps the group up, or else of its first.
pub(super) fn explanation(members: &[&Candidate], phase: Option<Phase>) -> Claim {
    // These say least about why the group is up, in that order.
    const WEAK: [Reason; 5] = [
        Reason::Cooldown,
        Reason::Idle,
        Reason::DependentsAwake,
        Reason::WouldSleep,
        Reason::Needed,
    ];
    let weakness = |member: &Candidate| {
        WEAK.iter()
            .position(|reason| member.state.has_reason(*reason))
    };
    match members
        .iter()
        .min_by_key(|member| (!is_up(member), weakness(member)))
    {
        Some(member) => Claim {
            is_true: phase == Some(Phase::Asleep),
            ..claim_of(member, member.state.asleep.as_ref())
        },
        None => Claim {
            is_true: false,
            reason: Reason::Unmanaged.name().into(),
            message: "it has no members; see the Ready condition".into(),
        },
    }
}

/// A member's condition, with the member's name put before its message.
fn claim_of(member: &Candidate, claim: Option<&Claim>) -> Claim {
    let claim = claim.cloned().unwrap_or(Claim {
        is_true: false,
        reason: "Starting".into(),
        message: "its ElastiService is being set up".into(),
    });
    Claim {
        message: format!("{} {}: {}", member.kind, member.name, claim.message),
        ..claim
    }
}
