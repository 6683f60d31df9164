//! What a member of an application reports of itself.

use super::{
    custody::Duty,
    lifecycle::outcome::Outcome,
    phase::Phase,
    snapshot::{Mode, RunState, Snapshot, Workload},
    status::{problem::Problem, reason::Reason},
};
use crate::application::needs::{PodPresence, Progress, Rest, Usage};

/// The report of an ElastiService that manages nothing.
pub(crate) fn without_workload(snapshot: &Snapshot, problem: Option<Problem>) -> Usage {
    // Whoever has paused it may be using it, and its callers go straight to its pods.
    let is_paused = snapshot.spec.mode == Mode::Paused && !snapshot.metadata.deleting;
    Usage {
        in_use: is_paused,
        is_up: is_paused,
        is_direct: is_paused,
        rest: match snapshot.metadata.deleting {
            true => Rest::Quiet,
            false => Rest::Active,
        },
        // The workload that it names may well be running, and may need what the spec says.
        pods: match snapshot.metadata.deleting {
            true => PodPresence::Gone,
            false => PodPresence::Running,
        },
        progress: match snapshot.metadata.deleting {
            true => Progress::Settled,
            false => Progress::Unknown,
        },
        fault: problem.map(|problem| problem.name()),
        ..Usage::default()
    }
}

/// What a decision has found of a managed workload.
pub(crate) struct Decided<'a> {
    pub(crate) duty: Duty,
    pub(crate) phase: Option<Phase>,
    pub(crate) outcome: &'a Outcome,
    pub(crate) problem: Option<Problem<'a>>,
    /// Some slice of ours sends new connections to the resolvers, and will not for long.
    pub(crate) published: bool,
    pub(crate) caller_waiting: bool,
    pub(crate) rest: Rest,
    pub(crate) has_lost_pod: bool,
}

pub(crate) fn of(snapshot: &Snapshot, workload: &Workload, decided: &Decided) -> Usage {
    let sources = snapshot.resolvers.sources.iter();
    let mut caller_addresses: Vec<_> = sources.filter_map(|source| source.address).collect();
    caller_addresses.sort();
    caller_addresses.dedup();

    let fault = match decided.outcome.reason {
        reason @ (Reason::Suspended | Reason::Down) => Some(reason.name()),
        _ => decided
            .problem
            .filter(Problem::stops_wake)
            .map(|problem| problem.name()),
    };
    Usage {
        // A workload that is handed back or only watched runs, and cannot work without what it needs.
        in_use: decided.outcome.in_use
            || (decided.duty != Duty::Manage && workload.state != RunState::Missing),
        progress: decided.outcome.progress,
        rest: decided.rest,
        has_lost_pod: decided.has_lost_pod,
        is_idle_dry_run: decided.duty == Duty::Observe && !decided.outcome.in_use,
        caller_waiting: decided.caller_waiting,
        pods: match workload.state {
            RunState::Running(_) | RunState::Unknown => PodPresence::Running,
            RunState::Stopping => PodPresence::Draining,
            RunState::Missing if !workload.pod_addresses.is_empty() => PodPresence::Draining,
            RunState::Missing | RunState::Stopped => PodPresence::Gone,
        },
        is_up: matches!(decided.phase, Some(Phase::Awake | Phase::Settling)),
        is_direct: decided.phase == Some(Phase::Awake) && !decided.published,
        fault,
        pod_addresses: workload.pod_addresses.clone(),
        caller_addresses,
    }
}
