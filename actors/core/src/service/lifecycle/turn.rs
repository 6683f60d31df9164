//! The last checks before a workload that has settled is stopped.

use super::facts::Facts;
use crate::{
    service::{snapshot::Rollout, state::State},
    time::Time,
};

/// When a workload may be stopped.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Turn {
    Later,
    /// Callers have been reaching its pods directly while it waited, and one may be there now.
    AfterReading,
    Now,
}

/// Callers still reach the pods directly during the settle time, and one may be there now.
pub(super) fn awaits_last_reading(facts: &Facts, state: &State, now: Time) -> bool {
    let Some(published_since) = state.published_since else {
        return false;
    };
    let relayed_at = facts.callers.relayed_at.unwrap_or_default().min(now);
    let last_chance = relayed_at.max(published_since + facts.installation().settle_time);

    match (state.cooldown.idle_run, facts.snapshot.triggers.reading) {
        (Some(run), _) => run.could_learn_more(last_chance),
        // The pod that replaces an evicted one makes the verdict Unknown. A caller of the others would make it Busy.
        (None, Some(reading)) => facts.is_evicted && reading.at < last_chance,
        (None, None) => false,
    }
}

/// A rollout may have begun that the workload's status does not show yet.
pub(super) fn may_scale_down(facts: &Facts) -> bool {
    facts.has_finalizer()
        && facts.workload().rollout != Rollout::Unobserved
        && !facts.callers.is_being_relayed
}

/// Whether a workload that is ready to be stopped has to wait for its group.
pub(super) fn follow(facts: &Facts, is_ready_to_stop: bool, state: &mut State, now: Time) -> Turn {
    let grouped = facts.standing().filter(|standing| standing.group.is_some());
    if !is_ready_to_stop || grouped.is_some_and(|standing| standing.sleeps_after.is_some()) {
        state.turn_since = None;
        return Turn::Later;
    }

    // Any other workload has had its last reading at the end of the settle time.
    let needs_reading = grouped.is_some() || facts.has_no_service();
    let since = needs_reading.then(|| *state.turn_since.get_or_insert(now));
    match state.cooldown.idle_run.zip(since) {
        Some((run, since)) if run.could_learn_more(since) => Turn::AfterReading,
        _ => Turn::Now,
    }
}
