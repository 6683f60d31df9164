//! The mode DryRun: the triggers are read and the cooldown runs, but there are never any steps.
//!
//! No caller comes through a resolver, so only what the triggers see would end a sleep.

use super::{
    facts::Facts,
    outcome::Outcome,
    sleep_check::{self, SleepCheck},
    stage::Stage,
    triggers,
};
use crate::{
    service::{
        snapshot::RunState,
        state::{DryRun, State},
        status::reason::Reason,
    },
    time::Timer,
    triggers::verdict::Verdict,
};

/// The outcome's `in_use` is what it would be in the mode Enforce.
pub(super) fn advance(facts: &Facts, state: &mut State, timer: &mut Timer) -> Outcome {
    let RunState::Running(replicas) = facts.workload().state else {
        state.reset(timer.now());
        state.dry_run = Some(DryRun::WouldBeAwake);
        return Outcome::new(match facts.workload().state.is_off() {
            true => Reason::Suspended,
            false => Reason::NoTarget,
        });
    };
    if state.stage.replace(Stage::AWAKE).is_none() {
        state.cooldown.quiet_since = timer.now();
    }
    state.former_replicas = facts.spec().restores_replicas.then_some(replicas);
    state.cooldown.is_waived = !facts.spec().has_triggers;

    let is_busy = triggers::follow(facts, state, timer) == Verdict::Busy;
    let unsupported = facts.any_service_unsupported();
    let demand = unsupported
        .then_some(Reason::UnsupportedService)
        .or(facts.keep_awake.map(Reason::KeepAwake))
        .or(is_busy.then_some(Reason::TriggerBusy));
    let check = match demand {
        Some(demand) => {
            if facts.restarts_cooldown(demand) {
                state.cooldown.quiet_since = timer.now();
            }
            SleepCheck::blocked_by(demand)
        }
        None if state.dry_run == Some(DryRun::WouldBeAsleep) => SleepCheck::default(),
        None => sleep_check::check(facts, state, timer),
    };

    let is_needed = facts
        .standing()
        .is_some_and(|standing| standing.would_be_needed);
    let obstacle = demand
        .or(facts.has_job().then_some(Reason::JobRunning))
        .or(is_needed.then_some(Reason::Needed))
        .or(check.obstacle);
    state.dry_run = Some(match obstacle {
        Some(_) => DryRun::WouldBeAwake,
        None => DryRun::WouldBeAsleep,
    });
    Outcome {
        in_use: check.obstacle.is_some(),
        own_obstacle: check.obstacle,
        wants_reading: check.wants_reading,
        ..Outcome::new(obstacle.unwrap_or(Reason::WouldSleep))
    }
}
