//! The mode Down: the workload is kept at zero, whoever wants it.
//!
//! The resolvers are published as in any sleep, and refuse the callers. So once the mode has ended,
//! the next caller wakes it.

use super::{
    facts::{Facts, POD_WAIT},
    fight::FightDetector,
    keda,
    outcome::Outcome,
    replicas,
    stage::Stage,
    switch,
};
use crate::{
    application::needs::Progress,
    service::{
        routing::withdrawal::Withdrawal,
        snapshot::Keda,
        state::State,
        status::reason::Reason,
        step::{Step, TargetStep},
    },
    time::Timer,
};

pub(super) fn advance(facts: &Facts, state: &mut State, timer: &mut Timer) -> Outcome {
    let is_off = facts.workload().state.is_off();
    let stage = if is_off {
        Stage::Asleep
    } else {
        Stage::Settling
    };
    replicas::follow(facts, stage.phase(), state);
    if state.stage.replace(stage) != Some(stage) {
        state.cooldown.quiet_since = timer.now();
    }
    state.cooldown.is_waived = true;
    state.published_since = None;
    state.replaced_at = None;
    state.handing_back_since = None;
    state.fight = FightDetector::default();

    let mut outcome = Outcome::new(Reason::Down);
    outcome.progress = Progress::Settled;
    let record = replicas::record(facts, state, true);
    if is_off {
        outcome.steps.extend(keda::pin(facts));
    } else if facts
        .workload()
        .unaccepted_risk(facts.spec().consent())
        .is_some()
    {
        outcome.reason = Reason::DataAtRisk;
    } else if matches!(facts.workload().keda, Keda::Unknown | Keda::PinnedByUser) {
        outcome.reason = Reason::KedaNotPausable;
    } else if may_scale_down(facts, state, timer) && record.is_none() {
        outcome.steps.extend(keda::pause(facts));
        outcome.steps.push(TargetStep::ScaleToZero.into());
    }

    outcome
        .tidying
        .extend(record.into_iter().chain(switch::release(facts)));
    if !facts.has_finalizer() {
        outcome.steps.push(Step::AddFinalizer);
    }
    if !facts.can_hold_callers() {
        outcome.withdrawal = Some(Withdrawal::AtOnce);
    } else if facts.slices_differ() {
        outcome.steps.push(Step::Publish);
    }
    outcome
}

/// The settle time also paces a fight with whoever scales it up. Dependents that are on their way
/// to sleep get a while to finish their work.
fn may_scale_down(facts: &Facts, state: &State, timer: &mut Timer) -> bool {
    let has_dependents_up = facts
        .standing()
        .is_some_and(|standing| standing.sleeps_after.is_some());
    let wait = match has_dependents_up && !facts.is_needed() {
        true => POD_WAIT,
        false => facts.installation().settle_time,
    };
    timer.has_passed(state.cooldown.quiet_since + wait) && facts.has_finalizer()
}
