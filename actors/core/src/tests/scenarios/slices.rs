//! Keeping the EndpointSlices and the private Service as they should be.

use super::text::{Plans, fail};
use crate::{
    Step,
    service::snapshot::*,
    tests::fixture::{self, Case, PORT, RESOLVER, SECOND_RESOLVER},
};

const ADMIN_PORT: PortGrant = PortGrant {
    name: "admin",
    resolver_port: 10_001,
};
const ON_BOTH_PORTS: Resolver = Resolver {
    report: Some(ResolverReport {
        ports: &[PORT.resolver_port, ADMIN_PORT.resolver_port],
        reachable: Some(true),
        usage: ResolverUsage::Unused,
    }),
    ..RESOLVER
};

fn with_resolvers(resolvers: &[Resolver<'static>]) -> impl FnOnce(&mut Case) {
    |case| case.snapshot.resolvers.pods = resolvers.to_vec()
}

#[test]
fn resolvers_coming_and_going() {
    let draining = Resolver {
        usable: false,
        ..RESOLVER
    };
    let silent = Resolver {
        connected: false,
        report: None,
        ..draining
    };
    let other_draining = Resolver {
        usable: false,
        ..SECOND_RESOLVER
    };
    let other_starting = Resolver {
        report: None,
        ..SECOND_RESOLVER
    };

    let mut plans = Plans::default();
    plans.add(
        "A resolver is added",
        Case::asleep(),
        with_resolvers(&[RESOLVER, SECOND_RESOLVER]),
    );
    plans.add(
        "It does not listen yet",
        Case::asleep(),
        with_resolvers(&[RESOLVER, other_starting]),
    );
    plans.add(
        "A resolver drains beside another",
        Case::asleep(),
        with_resolvers(&[draining, SECOND_RESOLVER]),
    );
    plans.add(
        "A resolver dies beside another",
        Case::asleep(),
        with_resolvers(&[silent, SECOND_RESOLVER]),
    );
    plans.add(
        "All are draining",
        Case::asleep(),
        with_resolvers(&[draining, other_draining]),
    );
    plans.add("None is left", Case::asleep(), with_resolvers(&[]));
    plans.add("One is added during a wake", Case::asleep(), |case| {
        case.scale(1);
        case.snapshot.resolvers.pods.push(SECOND_RESOLVER);
    });
    plans.add(
        "A new leader has not heard from them",
        Case::asleep(),
        |case| {
            case.snapshot.resolvers = Resolvers::default();
        },
    );
    plans.add(
        "They have not been told of its port",
        Case::awake(),
        |case| {
            case.snapshot.resolvers.pods = vec![other_starting];
            case.service().grants_recorded = false;
        },
    );
    plans.add(
        "They cannot be told, as the status is refused",
        Case::awake(),
        |case| {
            case.snapshot.resolvers.pods = vec![other_starting];
            case.service().grants_recorded = false;
            fail(case, Step::WriteStatus);
        },
    );
    plans.add(
        "They have been told, and do not listen",
        Case::awake(),
        with_resolvers(&[other_starting]),
    );
    plans.compare_with("resolvers.txt");
}

#[test]
fn slices() {
    let mut plans = Plans::default();
    plans.add("The slice is deleted", Case::asleep(), |case| {
        case.service().slices.clear()
    });
    plans.add("Its endpoints are removed", Case::asleep(), |case| {
        case.service().slices[0].endpoints.clear()
    });
    plans.add("Its endpoint is marked unready", Case::asleep(), |case| {
        case.service().slices[0].endpoints[0].state = EndpointState::Unready;
    });
    plans.add("Its port is changed", Case::asleep(), |case| {
        case.service().slices[0].ports = vec![ADMIN_PORT]
    });
    plans.add("It has another owner", Case::asleep(), |case| {
        case.service().slices[0].owner = SliceOwner::Another
    });
    plans.add("There is a stray slice", Case::asleep(), |case| {
        let stray = Slice {
            name: "stray",
            family: None,
            ..fixture::slice(&[RESOLVER])
        };
        case.service().slices.push(stray);
    });
    plans.add(
        "Endpoints are to have no targetRef",
        Case::asleep(),
        |case| {
            case.snapshot.installation.endpoints_name_pods = false;
        },
    );
    plans.add("The port is replaced by another", Case::asleep(), |case| {
        case.snapshot.resolvers.pods = vec![ON_BOTH_PORTS];
        case.service().grants = vec![ADMIN_PORT];
        case.service_spec().ports = vec![ServicePort {
            name: "admin",
            app_protocol: Some("grpc"),
        }];
    });
    plans.add(
        "The workload has a second Service",
        Case::asleep(),
        |case| {
            case.snapshot.resolvers.pods = vec![ON_BOTH_PORTS];
            case.managed()
                .services
                .push(fixture::service("web-admin", ADMIN_PORT));
        },
    );
    plans.add(
        "No resolver listens for the second Service",
        Case::settled(),
        |case| {
            case.managed()
                .services
                .push(fixture::service("web-admin", ADMIN_PORT));
        },
    );
    plans.add("A port is added", Case::asleep(), |case| {
        case.snapshot.resolvers.pods = vec![ON_BOTH_PORTS];
        add_admin_port(case);
    });
    plans.add(
        "No resolver listens for it yet",
        Case::asleep(),
        add_admin_port,
    );
    let moved = PortGrant {
        name: PORT.name,
        ..ADMIN_PORT
    };
    plans.add(
        "Its resolver port is moved, and not open yet",
        Case::asleep(),
        |case| {
            case.service().grants = vec![moved];
        },
    );
    plans.add("The new one is open", Case::asleep(), |case| {
        case.service().grants = vec![moved];
        case.snapshot.resolvers.pods = vec![ON_BOTH_PORTS];
    });
    plans.add(
        "It has lost its resolver port, and none is left",
        Case::asleep(),
        |case| {
            case.service().grants.clear();
            case.service().port_shortage = Some("all are in use");
        },
    );
    plans.add("The Service has been replaced", Case::asleep(), |case| {
        case.service().slices[0].has_current_metadata = false;
    });

    let of_0_2_0 = Slice {
        name: "web-elasti-10000-ipv4",
        family: None,
        has_current_metadata: false,
        ..fixture::slice(&[RESOLVER])
    };
    plans.add("Release 0.2.0 wrote the slice", Case::asleep(), |case| {
        case.service().slices = vec![of_0_2_0.clone()];
    });
    plans.add("Its replacement is in place", Case::asleep(), |case| {
        case.service().slices.push(of_0_2_0);
    });
    plans.compare_with("slices.txt");
}

fn add_admin_port(case: &mut Case) {
    case.service().grants.push(ADMIN_PORT);
    case.service_spec().ports.push(ServicePort {
        name: ADMIN_PORT.name,
        app_protocol: None,
    });
}

fn with_usage(resolver: Resolver<'static>, usage: ResolverUsage) -> Resolver<'static> {
    let report = resolver
        .report
        .map(|report| ResolverReport { usage, ..report });
    Resolver { report, ..resolver }
}

#[test]
fn withdrawing() {
    let idle = with_usage(RESOLVER, ResolverUsage::IdleConnections);
    let mut terminating = Case::woken();
    terminating.service().slices = vec![fixture::slice(&[RESOLVER, SECOND_RESOLVER])];
    for endpoint in &mut terminating.service().slices[0].endpoints {
        endpoint.state = EndpointState::Terminating;
    }
    terminating.plan();

    let mut plans = Plans::default();
    plans.add("The overlap has ended", Case::woken(), |_| ());
    plans.add(
        "Proxies may not have seen that",
        terminating.clone(),
        |case| case.wait(1),
    );
    terminating.wait(2);
    plans.add("No connection is left", terminating.clone(), |_| ());
    plans.add(
        "One resolver has one",
        terminating.clone(),
        with_resolvers(&[idle, SECOND_RESOLVER]),
    );
    plans.add(
        "A new leader has not heard from them",
        terminating.clone(),
        |case| {
            case.snapshot.resolvers = Resolvers::default();
        },
    );
    plans.add("The pod is lost meanwhile", terminating.clone(), |case| {
        case.workload().ready_pods.clear();
    });
    terminating.snapshot.metadata.deleting = true;
    plans.add(
        "It is deleted, with an idle connection",
        terminating.clone(),
        with_resolvers(&[idle]),
    );
    let busy = with_usage(RESOLVER, ResolverUsage::Callers);
    plans.add(
        "It is deleted, with a request in flight",
        terminating,
        with_resolvers(&[busy]),
    );

    let draining = Resolver {
        usable: false,
        ..busy
    };
    plans.add(
        "A resolver drains while it holds a caller",
        Case::asleep(),
        with_resolvers(&[draining, SECOND_RESOLVER]),
    );
    plans.compare_with("withdrawing.txt");
}

#[test]
fn private_services() {
    let mut plans = Plans::default();
    for private in [
        PrivateService::Absent,
        PrivateService::Outdated,
        PrivateService::Current,
    ] {
        plans.add(
            &format!("It is wanted, and {private:?}"),
            Case::asleep(),
            |case| {
                case.snapshot.installation.private_services = true;
                case.service().private = private;
            },
        );
    }

    let mut unwanted = Case::asleep();
    unwanted.service().private = PrivateService::Current;
    plans.add("It is not wanted", unwanted.clone(), |_| ());
    plans.add("Its public Service is gone", unwanted.clone(), |case| {
        case.snapshot.installation.private_services = true;
        case.service().spec = None;
    });
    plans.add(
        "KubeElasti's slice still exists",
        unwanted.clone(),
        |case| case.service().has_kubeelasti_slice = true,
    );
    plans.add("The resolvers are not known", unwanted.clone(), |case| {
        case.snapshot.resolvers.known = false
    });
    plans.add("A resolver may be KubeElasti's", unwanted, |case| {
        let theirs = Resolver {
            connected: false,
            usable: false,
            report: None,
            ..SECOND_RESOLVER
        };
        case.snapshot.resolvers.pods.push(theirs);
    });
    plans.compare_with("private_services.txt");
}
