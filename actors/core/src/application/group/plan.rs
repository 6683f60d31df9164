//! One look at one group.

use super::{
    facts::{Claim, GroupFacts, JobFacts, Nature},
    membership::{Layout, MAX_WORKLOADS, lay_out},
    problem::GroupProblem,
    summary,
};
use crate::service::phase::Phase;
use jiff::Timestamp;

/// The most groups in one namespace.
const MAX_GROUPS: usize = 16;

/// What a group should have, and say.
#[derive(Debug)]
pub struct GroupPlan<'a> {
    /// The members. It is empty if some of the namespace cannot be seen, and they then stay as they are.
    pub layout: Layout<'a>,
    /// The group's ElastiServices that are no longer wanted. Deleting one hands its workload back.
    pub surplus: Vec<&'a str>,
    /// A member that is new or has a new pod template. The group is then woken, so that the rollout can
    /// finish and be seen.
    pub deployed: Option<usize>,
    /// A Job that keeps the group awake.
    pub running_job: Option<&'a str>,
    /// The Jobs that have had the time to start, and have no running pod.
    pub stuck_jobs: Vec<&'a str>,
    /// The group's phase.
    pub phase: Option<Phase>,
    /// Its `Ready` condition.
    pub ready: Claim,
    /// Its `Asleep` condition.
    pub asleep: Claim,
    /// When the passing of time alone could next change the plan.
    pub look_again: Option<Timestamp>,
}

/// Plans a group. The result depends on nothing but the facts.
pub fn plan<'a>(facts: &GroupFacts<'a>) -> GroupPlan<'a> {
    let mut layout = match refusal(facts) {
        None if !facts.is_deleting => lay_out(facts),
        problem => Layout {
            problem,
            ..Layout::default()
        },
    };
    layout.problem = (facts
        .write_failure
        .map(|why| GroupProblem::WriteFailed(why.into())))
    .or(layout.problem)
    .or(facts.mode_error.clone().map(GroupProblem::InvalidSpec));

    let members: Vec<_> = layout
        .members
        .iter()
        .map(|member| &facts.workloads[member.workload])
        .collect();
    let dozers = layout.dozers.iter().map(|index| &facts.workloads[*index]);
    let is_surplus = |name: &&str| {
        let mut wanted = members.iter().copied().chain(dozers.clone());
        facts.blind_spot.is_none() && wanted.all(|workload| workload.elasti_service != **name)
    };
    // Forming the group is no deploy.
    let is_formed = members
        .iter()
        .any(|member| member.state.recorded_revision.is_some());
    let deployed = layout
        .members
        .iter()
        .map(|member| member.workload)
        .find(|workload| {
            let state = &facts.workloads[*workload].state;
            is_formed && state.recorded_revision != Some(state.revision)
        });

    let start_ends = |job: &JobFacts| {
        job.began
            .checked_add(facts.wake_timeout)
            .ok()
            .filter(|end| facts.now < *end)
    };
    let jobs = facts.jobs.iter().filter(|_| !members.is_empty());
    let (running, stuck): (Vec<&JobFacts>, Vec<_>) =
        jobs.partition(|job| job.is_running || start_ends(job).is_some());
    let starting = running
        .iter()
        .filter(|job| !job.is_running)
        .filter_map(|job| start_ends(job));
    let (phase, phase_ends) = summary::phase(&members, facts.now);
    GroupPlan {
        surplus: facts.written.iter().copied().filter(is_surplus).collect(),
        deployed,
        running_job: running.first().map(|job| job.name),
        stuck_jobs: stuck.iter().map(|job| job.name).collect(),
        phase,
        ready: summary::readiness(&members, layout.problem.as_ref()),
        asleep: summary::explanation(&members, phase),
        look_again: starting.chain(phase_ends).min(),
        layout,
    }
}

/// Why the group can have no members.
fn refusal(facts: &GroupFacts) -> Option<GroupProblem> {
    let selected = facts
        .workloads
        .iter()
        .filter(|workload| workload.is_selected && workload.nature != Nature::Other);
    if facts.is_protected {
        Some(GroupProblem::ProtectedNamespace)
    } else if facts.blind_spot.is_some() {
        facts.blind_spot.clone()
    } else if facts.older_groups >= MAX_GROUPS {
        Some(GroupProblem::OverLimit(format!(
            "its namespace has {MAX_GROUPS} older groups; delete some"
        )))
    } else if facts.spec_error.is_some() {
        facts.spec_error.clone().map(GroupProblem::InvalidSpec)
    } else {
        let why = || {
            format!(
                "it selects over {MAX_WORKLOADS} workloads, so all stay awake; narrow spec.selector"
            )
        };
        (selected.count() > MAX_WORKLOADS).then(|| GroupProblem::OverLimit(why()))
    }
}
