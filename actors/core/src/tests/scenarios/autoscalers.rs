//! KEDA, and the latency autoscaler.

use super::text::{Plans, hold_a_caller, unchanged};
use crate::{Verdict, autoscaler::latency::Bounds, service::snapshot::*, tests::fixture::Case};
use std::time::Duration;

#[test]
fn keda() {
    let with = |keda, mut case: Case| {
        case.with_keda(keda);
        case
    };

    let mut plans = Plans::default();
    plans.add(
        "It is paused before a scale-down",
        with(Keda::Running, Case::settled()),
        unchanged,
    );
    plans.add(
        "It is pinned after one",
        with(Keda::Paused, Case::asleep()),
        unchanged,
    );
    plans.add(
        "It is resumed for a wake",
        with(Keda::Pinned, Case::asleep()),
        |case| case.read(Verdict::Busy),
    );
    plans.add(
        "It is resumed when a sleep is called off",
        with(Keda::Paused, Case::settled()),
        hold_a_caller,
    );
    plans.add(
        "It is missing",
        with(Keda::Unknown, Case::awake()),
        unchanged,
    );
    plans.add(
        "It is missing, and so are triggers",
        with(Keda::Unknown, Case::awake()),
        |case| {
            case.snapshot.spec.has_triggers = false;
        },
    );
    plans.add(
        "Its user has pinned it",
        with(Keda::PinnedByUser, Case::settled()),
        unchanged,
    );
    plans.add(
        "The same at zero, with a busy trigger",
        with(Keda::PinnedByUser, Case::asleep()),
        |case| {
            case.read(Verdict::Busy);
        },
    );
    plans.add(
        "The same at zero, with a caller",
        with(Keda::PinnedByUser, Case::asleep()),
        hold_a_caller,
    );

    let with_minimum = |setting, replicas, keda, case| {
        let mut case = with(keda, case);
        case.workload().autoscaler_minimum = Some(AutoscalerMinimum {
            name: "web",
            setting,
            replicas,
        });
        case
    };
    let zero = |keda, case| with_minimum(MinimumSetting::KedaMinimum, 0, keda, case);
    plans.add(
        "Its minimum is 0, and a caller comes",
        zero(Keda::Pinned, Case::asleep()),
        hold_a_caller,
    );
    plans.add(
        "The pod is starting",
        zero(Keda::Paused, Case::waking()),
        unchanged,
    );
    plans.add(
        "The caller is being served",
        zero(Keda::Paused, Case::woken()),
        |case| {
            case.snapshot.resolvers.callers.open = 1;
        },
    );
    plans.add(
        "The caller has been served",
        zero(Keda::Paused, Case::woken()),
        unchanged,
    );
    plans.add(
        "KEDA itself took it to its idle count, and a caller comes",
        with_minimum(MinimumSetting::KedaIdle, 0, Keda::Running, Case::asleep()),
        hold_a_caller,
    );
    plans.add(
        "An HPA's minimum is below ours",
        with_minimum(MinimumSetting::Hpa, 1, Keda::Inactive, Case::awake()),
        |case| case.snapshot.spec.min_replicas = 2,
    );
    plans.compare_with("keda.txt");
}

const AUTOSCALER: LatencyAutoscaler = LatencyAutoscaler {
    bounds: Bounds {
        up_above: Duration::from_millis(300),
        down_below: Duration::from_millis(50),
        min_replicas: 1,
        max_replicas: 3,
    },
    path: "work",
    port_exists: true,
    ready_pods: 1,
    hpas_synced: true,
    hpa: None,
    failure: None,
};

/// Gives it the autoscaler, and 15 seconds of slow answers.
fn slow(autoscaler: LatencyAutoscaler<'static>) -> impl FnOnce(&mut Case) {
    move |case| {
        case.workload().latency = Some(autoscaler);
        for _ in 0..15 {
            case.plan();
            case.state.record_latency(Some(Duration::from_secs(1)));
            case.idle_for(1);
        }
    }
}

#[test]
fn latency() {
    let failing = |rounds| LatencyAutoscaler {
        failure: Some(ProbeFailure {
            cause: "the answer is HTTP 404",
            rounds,
        }),
        ..AUTOSCALER
    };
    let mut published = Case::settling();
    published.publish();
    let mut below_minimum = Case::awake();
    below_minimum.snapshot.spec.min_replicas = 3;

    let mut plans = Plans::default();
    plans.add("The pods are slow", Case::awake(), slow(AUTOSCALER));
    plans.add(
        "It is also below its minimum",
        below_minimum,
        slow(AUTOSCALER),
    );
    plans.add("It is Settling", published, slow(AUTOSCALER));
    plans.add("It is asleep", Case::asleep(), slow(AUTOSCALER));
    plans.add(
        "The HPAs have not been listed",
        Case::awake(),
        slow(LatencyAutoscaler {
            hpas_synced: false,
            ..AUTOSCALER
        }),
    );
    plans.add(
        "An HPA has the same target",
        Case::awake(),
        slow(LatencyAutoscaler {
            hpa: Some("web"),
            ..AUTOSCALER
        }),
    );
    plans.add(
        "The port does not exist",
        Case::awake(),
        slow(LatencyAutoscaler {
            port_exists: false,
            ..AUTOSCALER
        }),
    );
    plans.add("Four rounds have failed", Case::awake(), |case| {
        case.workload().latency = Some(failing(4))
    });
    plans.add("Five rounds have failed", Case::awake(), |case| {
        case.workload().latency = Some(failing(5))
    });
    plans.compare_with("latency.txt");
}
