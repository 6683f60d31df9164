//! Builds a group's status. It keeps the stored times that are still true.

use super::facts::Look;
use elasti_core::group::{Claim, GroupFacts, GroupPlan, LeftOut, MAX_WORKLOADS, Member};
use elasti_crds::{
    ElastiGroupStatus, GroupMember,
    conditions::{ASLEEP, READY},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};

/// Room for every workload that a group may select, and for some Jobs and other kinds.
const MAX_LISTED: usize = MAX_WORKLOADS + 50;

pub(super) fn build(look: &Look, facts: &GroupFacts, plan: &GroupPlan) -> ElastiGroupStatus {
    let stored = &look.group.status;
    let ready = condition(look, READY, &plan.ready);
    if facts.blind_spot.is_some() {
        let conditions = [ready].into_iter().chain(stored.condition(ASLEEP).cloned());
        return ElastiGroupStatus {
            conditions: conditions.collect(),
            ..stored.clone()
        };
    }

    let listed = |kind: &str, name: &str, why: Option<LeftOut>| GroupMember {
        name: name.into(),
        kind: kind.into(),
        left_out: why.map(|why| why.to_string()),
        ..GroupMember::default()
    };
    let member = |member: &Member| {
        let workload = &facts.workloads[member.workload];
        GroupMember {
            phase: workload.state.phase,
            elasti_service: Some(workload.elasti_service.clone()),
            entrance: member.is_entrance,
            called: workload.state.has_had_caller,
            tier: Some(member.tier as i32),
            revision: workload.state.revision.map(Into::into),
            ..listed(workload.kind, workload.name, None)
        }
    };
    let left_out = plan.layout.left_out.iter().map(|&(index, why)| {
        let workload = &facts.workloads[index];
        let dozer = plan.layout.dozers.contains(&index).then_some(workload);
        GroupMember {
            phase: dozer.and_then(|dozer| dozer.state.phase),
            elasti_service: dozer.map(|dozer| dozer.elasti_service.clone()),
            ..listed(workload.kind, workload.name, Some(why))
        }
    });
    let stuck_jobs = plan
        .stuck_jobs
        .iter()
        .map(|name| listed("Job", name, Some(LeftOut::StuckJob)));
    let members = plan
        .layout
        .members
        .iter()
        .map(member)
        .chain(left_out)
        .chain(stuck_jobs);
    let since = stored
        .phase_since
        .clone()
        .filter(|_| plan.phase == stored.phase);
    let members: Vec<_> = members.take(MAX_LISTED).collect();
    let reserved = members.iter().filter_map(|member| {
        let name = member.elasti_service.as_deref()?;
        look.view.elasti_services.get(name)?.status.reserved
    });
    ElastiGroupStatus {
        reserved: reserved.reduce(|total, reserved| total.plus(reserved, 1.0)),
        phase: plan.phase,
        phase_since: plan.phase.map(|_| since.unwrap_or(Time(look.now))),
        observed_generation: Some(look.group.generation),
        conditions: vec![ready, condition(look, ASLEEP, &plan.asleep)],
        members,
        running_job: plan.running_job.map(Into::into),
    }
}

fn condition(look: &Look, type_: &str, claim: &Claim) -> Condition {
    let status = if claim.is_true { "True" } else { "False" };
    let unchanged = look
        .group
        .status
        .condition(type_)
        .filter(|stored| stored.status == status);
    Condition {
        type_: type_.into(),
        status: status.into(),
        reason: claim.reason.clone(),
        message: claim.message.clone(),
        observed_generation: Some(look.group.generation),
        last_transition_time: unchanged
            .map_or(Time(look.now), |stored| stored.last_transition_time.clone()),
    }
}
