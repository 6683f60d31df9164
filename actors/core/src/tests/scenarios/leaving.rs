//! Handing a workload back, and taking one over from KubeElasti.

use super::text::{Plans, fail};
use crate::{
    Step,
    service::snapshot::*,
    tests::fixture::{self, Case, RIVAL, SECOND_RESOLVER},
};

fn deleted(mut case: Case) -> Case {
    case.snapshot.metadata.deleting = true;
    case
}

#[test]
fn handing_back() {
    let mut plans = Plans::default();
    plans.add(
        "It is deleted while asleep",
        deleted(Case::asleep()),
        |case| case.with_keda(Keda::Pinned),
    );
    plans.add(
        "Its user has pinned KEDA",
        deleted(Case::asleep()),
        |case| case.with_keda(Keda::PinnedByUser),
    );
    plans.add(
        "A resolver is added while its pod starts",
        deleted(Case::waking()),
        |case| {
            case.snapshot.resolvers.pods.push(SECOND_RESOLVER);
        },
    );
    plans.add("Its workload is gone", deleted(Case::asleep()), |case| {
        case.workload().state = RunState::Missing
    });
    plans.add("Its Service is gone", deleted(Case::waking()), |case| {
        case.service().spec = None
    });
    plans.add(
        "The garbage collector has disowned its slice",
        deleted(Case::waking()),
        |case| {
            case.service().slices[0].owner = SliceOwner::Nobody;
        },
    );
    plans.add("It is awake", deleted(Case::awake()), |_| ());
    plans.add(
        "Its ScaledObject cannot be read",
        deleted(Case::awake()),
        |case| {
            case.with_keda(Keda::Unknown);
            case.workload().keda_unreadable = true;
        },
    );
    plans.add(
        "A write is still in flight",
        deleted(Case::awake()),
        |case| case.snapshot.writes.in_flight = true,
    );
    plans.add(
        "Only another's slice is left",
        deleted(Case::awake()),
        |case| {
            case.publish();
            case.service().slices[0].owner = SliceOwner::Another;
        },
    );
    plans.add(
        "A private Service is left",
        deleted(Case::awake()),
        |case| {
            case.snapshot.installation.private_services = true;
            case.snapshot.resolvers.known = false;
            case.service().private = PrivateService::Current;
        },
    );
    plans.add("Nothing is left", deleted(Case::awake()), |case| {
        case.snapshot.managed = None
    });
    plans.add(
        "The finalizer cannot be removed",
        deleted(Case::awake()),
        |case| {
            case.snapshot.managed = None;
            fail(case, Step::RemoveFinalizer);
        },
    );
    plans.add("Its namespace is terminating", Case::asleep(), |case| {
        case.snapshot.metadata.namespace_terminating = true;
    });
    plans.add("Elasti has been uninstalled", Case::awake(), |case| {
        case.snapshot.installation.releasing = true;
        case.snapshot.managed = None;
    });
    plans.compare_with("handing_back.txt");
}

#[test]
fn edits_and_rivals() {
    fn wanted(case: &mut Case) -> &mut Names<'static> {
        case.snapshot.spec.names.as_mut().unwrap()
    }

    let mut plans = Plans::default();
    plans.add("The spec names other objects", Case::asleep(), |case| {
        *wanted(case) = fixture::names("other")
    });
    plans.add("It names another Service", Case::asleep(), |case| {
        wanted(case).services = vec!["other"]
    });
    plans.add("It names another workload", Case::asleep(), |case| {
        wanted(case).target.name = "other"
    });
    plans.add(
        "The former workload has been raised",
        Case::waking(),
        |case| wanted(case).target.name = "other",
    );
    plans.add("It adds a ScaledObject", Case::asleep(), |case| {
        wanted(case).scaled_object = Some("web")
    });
    plans.add("It names another ScaledObject", Case::asleep(), |case| {
        case.with_keda(Keda::Pinned);
        wanted(case).scaled_object = Some("other");
    });
    plans.add("It cannot be decoded", Case::asleep(), |case| {
        case.snapshot.spec.names = None;
        case.snapshot.spec.error = Some("spec cannot be read");
    });
    plans.add(
        "An older ElastiService names its Service",
        Case::asleep(),
        |case| case.snapshot.rival = Some(RIVAL),
    );
    plans.add(
        "A rival is still handing the Service back",
        Case::awake(),
        |case| {
            case.snapshot.rival = Some(Rival {
                leaving: true,
                ..RIVAL
            });
            case.snapshot.managed = None;
            case.snapshot.metadata.has_finalizer = false;
        },
    );
    plans.compare_with("edits_and_rivals.txt");
}

#[test]
fn taking_over_from_kubeelasti() {
    let with_their_slice = |mut case: Case| {
        case.service().has_kubeelasti_slice = true;
        case
    };

    let mut plans = Plans::default();
    plans.add(
        "It was left asleep",
        with_their_slice(Case::asleep()),
        |case| {
            case.service().slices.clear();
            case.with_keda(Keda::Pinned);
            case.workload().keda_pause_inherited = true;
        },
    );
    plans.add(
        "Our slice has settled",
        with_their_slice(Case::asleep()),
        |case| {
            case.plan();
            case.idle_for(30);
        },
    );
    plans.add(
        "Its Service is gone",
        with_their_slice(Case::asleep()),
        |case| case.service().spec = None,
    );
    plans.add("It is waking", with_their_slice(Case::waking()), |_| ());
    plans.add("It is awake", with_their_slice(Case::awake()), |_| ());
    plans.add(
        "It is being handed back",
        with_their_slice(deleted(Case::waking())),
        |case| {
            case.workload().ready_pods.push(PodId(2));
        },
    );
    plans.add(
        "It has been handed back",
        with_their_slice(deleted(Case::awake())),
        |_| (),
    );
    plans.compare_with("kubeelasti.txt");
}
