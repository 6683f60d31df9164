//! Whether a workload that nothing wants may go to sleep yet.

use super::{facts::Facts, fight::Opponent};
use crate::{
    service::{
        doze::policy::Depth,
        snapshot::{Keda, Rollout},
        state::State,
        status::{next_sleep::IdleRun, reason::Reason},
    },
    time::Timer,
};
use std::time::Duration;

/// What is left of the cooldown when someone asks for sleep.
const ASKED_COOLDOWN: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(super) struct SleepCheck {
    /// Why it may not.
    pub(super) obstacle: Option<Reason>,
    /// The cooldown is over, and only a new reading of the triggers is missing.
    pub(super) wants_reading: bool,
    /// A connection through a resolver counts as use.
    pub(super) has_open_connection: bool,
}

impl SleepCheck {
    pub(super) fn blocked_by(obstacle: Reason) -> Self {
        Self {
            obstacle: Some(obstacle),
            ..Self::default()
        }
    }
}

pub(super) fn check(facts: &Facts, state: &State, timer: &mut Timer) -> SleepCheck {
    if facts.spec().depth == Depth::Doze && !facts.sleep_asked {
        return SleepCheck::blocked_by(Reason::KeepsPods);
    }
    if facts.any_service_missing() {
        return SleepCheck::blocked_by(Reason::NoService);
    }

    if facts
        .workload()
        .unaccepted_risk(facts.spec().consent())
        .is_some()
    {
        return SleepCheck::blocked_by(Reason::DataAtRisk);
    }
    if facts.workload().unlisted_service.is_some() {
        return SleepCheck::blocked_by(Reason::UnlistedService);
    }
    if facts.group().is_some_and(|group| !group.has_way_in) {
        return SleepCheck::blocked_by(Reason::NoEntrance);
    }
    // A wake would start only the new revision, which may be the broken one.
    if facts.workload().rollout == Rollout::Unfinished {
        return SleepCheck::blocked_by(Reason::RolloutUnfinished);
    }

    let mut check = if facts.skips_cooldown() && !state.pods_unreachable {
        let quiet = timer.has_passed(state.cooldown.quiet_since + ASKED_COOLDOWN);
        if quiet {
            SleepCheck::default()
        } else {
            SleepCheck::blocked_by(Reason::Cooldown)
        }
    } else {
        check_cooldown(facts, state, timer)
    };

    let callers = facts.callers.outside;
    let last_activity = callers.last_activity.unwrap_or(state.cooldown.quiet_since);
    check.has_open_connection = callers.open > 0
        && !timer.has_passed(last_activity + facts.installation().quiet_connection_time);
    if check.has_open_connection {
        check.obstacle.get_or_insert(Reason::OpenConnection);
    }

    // A pod that is scaled away after each cooldown might never finish starting.
    let may_yet_start = state
        .wake()
        .and_then(|wake| wake.starting_since)
        .is_some_and(|since| !timer.has_passed(since + facts.spec().wake_timeout));
    // But a member may well turn unready because the earlier ones have been stopped.
    if may_yet_start && !facts.skips_cooldown() && !facts.is_group_stopping() {
        check.obstacle.get_or_insert(Reason::NoReadyPod);
    }

    // Waiting would not get past KEDA, so the status does not speak of a cooldown meanwhile.
    let keda_blocks = matches!(facts.workload().keda, Keda::Unknown | Keda::PinnedByUser);
    let triggers_block = matches!(
        check.obstacle,
        Some(Reason::NoTriggers | Reason::TriggerUnknown)
    );
    if keda_blocks && !triggers_block {
        check.obstacle = Some(Reason::KedaNotPausable);
    }
    if facts.managed.proxies_may_lag {
        check.obstacle.get_or_insert(Reason::AfterOutage);
    }
    if !facts.coverage.is_listening() {
        check.obstacle.get_or_insert(Reason::NoResolver);
    }
    check
}

/// Whether the triggers have shown it to be idle for the whole cooldown.
fn check_cooldown(facts: &Facts, state: &State, timer: &mut Timer) -> SleepCheck {
    let has_dependents = facts
        .standing()
        .is_some_and(|standing| standing.has_dependents);
    if facts.spec().follows_dependents && !has_dependents {
        return SleepCheck::blocked_by(Reason::TriggerUnknown);
    }
    let idle_run = match (state.cooldown.idle_run, facts.spec().is_polled()) {
        (Some(idle_run), _) => Some(idle_run),
        (None, true) => return SleepCheck::blocked_by(Reason::TriggerUnknown),
        (None, false) if facts.spec().follows_dependents => None,
        (None, false) => return SleepCheck::blocked_by(Reason::NoTriggers),
    };

    let fight = state.fight.fight();
    let cooldown = facts.spec().cooldown + fight.map(|fight| fight.backoff).unwrap_or_default();
    let quiet_since = state
        .cooldown
        .applies()
        .then_some(state.cooldown.quiet_since);
    // A workload that only follows its dependents has no cooldown of its own, unless it has been working.
    let idle_since = idle_run
        .filter(|_| facts.spec().has_triggers)
        .map(IdleRun::since);
    let Some(start) = quiet_since.max(idle_since) else {
        return SleepCheck::default();
    };
    let end = start + cooldown;
    let ended = timer.has_passed(end);
    // Only a reading from after the cooldown speaks for all of it.
    if ended && idle_run.is_none_or(|run| run.vouches_for(end)) {
        return SleepCheck::default();
    }

    let obstacle = match fight.map(|fight| fight.opponent) {
        _ if state.pods_unreachable => Reason::PodsUnreachable,
        Some(Opponent::Scaler) => Reason::ScaleFight,
        Some(Opponent::Caller) => Reason::WakeLoop,
        None => Reason::Cooldown,
    };
    SleepCheck {
        // If a reading from after the end did not vouch for it, asking again at once will not help.
        wants_reading: ended && idle_run.is_some_and(|run| !run.reaches(end)),
        ..SleepCheck::blocked_by(obstacle)
    }
}
