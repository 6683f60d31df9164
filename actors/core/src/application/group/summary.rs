//! Sums up the members' states as their group's.

use crate::service::{phase::Phase, status::reason::Reason};

/// What a member's ElastiService, its workload and its group's stored status say of it.
#[derive(Clone, Copy, Debug, Default)]
pub struct MemberState<'a> {
    /// People use the group through it.
    pub is_entrance: bool,
    /// The member's phase.
    pub phase: Option<Phase>,
    /// The reason of its `Asleep` condition.
    pub reason: &'a str,
    /// A hash of its pod template.
    pub revision: Option<&'a str>,
    /// The hash that the group's status has, if that lists it as a member.
    pub recorded_revision: Option<Option<&'a str>>,
}

/// The group's phase, unless no member has one.
pub fn phase(members: &[MemberState]) -> Option<Phase> {
    let any = |phase| members.iter().any(|member| member.phase == Some(phase));
    let any_entrance = |phase| {
        let mut members = members.iter();
        members.any(|member| member.is_entrance && member.phase == Some(phase))
    };
    if any_entrance(Phase::Awake) || any_entrance(Phase::Waking) {
        Some(match any(Phase::Waking) {
            true => Phase::Waking,
            false => Phase::Awake,
        })
    } else if any(Phase::Awake) || any(Phase::Waking) || any(Phase::Settling) {
        Some(Phase::Settling)
    } else {
        any(Phase::Asleep).then_some(Phase::Asleep)
    }
}

/// The member whose reason explains the group's phase: the first that is up for a reason of its own.
pub fn explaining_member(members: &[MemberState]) -> Option<usize> {
    let follows = |reason: &str| {
        let of_followers = [Reason::Needed, Reason::DependentsAwake, Reason::WouldSleep];
        of_followers
            .iter()
            .any(|follower| follower.name() == reason)
    };
    (0..members.len()).min_by_key(|index| {
        let member = &members[*index];
        let is_up = member.phase.is_some_and(|phase| phase != Phase::Asleep);
        (!is_up, is_up && follows(member.reason))
    })
}

/// A member that is new or has a new pod template. The group is then woken, so that the rollout can
/// finish and be seen. Forming the group is no deploy.
pub fn deployed_member(members: &[MemberState]) -> Option<usize> {
    let is_formed = members
        .iter()
        .any(|member| member.recorded_revision.is_some());
    let mut members = members.iter();
    members.position(|member| is_formed && member.recorded_revision != Some(member.revision))
}
