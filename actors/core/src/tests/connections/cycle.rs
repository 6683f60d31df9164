//! The cooldown, with a trigger that knows when the last use was.

use crate::triggers::Recheck;
use crate::{
    DryRun, Phase, Step, TargetStep, Time, TriggerPolling, Verdict,
    service::snapshot::{LastUse, Mode},
    tests::fixture::{COOLDOWN, Case},
};

const SCALE_TO_ZERO: Step = Step::Target(TargetStep::ScaleToZero);

/// Polls at `now`, and finds that the last use was at `used_at`. Both are in seconds.
fn poll(case: &mut Case, now: u64, verdict: Verdict, used_at: u64, is_exact: bool) {
    case.wait(now - case.snapshot.now.as_secs());
    case.read(verdict);
    let reading = case.snapshot.triggers.reading.as_mut().unwrap();
    reading.recheck = Recheck::BeforeStop;
    reading.last_use = Some(LastUse {
        at: Time::from_secs(used_at),
        is_exact,
    });
    case.plan();
}

/// The second in which it would sleep, after a use at 100 that the poll at 110 has found.
fn end_of_cooldown(mode: Mode, is_exact: bool) -> u64 {
    let mut case = Case::awake();
    case.snapshot.spec.mode = mode;
    if mode == Mode::DryRun {
        case.snapshot.metadata.has_finalizer = false;
        case.state.dry_run = Some(DryRun::WouldBeAwake);
    }
    case.plan();
    poll(&mut case, 110, Verdict::Busy, 100, is_exact);
    let is_over = |now: &u64| {
        poll(&mut case, *now, Verdict::Idle, 100, is_exact);
        case.state.phase() == Some(Phase::Settling)
            || case.state.recorded().dry_run == Some(DryRun::WouldBeAsleep)
    };
    (120..200).find(is_over).unwrap()
}

#[test]
fn the_cooldown_runs_from_the_last_use_unless_another_trigger_has_a_say() {
    let cooldown = COOLDOWN.as_secs();
    assert_eq!(end_of_cooldown(Mode::Enforce, true), 100 + cooldown);
    assert_eq!(end_of_cooldown(Mode::DryRun, true), 100 + cooldown);
    assert_eq!(end_of_cooldown(Mode::Enforce, false), 120 + cooldown);
}

#[test]
fn a_use_between_two_idle_readings_restarts_the_cooldown() {
    for is_exact in [true, false] {
        let mut case = Case::awake();
        poll(&mut case, 0, Verdict::Idle, 0, is_exact);
        poll(&mut case, 30, Verdict::Idle, 10, is_exact);
        assert_eq!(case.phase(), Some(Phase::Awake));
        poll(&mut case, 40, Verdict::Idle, 10, is_exact);
        assert_eq!(case.phase(), Some(Phase::Settling));
    }
}

#[test]
fn the_pods_go_only_after_a_reading_from_the_end_of_the_settle_time() {
    for (used_at, scales_down) in [(0, true), (45, false)] {
        let mut case = Case::awake();
        poll(&mut case, 0, Verdict::Idle, 0, true);
        poll(&mut case, 30, Verdict::Idle, 0, true);
        case.publish();
        poll(&mut case, 30, Verdict::Idle, 0, true);
        case.wait(30);
        let plan = case.plan();
        assert!(!plan.steps.contains(&SCALE_TO_ZERO));
        assert_eq!(plan.polling.triggers, TriggerPolling::AtOnce);

        poll(&mut case, 60, Verdict::Idle, used_at, true);
        assert_eq!(case.plan().steps.contains(&SCALE_TO_ZERO), scales_down);
    }
}

/// A workload that has settled, and has had its last reading at the second 60.
fn settled() -> Case {
    let mut case = Case::awake();
    poll(&mut case, 0, Verdict::Idle, 0, true);
    poll(&mut case, 30, Verdict::Idle, 0, true);
    case.publish();
    poll(&mut case, 30, Verdict::Idle, 0, true);
    poll(&mut case, 60, Verdict::Idle, 0, true);
    case
}

fn is_stopped_after(change: impl Fn(&mut Case)) -> bool {
    let mut case = settled();
    change(&mut case);
    let plan = case.plan();
    assert_eq!(case.state.phase(), Some(Phase::Settling));
    let is_stopped = plan.steps.contains(&SCALE_TO_ZERO);
    assert!(is_stopped || plan.polling.triggers == TriggerPolling::AtOnce);
    is_stopped
}

#[test]
fn a_stop_waits_for_a_heartbeat_in_flight_and_is_not_called_off_by_it() {
    assert!(is_stopped_after(|_| {}));
    assert!(!is_stopped_after(|case| case
        .snapshot
        .triggers
        .reading
        .as_mut()
        .unwrap()
        .recheck = Recheck::UntilClear));
}

#[test]
fn what_a_resolver_has_passed_on_is_left_to_a_reading_from_after_it() {
    for (relayed_at, is_stopped) in [(59, true), (61, false)] {
        let relay = |case: &mut Case| {
            case.wait(1);
            let callers = &mut case.snapshot.resolvers.callers;
            (callers.open, callers.last_activity) = (1, Some(Time::from_secs(relayed_at)));
        };
        assert_eq!(is_stopped_after(relay), is_stopped);
    }
}

#[test]
fn a_caller_on_the_way_to_a_ready_pod_delays_a_stop_and_calls_it_off_only_if_it_has_to_wait() {
    let mut case = settled();
    let callers = &mut case.snapshot.resolvers.callers;
    (callers.held, callers.last_activity) = (true, Some(Time::from_secs(60)));
    assert!(!case.plan().steps.contains(&SCALE_TO_ZERO));
    assert_eq!(case.phase(), Some(Phase::Settling));
    case.wait(2);
    assert_eq!(case.phase(), Some(Phase::Awake));
}
