//! When things happen: each wait, tried just before and at its end.

use super::fixture::{COOLDOWN, Case, RESOLVER, WAKE_TIMEOUT};
use crate::{
    KeepAwake, Phase, Reason, State, Step, TargetStep, Time, TriggerPolling, Verdict,
    service::{
        snapshot::{PodId, RunState},
        status::next_sleep::{Evidence, earliest},
    },
    triggers::window::Window,
};
use jiff::Timestamp;
use std::time::Duration;

const SCALE_TO_ZERO: Step = Step::Target(TargetStep::ScaleToZero);
const SCALE_UP: Step = Step::Target(TargetStep::ScaleUp(1));

fn at(seconds: i64) -> Option<Timestamp> {
    Timestamp::from_second(seconds).ok()
}

/// Lets it idle, a second at a time, and returns how long it takes until `done` holds.
fn seconds_until(case: &mut Case, mut done: impl FnMut(&mut Case) -> bool) -> u64 {
    let found = (0..30_000).find(|_| {
        let done = done(case);
        if !done {
            case.idle_for(1);
        }
        done
    });
    found.expect("it happens at last")
}

fn until_step(case: &mut Case, step: Step) -> u64 {
    seconds_until(case, |case| case.plan().steps.contains(&step))
}

fn until_settling(case: &mut Case) -> u64 {
    seconds_until(case, |case| case.phase() == Some(Phase::Settling))
}

#[test]
fn a_sleep_takes_the_cooldown_and_then_the_settle_time() {
    let mut case = Case::awake();
    assert_eq!(until_settling(&mut case), 30);
    case.idle_for(5);
    case.plan();
    case.publish();
    assert_eq!(until_step(&mut case, SCALE_TO_ZERO), 30);
}

#[test]
fn the_settle_time_starts_again_when_the_slices_or_the_view_lapse() {
    let lapses: [fn(&mut Case); 5] = [
        |case| case.service().slices.clear(),
        |case| case.service().slices[0].endpoints.clear(),
        |case| case.workload().state = RunState::Unknown,
        |case| case.managed().watches_current = false,
        |case| case.managed().proxies_may_lag = true,
    ];
    for (index, lapse) in lapses.into_iter().enumerate() {
        let mut case = Case::settled();
        let healthy = case.snapshot.clone();
        lapse(&mut case);
        assert!(!case.plan().steps.contains(&SCALE_TO_ZERO), "lapse {index}");
        case.snapshot = healthy;
        assert!(until_step(&mut case, SCALE_TO_ZERO) >= 30, "lapse {index}");
    }
}

#[test]
fn the_end_of_the_cooldown_asks_for_one_more_reading() {
    let mut case = Case::awake();
    assert_eq!(case.plan().look_again, Some(COOLDOWN));
    case.wait(29);
    assert_eq!(case.plan().polling.triggers, TriggerPolling::Regular);
    case.wait(1);
    assert_eq!(case.plan().polling.triggers, TriggerPolling::AtOnce);
    assert_eq!(case.state.phase(), Some(Phase::Awake));
}

#[test]
fn an_old_reading_is_unknown() {
    let mut case = Case::awake();
    case.read(Verdict::Busy);
    case.wait(44);
    assert_eq!(case.plan().reason, Reason::TriggerBusy);
    case.wait(1);
    assert_eq!(case.plan().reason, Reason::TriggerUnknown);
}

#[test]
fn a_caller_restarts_the_cooldown_from_when_it_was_there() {
    let mut case = Case::awake();
    case.plan();
    case.idle_for(20);
    case.snapshot.resolvers.callers.last_activity = Some(Time::from_secs(15));
    assert_eq!(until_settling(&mut case), 25);
}

#[test]
fn a_sleep_that_is_called_off_waits_a_whole_cooldown() {
    let mut case = Case::settling();
    case.snapshot.resolvers.pods.clear();
    assert_eq!(case.phase(), Some(Phase::Awake));
    case.snapshot.resolvers.pods.push(RESOLVER);
    assert_eq!(until_settling(&mut case), 30);
}

#[test]
fn a_wake_restarts_the_cooldown_and_keeps_the_slices_for_the_settle_time() {
    let mut case = Case::waking();
    case.snapshot.resolvers.callers.held = false;
    case.idle_for(10);
    case.plan();
    case.workload().ready_pods.push(PodId(2));
    for (settle_time, overlap) in [(1, 2), (7, 7)] {
        let mut case = case.clone();
        case.snapshot.installation.settle_time = Duration::from_secs(settle_time);
        assert_eq!(until_step(&mut case, Step::Withdraw), overlap);
        assert_eq!(until_settling(&mut case), 30 - overlap);
    }
}

#[test]
fn a_starting_pod_has_the_wake_timeout_and_a_failure_is_remembered_until_one_starts() {
    let mut case = Case::waking();
    case.snapshot.resolvers.callers.held = false;
    assert_eq!(until_step(&mut case, SCALE_TO_ZERO), WAKE_TIMEOUT.as_secs());
    case.scale(0);
    case.plan();
    case.state = State::new(case.state.recorded(), case.snapshot.now);
    assert_eq!(case.plan().conditions.problem.unwrap().name(), "WakeFailed");

    case.scale(1);
    case.workload().ready_pods.push(PodId(2));
    assert_eq!(case.plan().conditions.problem, None);
}

#[test]
fn an_open_connection_stops_counting_once_it_has_been_quiet_for_long() {
    let mut case = Case::awake();
    case.snapshot.resolvers.callers.open = 1;
    case.snapshot.resolvers.callers.last_activity = Some(Time::ZERO);
    assert_eq!(until_settling(&mut case), 900);
}

#[test]
fn a_reading_ends_the_cooldown_only_if_its_sample_is_from_after_that() {
    let mut case = Case::awake();
    let settles_with = |case: &mut Case, vouches_until: Option<u64>| {
        let reading = case.snapshot.triggers.reading.as_mut().unwrap();
        reading.vouches_until = vouches_until.map(Time::from_secs);
        assert_eq!(case.plan().polling.triggers, TriggerPolling::Regular);
        case.state.phase() == Some(Phase::Settling)
    };
    case.plan();
    case.idle_for(40);
    assert!(!settles_with(&mut case, None));
    assert!(!settles_with(&mut case, Some(29)));
    assert!(settles_with(&mut case, Some(30)));
}

#[test]
fn a_caller_who_ends_each_sleep_at_once_puts_the_next_one_off() {
    let called_after = |seconds| {
        move |case: &mut Case| {
            case.idle_for(seconds);
            case.snapshot.resolvers.callers.held = true;
        }
    };
    let mut case = Case::awake();
    let cooldowns =
        [19, 19, 19, 19, 20].map(|after| cooldown_after(&mut case, called_after(after)));
    assert_eq!(cooldowns, [30, 30, 630, 1230, 30]);
}

#[test]
fn a_pod_from_before_the_sleep_ends_a_wake_only_if_it_outlives_its_removal() {
    let mut case = Case::asleep();
    case.workload().ready_pods.push(PodId(1));
    case.plan();
    case.scale(1);
    assert_eq!(
        seconds_until(&mut case.clone(), |case| case.phase() == Some(Phase::Awake)),
        10
    );

    case.workload().ready_pods.push(PodId(2));
    assert_eq!(case.phase(), Some(Phase::Awake));
}

#[test]
fn a_minute_without_a_resolver_wakes_it() {
    let mut case = Case::asleep();
    case.snapshot.resolvers.pods.clear();
    case.plan();
    case.idle_for(59);
    case.snapshot.resolvers.pods.push(RESOLVER);
    case.plan();
    case.snapshot.resolvers.pods.clear();
    assert_eq!(until_step(&mut case, SCALE_UP), 60);
    assert_eq!(case.plan().reason, Reason::NoResolver);
}

#[test]
fn handing_back_waits_for_a_pod_but_not_for_ever() {
    let mut case = Case::waking();
    case.snapshot.metadata.deleting = true;
    assert_eq!(until_step(&mut case.clone(), Step::Withdraw), 60);

    let mut unreadable = case.clone();
    unreadable.workload().state = RunState::Unknown;
    assert_eq!(until_step(&mut unreadable, Step::Withdraw), 60);

    case.plan();
    case.workload().ready_pods.push(PodId(2));
    assert_eq!(until_step(&mut case, Step::Withdraw), 30);
}

#[test]
fn a_request_to_sleep_skips_the_cooldown_once_but_never_a_caller() {
    let mut case = Case::awake();
    case.snapshot.spec.has_triggers = false;
    case.snapshot.metadata.sleep_asked = at(0);

    let mut streaming = case.clone();
    streaming.snapshot.resolvers.callers.open = 1;
    streaming.wait(5);
    assert_eq!(streaming.phase(), Some(Phase::Awake));

    assert_eq!(until_settling(&mut case), 2);
    case.scale(0);
    case.plan();
    case.scale(1);
    case.workload().ready_pods = vec![PodId(2)];
    case.plan();
    case.wait(5);
    assert_eq!(case.plan().reason, Reason::NoTriggers);
}

#[test]
fn a_request_to_sleep_counts_within_two_minutes_of_now() {
    for (dated, counts) in [(-120, false), (-119, true), (119, true), (120, false)] {
        let mut case = Case::awake();
        case.wait(5);
        case.snapshot.metadata.sleep_asked = at(5 + dated);
        assert_eq!(case.phase() == Some(Phase::Settling), counts, "{dated}");
    }
}

#[test]
fn a_hold_lasts_until_its_time_and_is_looked_at_hourly() {
    let mut case = Case::awake();
    case.snapshot.triggers.reading = None;
    case.snapshot.metadata.awake_until = at(5000);
    case.wait(100);
    assert_eq!(case.plan().look_again, Some(Time::from_secs(3700)));
    case.wait(4899);
    assert_eq!(case.plan().look_again, Some(Time::from_millis(5_000_001)));
    assert_eq!(case.plan().reason, Reason::KeepAwake(KeepAwake::Requested));
    case.wait(1);
    assert_eq!(case.plan().reason, Reason::TriggerUnknown);
}

#[test]
fn the_end_of_the_enabled_period_wakes_it() {
    let window = Window::new("0 0 * * *", "", Duration::from_secs(20)).unwrap();
    let mut case = Case::asleep();
    case.snapshot.wall_clock = "2026-01-01T00:00:00Z".parse().unwrap();
    case.snapshot.spec.enabled_period = Some(Box::leak(Box::new(window)));
    assert_eq!(case.plan().look_again, Some(Time::from_millis(20_001)));
    assert_eq!(until_step(&mut case, SCALE_UP), 20);
    assert_eq!(
        case.plan().reason,
        Reason::KeepAwake(KeepAwake::OutsidePeriod)
    );
}

/// Lets it sleep, has `disturb` end the sleep, and returns how long the next cooldown lasts.
fn cooldown_after(case: &mut Case, disturb: impl Fn(&mut Case)) -> u64 {
    until_settling(case);
    case.scale(0);
    case.workload().ready_pods.clear();
    case.plan();
    disturb(case);
    case.plan();
    case.snapshot.resolvers.callers.held = false;
    case.scale(1);
    case.workload().ready_pods.push(PodId(1));
    until_settling(case)
}

#[test]
fn a_sleep_that_keeps_being_undone_is_put_off_for_longer_each_time() {
    let mut case = Case::awake();
    let minutes_added =
        [(); 9].map(|()| (cooldown_after(&mut case, |case| case.scale(1)) - 30) / 60);
    assert_eq!(minutes_added, [0, 0, 10, 20, 40, 80, 160, 320, 320]);
}

#[test]
fn a_caller_or_a_long_sleep_ends_a_fight() {
    let undone_after = |seconds| {
        move |case: &mut Case| {
            case.idle_for(seconds);
            case.plan();
            case.scale(1);
        }
    };
    let mut case = Case::awake();
    for _ in 0..2 {
        cooldown_after(&mut case, undone_after(659));
    }
    assert_eq!(cooldown_after(&mut case.clone(), undone_after(659)), 630);
    assert_eq!(cooldown_after(&mut case.clone(), undone_after(660)), 30);

    cooldown_after(&mut case, |case| {
        case.snapshot.resolvers.callers.held = true
    });
    assert_eq!(cooldown_after(&mut case, undone_after(1)), 30);
}

#[test]
fn the_next_sleep_is_a_cooldown_after_the_latest_sign_of_use() {
    let trigger = |verdict, since| crate::triggers::TriggerEntry {
        verdict,
        reason: "",
        message: "",
        since: at(since),
    };
    let idle = Evidence {
        phase: Some(Phase::Awake),
        phase_since: at(100),
        reason: "Cooldown",
        triggers: vec![trigger(Verdict::Idle, 50)],
        awake_until: None,
        cooldown: COOLDOWN,
    };
    let changed = |change: &dyn Fn(&mut Evidence)| {
        let mut evidence = idle.clone();
        change(&mut evidence);
        earliest(&evidence)
    };

    assert_eq!(earliest(&idle), at(130));
    assert_eq!(
        changed(&|it| it.triggers.push(trigger(Verdict::Idle, 200))),
        at(230)
    );
    assert_eq!(
        changed(&|it| (it.reason, it.awake_until) = ("KeptAwake", at(500))),
        at(530)
    );
    assert_eq!(changed(&|it| it.phase = Some(Phase::Settling)), at(100));
    assert_eq!(
        changed(&|it| it.triggers.push(trigger(Verdict::Unknown, 0))),
        None
    );
    assert_eq!(changed(&|it| it.triggers.clear()), None);
    assert_eq!(changed(&|it| it.reason = "ScaleFight"), None);
}

#[test]
fn a_request_to_sleep_is_not_fulfilled_again_after_the_workload_is_forgotten() {
    let mut case = Case::awake();
    case.snapshot.spec.has_triggers = false;
    case.snapshot.metadata.sleep_asked = at(0);
    until_settling(&mut case);
    case.scale(0);
    assert_eq!(case.phase(), Some(Phase::Asleep));
    case.plan();

    case.state.reset(case.snapshot.now);
    case.scale(1);
    case.plan();
    case.wait(5);
    assert_eq!(case.plan().reason, Reason::NoTriggers);
}

#[test]
fn the_resolvers_stay_beside_the_pods_while_proxies_may_lag() {
    let mut case = Case::woken();
    case.managed().proxies_may_lag = true;
    assert!(!case.plan().steps.contains(&Step::Withdraw));
    case.managed().proxies_may_lag = false;
    assert!(case.plan().steps.contains(&Step::Withdraw));
}
