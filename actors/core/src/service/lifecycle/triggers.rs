//! What the triggers' readings mean for the cycle.

use super::facts::Facts;
use crate::{
    service::{state::State, status::next_sleep::IdleRun},
    time::Timer,
    triggers::verdict::Verdict,
};

/// Follows the run of idle readings, and returns the verdict that holds now.
pub(super) fn follow(facts: &Facts, state: &mut State, timer: &mut Timer) -> Verdict {
    let lifetime = facts.installation().reading_lifetime;
    let current = facts
        .snapshot
        .triggers
        .reading
        .filter(|reading| facts.spec().is_polled() && !timer.has_passed(reading.at + lifetime));
    state.cooldown.idle_run =
        current.and_then(|reading| IdleRun::after(state.cooldown.idle_run, reading, lifetime));
    let verdict = current.map_or(Verdict::Unknown, |reading| reading.verdict);

    // The trigger that was busy when a sleep was forced would otherwise end that sleep at once.
    let is_forced = (facts.sleep_asked && facts.snapshot.metadata.sleep_forced)
        || (state.overrules_triggers && facts.workload().state.is_off());
    state.overrules_triggers = is_forced && facts.spec().is_polled() && verdict != Verdict::Idle;
    match state.overrules_triggers {
        true => Verdict::Unknown,
        false => verdict,
    }
}
