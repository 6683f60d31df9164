//! Whether a workload that nothing wants may go to sleep yet.

use super::facts::Facts;
use crate::{reason::Reason, snapshot::Keda, state::State, time::Timer};
use std::time::Duration;

/// What is left of the cooldown when someone asks for sleep.
const ASKED_COOLDOWN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct SleepCheck {
    /// Why it may not.
    pub(super) obstacle: Option<Reason>,
    /// The cooldown is over, and only a new reading of the triggers is missing.
    pub(super) wants_reading: bool,
}

impl SleepCheck {
    pub(super) fn blocked_by(obstacle: Reason) -> Self {
        Self {
            obstacle: Some(obstacle),
            wants_reading: false,
        }
    }
}

pub(super) fn check(facts: &Facts, state: &State, timer: &mut Timer) -> SleepCheck {
    if facts.any_service_missing() {
        return SleepCheck::blocked_by(Reason::NoService);
    }

    let mut check = if facts.sleep_asked && !state.pods_unreachable {
        let quiet = timer.has_passed(state.quiet_since + ASKED_COOLDOWN);
        if quiet {
            SleepCheck::default()
        } else {
            SleepCheck::blocked_by(Reason::Cooldown)
        }
    } else {
        check_cooldown(facts, state, timer)
    };

    // Waiting would not get past KEDA, so the status does not speak of a cooldown meanwhile.
    let keda_blocks = matches!(facts.workload.keda, Keda::Unknown | Keda::PinnedByUser);
    let triggers_block = matches!(
        check.obstacle,
        Some(Reason::NoTriggers | Reason::TriggerUnknown)
    );
    if keda_blocks && !triggers_block {
        check.obstacle = Some(Reason::KedaNotPausable);
    }
    if !facts.coverage.is_listening() {
        check.obstacle.get_or_insert(Reason::NoResolver);
    }
    check
}

/// Whether the triggers have shown it to be idle for the whole cooldown.
fn check_cooldown(facts: &Facts, state: &State, timer: &mut Timer) -> SleepCheck {
    if !facts.spec.has_triggers {
        return SleepCheck::blocked_by(Reason::NoTriggers);
    }
    let Some(idle_run) = state.idle_run else {
        return SleepCheck::blocked_by(Reason::TriggerUnknown);
    };

    let backoff = state.fight.backoff();
    let cooldown = facts.spec.cooldown + backoff.unwrap_or_default();
    let end = idle_run.cooldown_end(state.quiet_since, cooldown);
    let ended = timer.has_passed(end);
    // Only a reading from after the cooldown speaks for all of it.
    if ended && idle_run.reaches(end) {
        return SleepCheck::default();
    }

    let obstacle = if state.pods_unreachable {
        Reason::PodsUnreachable
    } else if backoff.is_some() {
        Reason::ScaleFight
    } else {
        Reason::Cooldown
    };
    SleepCheck {
        obstacle: Some(obstacle),
        wants_reading: ended,
    }
}
