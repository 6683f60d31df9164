//! Each thing that makes an ElastiService not Ready.

use super::text::{Plans, fail, hold_a_caller, report_reachable};
use crate::{Step, TargetStep, Verdict, service::snapshot::*, tests::fixture::Case};

#[test]
fn problems() {
    let mut plans = Plans::default();
    plans.add("The spec is invalid", Case::asleep(), |case| {
        case.snapshot.spec.error = Some("spec.x is wrong")
    });
    plans.add("A trigger is invalid", Case::awake(), |case| {
        case.read(Verdict::Unknown);
        case.snapshot.triggers.entries[0].reason = crate::triggers::INVALID_TRIGGER;
        case.snapshot.triggers.entries[0].message = "spec.triggers[0].metadata is wrong";
        case.snapshot.spec.setting_error = Some("spec.triggers[0].metadata is wrong");
    });
    plans.add("The second trigger fails", Case::awake(), |case| {
        let idle = case.snapshot.triggers.entries[0];
        case.read(Verdict::Unknown);
        case.snapshot.triggers.entries.insert(0, idle);
    });
    plans.add("There are many warnings", Case::awake(), |case| {
        case.snapshot.spec.warnings = (1..=10)
            .map(|number| number.to_string())
            .collect::<Vec<_>>()
            .leak();
    });

    plans.add("A wake is refused", Case::asleep(), |case| {
        hold_a_caller(case);
        fail(case, Step::WriteStatus);
        fail(case, TargetStep::ScaleUp(1));
    });
    plans.add(
        "A refused write is no longer needed",
        Case::asleep(),
        |case| fail(case, TargetStep::ScaleUp(1)),
    );

    plans.add("The workload is deleted", Case::asleep(), |case| {
        case.workload().state = RunState::Missing
    });
    let failures = [
        None,
        Some(WatchFailure::UnknownKind),
        Some(WatchFailure::Forbidden),
        Some(WatchFailure::Other("a timeout")),
    ];
    for failure in failures {
        plans.add(
            &format!("The workload is unread: {failure:?}"),
            Case::asleep(),
            |case| {
                case.workload().state = RunState::Unknown;
                case.workload().watch_failure = failure;
            },
        );
    }

    plans.add("The Service is missing", Case::awake(), |case| {
        case.service().spec = None
    });
    plans.add("It is unsupported", Case::asleep(), |case| {
        case.service_spec().unsupported = Some(Unsupported {
            why: "it is headless",
            can_hold: false,
        });
    });
    plans.add("It has gained a UDP port", Case::asleep(), |case| {
        case.service_spec().unsupported = Some(Unsupported {
            why: "it has a UDP port",
            can_hold: true,
        });
    });
    plans.add("It has no resolver port", Case::awake(), |case| {
        case.service().grants.clear();
        case.service().port_shortage = Some("all are in use");
    });
    plans.add(
        "It is dual-stack, and the resolvers are not",
        Case::settling(),
        |case| {
            case.service_spec().families.push(Family::V6);
        },
    );

    let mut unreachable = Case::settling();
    report_reachable(&mut unreachable, Some(false));
    plans.add(
        "A resolver cannot reach the pods",
        unreachable.clone(),
        |_| (),
    );
    plans.add("Someone then asks for sleep", unreachable.clone(), |case| {
        case.plan();
        case.idle_for(5);
        case.snapshot.metadata.sleep_asked = Some(case.snapshot.wall_clock);
    });
    plans.add(
        "The next attempt reaches them, and is called off",
        unreachable,
        |case| {
            case.plan();
            case.idle_for(30);
            report_reachable(case, Some(true));
            case.plan();
            case.snapshot.resolvers.callers.last_activity = Some(case.snapshot.now);
        },
    );

    plans.add("A pod cannot start", Case::waking(), |case| {
        case.workload().start_failure = Some("its image is missing")
    });
    plans.add("It then starts after all", Case::waking(), |case| {
        case.workload().start_failure = Some("its image is missing");
        case.workload().ready_pods.push(PodId(2));
    });
    plans.add(
        "It has been put back to sleep after a failed start",
        Case::waking(),
        |case| {
            case.plan();
            case.snapshot.resolvers.callers.held = false;
            case.idle_for(90);
            case.plan();
            case.scale(0);
            case.workload().earlier_start_failure = Some("its image is missing");
        },
    );
    plans.add("Its rollout is stalled", Case::settled(), |case| {
        case.workload().rollout = Rollout::Unfinished;
    });
    plans.add(
        "Its controller has not seen its latest spec",
        Case::settled(),
        |case| {
            case.workload().rollout = Rollout::Unobserved;
        },
    );
    plans.add(
        "A pool's connections stay on a resolver",
        Case::awake(),
        |case| {
            let example = Some(Caller {
                address: [10, 2, 0, 7].into(),
                port: 5432,
            });
            case.snapshot.resolvers.callers = Callers {
                open: 3,
                example,
                ..Callers::default()
            };
            case.plan();
            case.idle_for(5);
        },
    );
    plans.add(
        "A caller has ended three sleeps at once",
        Case::awake(),
        |case| {
            for pod in 2..5 {
                case.workload().ready_pods.clear();
                case.plan();
                case.scale(0);
                case.plan();
                hold_a_caller(case);
                case.plan();
                case.snapshot.resolvers.callers.held = false;
                case.scale(1);
                case.workload().ready_pods.push(PodId(pod));
                case.plan();
            }
        },
    );
    plans.add("Three sleeps have been undone", Case::awake(), |case| {
        for pod in 2..5 {
            case.workload().ready_pods.clear();
            case.plan();
            case.scale(0);
            case.plan();
            case.scale(1);
            case.workload().ready_pods.push(PodId(pod));
            case.plan();
        }
    });
    plans.compare_with("problems.txt");
}
