//! Chooses what the status conditions say.

use super::{
    problem::{Problem, ResolverService, TriggerMessage},
    reason::{KeepAwake, Reason},
};
use crate::triggers::WORKING;
use crate::{
    service::{
        custody::Duty,
        doze::{obstacle::Note, policy::Depth},
        routing::coverage::{self, Coverage},
        snapshot::{
            Caller, HeadlessService, Keda, Managed, Mode, RunState, Service, Snapshot,
            TriggerEntry, WatchFailure,
        },
        step::Step,
        template,
    },
    triggers::verdict::Verdict,
};
use jiff::Timestamp;
use std::fmt;

/// The most warnings that the `Warning` condition lists.
const MAX_WARNINGS: usize = 8;

/// The content of the three conditions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Conditions<'a> {
    /// `Ready`: the first thing that needs fixing, if anything does.
    pub problem: Option<Problem<'a>>,
    /// `problem` is only that the actor has not heard from the resolvers yet. After a restart
    /// that is no news, so a stored condition for the same spec and phase should stay.
    pub problem_is_provisional: bool,
    /// `Asleep`: why the workload is in its phase.
    pub explanation: Explanation<'a>,
    /// `explanation` is only that the actor has not read the triggers yet. The same applies.
    pub explanation_is_provisional: bool,
    /// `Warning`: what works, but looks like a mistake.
    pub warnings: &'a [String],
    /// `Warning`: a pod that has come back from a doze, and whose node has no room for its requests.
    pub deferred_pod: Option<&'a str>,
}

/// A reason, and what lies behind it. Its `Display` is the `Asleep` condition's message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Explanation<'a> {
    /// The reason.
    pub reason: Reason,
    trigger: Option<TriggerMessage<'a>>,
    awake_until: Option<Timestamp>,
    caller: Option<Caller>,
    /// The dependent that keeps it awake, and the dependency that its start waits for.
    dependent: Option<&'a str>,
    awaited_need: Option<&'a str>,
    job: Option<&'a str>,
    awaited_node: Option<&'a str>,
    doze: Note<'a>,
    is_dry_run: bool,
}

impl fmt::Display for Explanation<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.reason.meaning())?;
        if let Some(trigger) = self.trigger {
            write!(out, "; {trigger}")?;
        }
        if let Some(Caller { address, port }) = self.caller {
            write!(out, "; one is from {address} to port {port}")?;
        }
        if let Some(name) = self.dependent {
            write!(out, "; see ElastiService {name}")?;
        }
        if let Some(name) = self.awaited_need {
            write!(out, "; it starts once ElastiService {name} is ready")?;
        }
        if let Some(name) = self.job {
            write!(out, "; see Job {name}")?;
        }
        if let Some(why) = self.awaited_node {
            write!(out, "; {why}")?;
        }
        write!(out, "{}", self.doze)?;
        if self.is_dry_run {
            out.write_str("; in the mode DryRun nothing is changed")?;
        }
        if let Some(until) = self.awake_until {
            write!(
                out,
                "; the annotation elasti.truefoundry.com/awake-until is {until}"
            )?;
        }
        Ok(())
    }
}

/// What the rest of the decision has found.
pub(crate) struct Findings<'a, 'b> {
    pub(crate) duty: Duty,
    pub(crate) reason: Reason,
    pub(crate) steps: &'b [Step],
    pub(crate) coverage: Coverage,
    pub(crate) sleep_asked: bool,
    /// The workload is expected to start a pod.
    pub(crate) starting_pods: bool,
    /// The workload's last start gave no ready pod in time.
    pub(crate) start_failed: bool,
    /// The workload's wake is waiting for a dependency.
    pub(crate) awaits_need: bool,
    /// One of the outside callers whose connections are open.
    pub(crate) open_caller: Option<Caller>,
    pub(crate) autoscaler_problem: Option<Problem<'a>>,
    pub(crate) doze: Note<'a>,
}

pub(crate) fn choose<'a>(snapshot: &Snapshot<'a>, findings: &Findings<'a, '_>) -> Conditions<'a> {
    let problem = first_problem(snapshot, findings);
    let passing = problem.is_some_and(|problem| !Problem::needs_fixing(problem.name()));
    let warnings = snapshot.spec.warnings;
    Conditions {
        problem,
        problem_is_provisional: passing && findings.coverage == Coverage::Unknown,
        explanation: explain(snapshot, findings),
        explanation_is_provisional: findings.doze.is_provisional
            || (findings.reason == Reason::TriggerUnknown
                && snapshot.spec.is_polled()
                && snapshot.triggers.reading.is_none()),
        deferred_pod: findings.doze.deferred_pod,
        warnings: &warnings[..warnings.len().min(MAX_WARNINGS)],
    }
}

fn explain<'a>(snapshot: &Snapshot<'a>, findings: &Findings<'a, '_>) -> Explanation<'a> {
    let standing = snapshot.standing;
    let starting = snapshot.managed.as_ref().filter(|_| findings.starting_pods);
    let mut explanation = Explanation {
        reason: findings.reason,
        trigger: None,
        awake_until: None,
        caller: None,
        dependent: None,
        job: None,
        awaited_node: starting.and_then(|managed| managed.workload.awaited_node),
        doze: findings.doze,
        is_dry_run: findings.duty == Duty::Observe,
        awaited_need: standing
            .filter(|_| findings.awaits_need)
            .and_then(|standing| standing.starts_after.as_deref()),
    };
    match findings.reason {
        Reason::Idle if findings.sleep_asked => explanation.reason = Reason::SleepAsked,
        Reason::TriggerUnknown if snapshot.triggers.entries.is_empty() => {
            explanation.reason = Reason::TriggersUnread;
        }
        Reason::TriggerUnknown => {
            explanation.trigger =
                first_trigger(snapshot, |entry| entry.verdict == Verdict::Unknown);
        }
        Reason::TriggerBusy => {
            explanation.trigger = first_trigger(snapshot, |entry| entry.verdict == Verdict::Busy);
            if explanation
                .trigger
                .is_some_and(|trigger| trigger.reason == WORKING)
            {
                explanation.reason = Reason::Working;
            }
        }
        Reason::KeepAwake(KeepAwake::Requested) => {
            explanation.awake_until = snapshot.metadata.awake_until
        }
        Reason::OpenConnection => explanation.caller = findings.open_caller,
        Reason::Needed => {
            explanation.dependent = standing.and_then(|standing| standing.needed_by.as_deref());
        }
        Reason::JobRunning => {
            explanation.job =
                standing.and_then(|standing| standing.group.as_ref()?.running_job.as_deref());
        }
        Reason::DependentsAwake => {
            explanation.dependent = standing.and_then(|standing| standing.sleeps_after.as_deref());
        }
        _ => {}
    }
    explanation
}

fn first_trigger<'a>(
    snapshot: &Snapshot<'a>,
    wanted: impl Fn(&TriggerEntry) -> bool,
) -> Option<TriggerMessage<'a>> {
    let entries = &snapshot.triggers.entries;
    let index = entries.iter().position(wanted)?;
    Some(TriggerMessage {
        index,
        reason: entries[index].reason,
        message: entries[index].message,
    })
}

/// The problems are tried in the order in which a user should fix them.
fn first_problem<'a>(snapshot: &Snapshot<'a>, findings: &Findings<'a, '_>) -> Option<Problem<'a>> {
    if snapshot.installation.releasing {
        return Some(Problem::Released);
    }
    if let Some(why) = snapshot.no_room.or(snapshot.over_limit) {
        return Some(Problem::OverLimit { why });
    }
    if let Some(rival) = snapshot.rival {
        return Some(if rival.leaving {
            Problem::RivalHandingBack(rival)
        } else {
            Problem::Conflict(rival)
        });
    }

    let spec_error = snapshot.spec.error.or(snapshot.spec.setting_error);
    let invalid_spec = spec_error.map(|error| Problem::InvalidSpec { error });
    let failed_write = failed_write(snapshot, findings.steps);
    let template = template::problem(snapshot);
    let creating = template::will_create(snapshot).then_some(Problem::ApplyingTemplate);
    let (Some(managed), Duty::Manage | Duty::Observe) = (&snapshot.managed, findings.duty) else {
        let unfinished = (findings.reason != Reason::Paused).then_some(Problem::HandingBack);
        return failed_write
            .or(invalid_spec)
            .or(template)
            .or(creating)
            .or(unfinished);
    };

    let fight = match findings.reason {
        Reason::ScaleFight => Some(Problem::ScaleFight(managed.names.target)),
        Reason::WakeLoop => Some(Problem::WakeLoop(managed.names.target)),
        _ => None,
    };
    let wanted = snapshot.spec.min_replicas;
    let minimum = managed.workload.autoscaler_minimum;
    let low_minimum = minimum.filter(|minimum| minimum.replicas < wanted);

    invalid_spec
        .or(failed_write)
        .or(template)
        .or(creating.filter(|_| managed.workload.state == RunState::Missing))
        .or_else(|| target_problem(managed))
        .or_else(|| managed.headless.iter().find_map(headless_problem))
        .or_else(|| managed.services.iter().find_map(service_problem))
        .or(managed
            .policy_failure
            .map(|why| Problem::PolicyNotMirrored { why }))
        .or_else(|| resolver_problem(snapshot, managed, findings))
        .or_else(|| start_problem(managed, findings))
        .or_else(|| loss_problem(snapshot, managed, findings))
        .or_else(|| keda_problem(managed))
        .or(findings.autoscaler_problem)
        .or(low_minimum.map(|minimum| Problem::AutoscalerMinimumTooLow { minimum, wanted }))
        .or(fight)
        .or_else(|| {
            let standing = snapshot
                .standing
                .filter(|_| snapshot.spec.mode != Mode::Down);
            standing?.broken_need.as_ref().map(Problem::BrokenNeed)
        })
        .or_else(|| {
            let trigger = first_trigger(snapshot, |entry| entry.needs_fixing());
            let trigger = trigger.filter(|_| snapshot.spec.mode != Mode::Down);
            trigger.map(Problem::TriggerUnknown)
        })
}

/// A write that has failed and is still needed. The status cannot report its own failure.
fn failed_write<'a>(snapshot: &Snapshot<'a>, steps: &[Step]) -> Option<Problem<'a>> {
    let retries = snapshot.writes.retrying.iter();
    retries
        .filter(|retry| retry.step != Step::WriteStatus && steps.contains(&retry.step))
        .find_map(|retry| {
            Some(Problem::WriteFailed {
                step: retry.step,
                error: retry.error?,
            })
        })
}

fn target_problem<'a>(managed: &Managed<'a>) -> Option<Problem<'a>> {
    let target = managed.names.target;
    match (managed.workload.state, managed.workload.watch_failure) {
        (state, _) if state.is_known() => {
            let why = managed.workload.pods_unknown?;
            Some(Problem::PodsUnknown { target, why })
        }
        (_, Some(WatchFailure::UnknownKind)) => Some(Problem::TargetKindUnknown(target)),
        (RunState::Missing, _) => Some(Problem::TargetNotFound(target)),
        (_, Some(WatchFailure::Forbidden)) => Some(Problem::TargetForbidden(target)),
        (_, Some(WatchFailure::Other(error))) => Some(Problem::TargetUnreadable { target, error }),
        (_, None) => Some(Problem::ReadingTarget(target)),
    }
}

fn headless_problem<'a>(observed: &HeadlessService<'a>) -> Option<Problem<'a>> {
    Some(Problem::UnsupportedService {
        service: observed.name,
        why: observed.unsupported?,
    })
}

fn service_problem<'a>(observed: &Service<'a>) -> Option<Problem<'a>> {
    let service = observed.name;
    let Some(spec) = &observed.spec else {
        return Some(Problem::ServiceNotFound { service });
    };
    if let Some(why) = spec.unsupported.map(|unsupported| unsupported.why) {
        return Some(Problem::UnsupportedService { service, why });
    }
    let why = observed.port_shortage?;
    Some(Problem::NoResolverPort { service, why })
}

fn resolver_problem<'a>(
    snapshot: &Snapshot<'a>,
    managed: &Managed<'a>,
    findings: &Findings,
) -> Option<Problem<'a>> {
    let resolvers = ResolverService {
        namespace: snapshot.installation.resolver_namespace,
        name: snapshot.installation.resolver_service,
    };
    let usable = || {
        snapshot
            .resolvers
            .pods
            .iter()
            .filter(|resolver| resolver.usable)
    };
    let lacks_family = |service: &&Service| {
        let mut families = service.spec.iter().flat_map(|spec| &spec.families);
        families.any(|family| usable().all(|resolver| resolver.address(*family).is_none()))
    };
    // One that is there, and has yet to open the port, needs no fix.
    let node_lacks_resolver = |service: &Service<'a>| {
        let node = coverage::uncovered_node(snapshot, service)?;
        let service = service.name;
        let has_none = usable().all(|resolver| resolver.node != Some(node));
        has_none.then_some(Problem::NodeLacksResolver { service, node })
    };

    match findings.coverage {
        Coverage::Nobody if usable().next().is_none() => Some(Problem::NoUsableResolver(resolvers)),
        Coverage::Nobody => Some(match managed.services.iter().find(lacks_family) {
            Some(service) => Problem::ResolversLackFamily {
                service: service.name,
                resolvers,
            },
            None => {
                let lacking = managed.services.iter().find_map(node_lacks_resolver);
                lacking.unwrap_or(Problem::AwaitingResolver)
            }
        }),
        Coverage::Unknown => Some(Problem::AwaitingResolver),
        Coverage::Listening(_) if findings.reason == Reason::PodsUnreachable => {
            let service = managed.names.services.first()?;
            Some(Problem::PodsUnreachable { service, resolvers })
        }
        Coverage::Listening(_) => None,
    }
}

fn start_problem<'a>(managed: &Managed<'a>, findings: &Findings) -> Option<Problem<'a>> {
    let workload = &managed.workload;
    match workload.start_failure.filter(|_| findings.starting_pods) {
        Some(why) => Some(Problem::WakeFailed { why }),
        None => findings.start_failed.then_some(Problem::StartFailed {
            why: workload.awaited_node.or(workload.earlier_start_failure),
        }),
    }
}

/// What a sleep would lose. Callers are lost in any sleep, even one that we did not begin.
fn loss_problem<'a>(
    snapshot: &Snapshot,
    managed: &Managed<'a>,
    findings: &Findings,
) -> Option<Problem<'a>> {
    let (spec, target) = (&snapshot.spec, managed.names.target);
    let sleeps_when_idle =
        (spec.has_triggers || spec.follows_dependents) && spec.depth == Depth::Zero;
    let would_sleep = sleeps_when_idle || spec.mode == Mode::Down;
    let risk = managed
        .workload
        .unaccepted_risk(spec.consent())
        .filter(|_| would_sleep);
    let is_refusing = would_sleep || findings.reason == Reason::AtZero;
    let unlisted = managed
        .workload
        .unlisted_service
        .filter(|_| is_refusing && spec.mode != Mode::Down);
    risk.map(|risk| Problem::DataAtRisk { target, risk })
        .or(unlisted.map(|service| Problem::UnlistedService { service }))
}

fn keda_problem<'a>(managed: &Managed<'a>) -> Option<Problem<'a>> {
    let name = managed.names.scaled_object?;
    match managed.workload.keda {
        Keda::Unknown => Some(Problem::ScaledObjectNotFound { name }),
        Keda::PinnedByUser => Some(Problem::ScaledObjectPinned { name }),
        _ => None,
    }
}
