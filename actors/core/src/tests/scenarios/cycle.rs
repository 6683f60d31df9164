//! Going to sleep and waking.

use super::text::{Plans, hold_a_caller, report_reachable, unchanged};
use crate::{Recorded, State, Time, Verdict, service::snapshot::*, tests::fixture::Case};

#[test]
fn going_to_sleep() {
    let mut plans = Plans::default();
    plans.add("A new ElastiService", Case::awake(), |case| {
        case.snapshot.managed = None
    });
    plans.add("Its watches have not synced", Case::awake(), |case| {
        case.managed().synced = false
    });
    plans.add("Its first plan", Case::awake(), |case| {
        case.state = State::new(Recorded::default(), Time::ZERO);
        case.snapshot.metadata.has_finalizer = false;
        case.snapshot.triggers = Triggers::default();
    });
    plans.add("It has no triggers", Case::awake(), |case| {
        case.snapshot.spec.has_triggers = false
    });
    plans.add("Its trigger is busy", Case::awake(), |case| {
        case.read(Verdict::Busy)
    });
    plans.add("Its trigger is still measuring", Case::awake(), |case| {
        case.read(Verdict::Unknown);
        case.snapshot.triggers.entries[0].reason = crate::triggers::MEASURING;
    });
    plans.add("It is held awake", Case::awake(), |case| {
        case.snapshot.metadata.awake_until = "1970-01-02T03:04:05Z".parse().ok();
    });
    plans.add("It is below its minimum", Case::awake(), |case| {
        case.snapshot.spec.min_replicas = 2
    });
    plans.add("It is idle", Case::awake(), unchanged);
    plans.add("Someone asks for sleep", Case::awake(), |case| {
        case.snapshot.metadata.sleep_asked = Some(case.snapshot.wall_clock);
        case.wait(2);
    });
    plans.add(
        "A resolver has yet to dial the pods",
        Case::settling(),
        |case| report_reachable(case, None),
    );
    plans.add(
        "The resolvers have reached the pods",
        Case::settling(),
        unchanged,
    );
    plans.add("The settle time has passed", Case::settled(), unchanged);
    plans.add("The same, without the finalizer", Case::settled(), |case| {
        case.snapshot.metadata.has_finalizer = false;
    });
    plans.add(
        "A caller comes at the last moment",
        Case::settled(),
        hold_a_caller,
    );
    plans.add("It is asleep", Case::asleep(), unchanged);
    plans.compare_with("going_to_sleep.txt");
}

#[test]
fn waking() {
    let mut plans = Plans::default();
    plans.add("A caller is held", Case::asleep(), hold_a_caller);
    plans.add("A trigger is busy", Case::asleep(), |case| {
        case.read(Verdict::Busy)
    });
    plans.add("Someone scales it up", Case::asleep(), |case| case.scale(3));
    plans.add("Its pod is starting", Case::waking(), unchanged);
    plans.add(
        "Someone scales it down under a caller",
        Case::waking(),
        |case| case.scale(0),
    );
    plans.add("Its pod is ready", Case::waking(), |case| {
        case.snapshot.resolvers.callers.held = false;
        case.workload().ready_pods.push(PodId(2));
    });
    plans.add("An awake workload loses its pod", Case::awake(), |case| {
        case.workload().ready_pods.clear()
    });
    plans.add(
        "A caller comes just as it is scaled to zero",
        Case::settled(),
        |case| {
            case.scale(0);
            hold_a_caller(case);
        },
    );
    plans.add(
        "No pod starts, and the callers have gone",
        Case::waking(),
        |case| {
            case.plan();
            case.snapshot.resolvers.callers.held = false;
            case.idle_for(30);
        },
    );
    plans.add("The wake timeout has passed too", Case::waking(), |case| {
        case.plan();
        case.snapshot.resolvers.callers.held = false;
        for _ in 0..3 {
            case.idle_for(30);
            case.plan();
        }
    });
    plans.add("A custom kind has changed", Case::asleep(), |case| {
        case.workload().scale_outdated = true;
        hold_a_caller(case);
    });
    plans.compare_with("waking.txt");
}
