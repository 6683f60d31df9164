//! What the wall clock and the annotations say: keep the workload awake, or put it to sleep now.

use crate::{
    service::{snapshot::Snapshot, status::reason::KeepAwake, template},
    time::Timer,
    triggers::awake_hours,
};
use jiff::Timestamp;
use std::time::Duration;

/// Nothing announces that the wall clock has been set, so it is read at least this often.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);
/// How far from now a request for sleep may be dated. The user's clock may be ahead or behind.
const SLEEP_REQUEST_LIFETIME: Duration = Duration::from_secs(120);

/// Why the workload has to be up now, whatever the triggers say.
pub(crate) fn keep_awake(snapshot: &Snapshot, timer: &mut Timer) -> Option<KeepAwake> {
    let now = snapshot.wall_clock;
    let period = snapshot.spec.enabled_period.map(|window| window.at(now));
    let held_until = snapshot.metadata.awake_until.filter(|until| *until > now);

    let managed = snapshot.managed.as_ref();
    let lead = awake_hours::lead(managed.and_then(|managed| managed.workload.last_wake));

    let mut next_changes = vec![held_until, period.and_then(|period| period.next_change)];
    let mut is_in_hours = false;
    for hours in snapshot
        .spec
        .awake_hours
        .iter()
        .filter_map(|hours| hours.next_period(now))
    {
        let wake_at = hours.start.checked_sub(lead).unwrap_or(hours.start);
        is_in_hours |= wake_at <= now;
        next_changes.push(Some(if wake_at <= now { hours.end } else { wake_at }));
    }
    for change in next_changes.into_iter().flatten() {
        // The extra millisecond puts the next look after the change, not just before it.
        let wait = change.duration_since(now).unsigned_abs() + Duration::from_millis(1);
        timer.look_again_at(timer.now() + wait.min(LONGEST_WAIT));
    }

    if snapshot.over_limit.is_some() {
        Some(KeepAwake::OverLimit)
    } else if snapshot.spec.error.is_some() {
        Some(KeepAwake::InvalidSpec)
    } else if managed.is_some_and(|managed| managed.policy_failure.is_some()) {
        Some(KeepAwake::PolicyNotMirrored)
    } else if template::is_taking_over(snapshot) {
        Some(KeepAwake::Replacing)
    } else if held_until.is_some() {
        Some(KeepAwake::Requested)
    } else if is_in_hours {
        Some(KeepAwake::AwakeHours)
    } else if period.is_some_and(|period| !period.inside) {
        Some(KeepAwake::OutsidePeriod)
    } else {
        None
    }
}

/// Whether someone has just asked for sleep. A request is good for one sleep, so the one that has
/// been `fulfilled` already does not count.
pub(crate) fn sleep_is_asked(snapshot: &Snapshot, fulfilled: Option<Timestamp>) -> bool {
    snapshot.metadata.sleep_asked.is_some_and(|asked| {
        let age = snapshot.wall_clock.duration_since(asked).unsigned_abs();
        Some(asked) != fulfilled && age < SLEEP_REQUEST_LIFETIME
    })
}
