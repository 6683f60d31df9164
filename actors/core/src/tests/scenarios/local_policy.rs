//! Services with a `Local` traffic policy.

use super::text::{Plans, unchanged};
use crate::{
    service::snapshot::*,
    tests::fixture::{self, Case, RESOLVER, SECOND_RESOLVER},
};

const ON_OTHER_NODE: Resolver = Resolver {
    node: Some("other"),
    ..SECOND_RESOLVER
};

fn local(mut case: Case, pod_nodes: &[&'static str]) -> Case {
    case.service_spec().local_policy = Some(LocalPolicy {
        pod_nodes: pod_nodes.to_vec(),
        is_health_checked: false,
    });
    case
}

/// Awake, with the resolver terminating for this long.
fn withdrawing(seconds: u64, is_health_checked: bool) -> Case {
    let mut case = Case::woken();
    case.service_spec().local_policy = Some(LocalPolicy {
        pod_nodes: vec!["other"],
        is_health_checked,
    });
    case.snapshot.resolvers.pods.push(ON_OTHER_NODE);
    case.plan();
    case.service().slices[0].endpoints[0].state = EndpointState::Terminating;
    case.plan();
    case.wait(seconds);
    case.read(crate::Verdict::Busy);
    case
}

#[test]
fn each_node_needs_its_own_resolver() {
    let mut plans = Plans::default();
    plans.add(
        "The pod's node has a resolver",
        local(Case::settled(), &["node"]),
        unchanged,
    );
    plans.add(
        "Another pod's node has none",
        local(Case::settled(), &["node", "other"]),
        unchanged,
    );
    plans.add(
        "That node's resolver does not listen yet",
        local(Case::settled(), &["node", "other"]),
        |case| {
            let starting = Resolver {
                report: None,
                ..ON_OTHER_NODE
            };
            case.snapshot.resolvers.pods.push(starting);
        },
    );
    plans.add(
        "A node's only resolver is stopping",
        local(Case::asleep(), &[]),
        |case| {
            case.service().slices = vec![fixture::slice(&[RESOLVER, ON_OTHER_NODE])];
            case.snapshot.resolvers.pods.push(Resolver {
                usable: false,
                ..ON_OTHER_NODE
            });
        },
    );
    for (title, seconds, is_health_checked) in [
        ("With no load balancer, 2 s after the overlap", 2, false),
        ("With a load balancer, 59 s after it", 59, true),
        ("With a load balancer, 60 s after it", 60, true),
    ] {
        plans.add(title, withdrawing(seconds, is_health_checked), unchanged);
    }
    plans.compare_with("local_policy.txt");
}
