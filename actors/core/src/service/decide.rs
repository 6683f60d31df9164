//! The one planner. It asks each of the other modules for its part, and puts the steps in order.

use super::{
    custody::{Custody, Duty, custody},
    doze::{self, DozePlan},
    kubeelasti,
    lifecycle::{self, Facts},
    phase::Phase,
    plan::{Decision, Plan, Polling, TriggerPolling},
    routing::{coverage::Coverage, headless, private_service, withdrawal},
    snapshot::{Managed, Mode, Snapshot},
    state::{DryRun, State},
    status::{
        conditions::{self, Findings},
        reason::Reason,
    },
    step::{Step, TargetStep},
    template,
    usage::{self, Decided},
};
use crate::{
    autoscaler::{self, AutoscalerMode},
    time::Timer,
};

/// Decides what to do about one ElastiService, and moves its `state` on.
///
/// The result depends on nothing but the two arguments. The new state holds whatever becomes of
/// the plan's steps.
pub fn decide<'a>(snapshot: &Snapshot<'a>, state: &mut State) -> Decision<'a> {
    let duty = match custody(snapshot, state.dry_run.is_some()) {
        Custody::Take => {
            state.dry_run = (snapshot.spec.mode == Mode::DryRun).then_some(DryRun::WouldBeAwake);
            return Decision::TakeCustody;
        }
        Custody::Abandon => return Decision::ReleaseCustody,
        Custody::Keep(duty) => duty,
    };
    if state.phase() == Some(Phase::Asleep) {
        state.fulfilled_sleep_request = snapshot.metadata.sleep_asked;
    }

    if let Some(phase) = state.phase() {
        state.was_asleep = phase == Phase::Asleep;
    }

    match &snapshot.managed {
        None => plan_without_workload(snapshot, state),
        Some(managed) if !managed.synced => Decision::AwaitWatches,
        Some(managed) => plan_for_workload(snapshot, managed, duty, state),
    }
}

fn plan_without_workload<'a>(snapshot: &Snapshot<'a>, state: &mut State) -> Decision<'a> {
    state.reset(snapshot.now);

    let mut timer = Timer::new(snapshot.now);
    let mut steps = Vec::from_iter(template::step(snapshot, &mut timer));
    // Objects that are to be let go must not be collected with the ElastiService meanwhile.
    let may_remove_finalizer = snapshot.metadata.has_finalizer && steps != [Step::DisownObjects];
    steps.extend(match (may_remove_finalizer, snapshot.metadata.deleting) {
        (false, _) => vec![Step::WriteStatus],
        (true, true) => vec![Step::RemoveFinalizer, Step::WriteStatus],
        // The object stays. Its status must stop naming the workload while the finalizer still
        // guarantees that we get to write it.
        (true, false) => vec![Step::WriteStatus, Step::RemoveFinalizer],
    });
    let findings = Findings {
        duty: Duty::Nothing,
        reason: match snapshot.spec.mode {
            Mode::Paused => Reason::Paused,
            _ => Reason::Unmanaged,
        },
        steps: &steps,
        coverage: Coverage::Unknown,
        sleep_asked: false,
        starting_pods: false,
        start_failed: false,
        awaits_need: false,
        open_caller: None,
        autoscaler_problem: None,
        doze: doze::Note::default(),
    };
    let conditions = conditions::choose(snapshot, &findings);
    let usage = || usage::without_workload(snapshot, conditions.problem);

    Decision::Run(Box::new(Plan {
        duty: findings.duty,
        reason: findings.reason,
        usage: snapshot.standing.map(|_| usage()),
        conditions,
        steps,
        slice_write: None,
        doze: DozePlan::default(),
        dns_write: None,
        template_write: template::write(snapshot, state),
        polling: Polling {
            triggers: TriggerPolling::Off,
            starting_pods: false,
            autoscaler: AutoscalerMode::Off,
        },
        look_again: timer.next_deadline(),
        lasting_connections: 0,
        refused_callers: Vec::new(),
        caller_waiting: snapshot.resolvers.callers.held,
        publishing_can_wait: false,
    }))
}

fn plan_for_workload<'a>(
    snapshot: &Snapshot<'a>,
    managed: &Managed<'a>,
    duty: Duty,
    state: &mut State,
) -> Decision<'a> {
    let mut timer = Timer::new(snapshot.now);
    let workload = &managed.workload;
    let facts = Facts::of(snapshot, managed, duty, state, &mut timer);
    let slices = &facts.slices;
    let outcome = lifecycle::advance(duty, &facts, state, &mut timer);
    let (rest, doze) = doze::advance(duty, &facts, &outcome, state, &mut timer);
    let managing = duty == Duty::Manage && snapshot.spec.mode != Mode::Down;
    let autoscaling = autoscaler::advance(managing.then_some(workload), state, snapshot.now);

    let withdrawal = outcome.withdrawal.filter(|_| slices.exists);
    let withdrawing_write = withdrawal
        .and_then(|how| withdrawal::next_write(snapshot, managed, duty, how, state, &mut timer));
    if withdrawal.is_none() {
        state.terminating_since = None;
    }

    let headless = match duty {
        Duty::Observe => headless::HeadlessWork::default(),
        _ => headless::advance(snapshot, managed, &outcome, state, &mut timer),
    };

    let mut steps = Vec::new();
    if workload.scale_outdated {
        steps.push(TargetStep::ReadScale.into());
    }
    steps.extend(&outcome.steps);
    steps.extend(headless.steps);
    steps.extend(doze.steps());
    steps.extend(withdrawing_write.is_some().then_some(Step::Withdraw));
    if let Some(replicas) = autoscaling.resize_to.filter(|_| outcome.steps.is_empty()) {
        steps.push(TargetStep::Resize(replicas).into());
    }
    if duty != Duty::Observe {
        steps.extend(kubeelasti::steps(managed, duty, state.phase(), &outcome));
        steps.extend(private_service::steps(snapshot, managed, &outcome));
    }
    steps.extend(template::step(snapshot, &mut timer));

    // A call in flight could still create something, which nobody would then remove.
    let is_idle = steps.is_empty() && !snapshot.writes.in_flight;
    let has_stand_in = managed.services.iter().any(|service| service.is_stand_in);
    if outcome.handed_back && is_idle && !has_stand_in {
        return Decision::ReleaseCustody;
    }
    if outcome.replaceable && is_idle {
        state.reset(snapshot.now);
        state.replaced_at = Some(snapshot.now);
        return Decision::TakeCustody;
    }
    // The status is written after the release, so that it never names a workload without a phase.
    if !outcome.handed_back {
        steps.push(Step::WriteStatus);
    }
    steps.extend(&outcome.tidying);

    let starting_pods = state.phase() == Some(Phase::Waking) && workload.state.is_running();
    let findings = Findings {
        duty,
        reason: outcome.reason,
        steps: &steps,
        coverage: facts.coverage,
        sleep_asked: facts.sleep_asked,
        starting_pods,
        start_failed: state.start_failed,
        awaits_need: state
            .wake()
            .is_some_and(|wake| wake.put_off_since.is_some()),
        open_caller: facts.callers.outside.example,
        autoscaler_problem: autoscaling.problem,
        doze: doze.note,
    };
    let conditions = conditions::choose(snapshot, &findings);
    let decided = Decided {
        duty,
        phase: state.phase(),
        outcome: &outcome,
        rest,
        has_lost_pod: state.doze.has_lost_pod(),
        problem: conditions.problem,
        // After an outage our slices stay for minutes, and no dependent should wait for that.
        published: slices.published
            && (state.overlap_until().is_some() || !managed.proxies_may_lag),
        caller_waiting: facts.callers.any_held(),
    };
    let triggers = if !(managing || duty == Duty::Observe) || !snapshot.spec.is_polled() {
        TriggerPolling::Off
    } else if outcome.wants_reading {
        TriggerPolling::AtOnce
    } else {
        TriggerPolling::Regular
    };
    let publishing_write = slices
        .next_write
        .clone()
        .filter(|_| steps.contains(&Step::Publish));

    Decision::Run(Box::new(Plan {
        duty,
        reason: outcome.reason,
        usage: snapshot
            .standing
            .map(|_| usage::of(snapshot, workload, &decided)),
        conditions,
        steps,
        slice_write: withdrawing_write.or(publishing_write),
        dns_write: headless.dns_write,
        doze,
        template_write: template::write(snapshot, state),
        polling: Polling {
            triggers,
            starting_pods,
            autoscaler: autoscaling.mode,
        },
        look_again: timer.next_deadline(),
        lasting_connections: outcome.lasting_connections,
        refused_callers: match state.phase() {
            Some(Phase::Asleep) => facts.callers.members.clone(),
            _ => Vec::new(),
        },
        caller_waiting: facts.callers.any_held()
            || snapshot
                .standing
                .is_some_and(|standing| standing.caller_waiting),
        publishing_can_wait: state.phase() == Some(Phase::Asleep) && slices.still_serving,
    }))
}
