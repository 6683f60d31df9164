//! Builds a group's status. It keeps the stored times that are still true.

use super::view::{NamespaceView, Workload};
use elasti_core::{
    Problem,
    group::{self, Layout, Member, MemberState},
};
use elasti_crds::{
    self as crds, ElastiGroupStatus, ElastiServiceStatus, GroupMember,
    conditions::{ASLEEP, READY},
};
use elasti_watch::ElastiGroup;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

pub(super) struct StatusBuilder<'a> {
    pub(super) group: &'a ElastiGroup,
    pub(super) layout: &'a Layout<'a>,
    pub(super) view: &'a NamespaceView<'a>,
    pub(super) now: &'a Time,
}

/// What a condition says.
struct Claim {
    is_true: bool,
    reason: String,
    message: String,
}

impl<'a> StatusBuilder<'a> {
    /// Each member's state, in the order of the layout.
    pub(super) fn member_states(&self) -> Vec<MemberState<'a>> {
        let state = |member: &Member| {
            let (workload, status) = (self.workload(member), self.status_of(member));
            let recorded = self.group.status.members.iter().find(|recorded| {
                recorded.name == workload.name
                    && recorded.kind == workload.kind.kind
                    && recorded.left_out.is_none()
            });
            let asleep = status.and_then(|status| status.condition(ASLEEP));
            MemberState {
                is_entrance: member.is_entrance,
                phase: status.and_then(|status| status.phase),
                reason: asleep.map_or("", |condition| &condition.reason),
                revision: workload.template.revision.as_deref(),
                recorded_revision: recorded.map(|recorded| recorded.revision.as_deref()),
            }
        };
        self.layout.members.iter().map(state).collect()
    }

    pub(super) fn build(&self, states: &[MemberState]) -> ElastiGroupStatus {
        let stored = &self.group.status;
        let phase = group::phase(states);
        let since = stored
            .phase_since
            .as_ref()
            .filter(|_| phase == stored.phase);
        let listed = |workload: &Workload| GroupMember {
            name: workload.name.into(),
            kind: workload.kind.kind.clone(),
            ..GroupMember::default()
        };
        let members = self.layout.members.iter().zip(states);
        let members = members.map(|(member, state)| GroupMember {
            phase: state.phase,
            elasti_service: Some(self.workload(member).elasti_service()),
            entrance: member.is_entrance,
            tier: Some(member.tier as i32),
            revision: state.revision.map(Into::into),
            ..listed(self.workload(member))
        });
        let left_out = self.layout.left_out.iter().map(|(index, why)| GroupMember {
            left_out: Some(why.to_string()),
            ..listed(&self.view.workloads[*index])
        });

        let running_job = self.view.running_job.filter(|_| !states.is_empty());
        ElastiGroupStatus {
            phase,
            phase_since: phase.map(|_| since.unwrap_or(self.now).clone()),
            observed_generation: Some(self.group.generation),
            conditions: vec![
                self.condition(READY, self.readiness()),
                self.condition(ASLEEP, self.explanation(states, phase)),
            ],
            members: members.chain(left_out).collect(),
            running_job: running_job.map(Into::into),
        }
    }

    /// The stored status with the layout's problem, for when the members cannot be worked out.
    pub(super) fn with_problem_only(&self) -> ElastiGroupStatus {
        let mut status = self.group.status.clone();
        status
            .conditions
            .retain(|condition| condition.type_ != READY);
        status
            .conditions
            .insert(0, self.condition(READY, self.readiness()));
        status
    }

    pub(super) fn workload(&self, member: &Member) -> &'a Workload<'a> {
        &self.view.workloads[member.workload]
    }

    fn status_of(&self, member: &Member) -> Option<&'a ElastiServiceStatus> {
        let name = self.workload(member).elasti_service();
        Some(&self.view.elasti_services.get(name.as_str())?.status)
    }

    /// A member's condition, with the member's name put before its message.
    fn claim_of(&self, member: &Member, type_: &str) -> Claim {
        let workload = self.workload(member);
        let condition = self
            .status_of(member)
            .and_then(|status| status.condition(type_));
        let message = condition.map_or("its ElastiService is being set up", |condition| {
            &condition.message
        });
        Claim {
            is_true: condition.is_some_and(|condition| condition.status == "True"),
            reason: condition
                .map_or("Starting", |condition| &condition.reason)
                .into(),
            message: format!("{} {}: {message}", workload.kind.kind, workload.name),
        }
    }

    fn readiness(&self) -> Claim {
        let of_group = self.layout.problem.as_ref().map(|problem| Claim {
            is_true: false,
            reason: problem.name().into(),
            message: problem.to_string(),
        });
        let members = self.layout.members.iter();
        let claims = members.map(|member| self.claim_of(member, READY));
        let unready = claims.filter(|claim| !claim.is_true);
        let worst = || unready.min_by_key(|claim| !Problem::needs_fixing(&claim.reason));
        of_group.or_else(worst).unwrap_or(Claim {
            is_true: true,
            reason: "Managed".into(),
            message: "nothing needs fixing".into(),
        })
    }

    fn explanation(&self, states: &[MemberState], phase: Option<crds::Phase>) -> Claim {
        match group::explaining_member(states) {
            Some(index) => Claim {
                is_true: phase == Some(crds::Phase::Asleep),
                ..self.claim_of(&self.layout.members[index], ASLEEP)
            },
            None => Claim {
                is_true: false,
                reason: "Unmanaged".into(),
                message: "it has no members; see the Ready condition".into(),
            },
        }
    }

    fn condition(&self, type_: &str, claim: Claim) -> Condition {
        let status = if claim.is_true { "True" } else { "False" };
        let stored = self.group.status.condition(type_);
        let unchanged = stored.filter(|stored| stored.status == status);
        Condition {
            type_: type_.into(),
            status: status.into(),
            reason: claim.reason,
            message: claim.message,
            observed_generation: Some(self.group.generation),
            last_transition_time: unchanged
                .map_or(self.now, |stored| &stored.last_transition_time)
                .clone(),
        }
    }
}
