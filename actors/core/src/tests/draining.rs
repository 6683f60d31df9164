//! Resolvers that are stopping.

use super::fixture::{Case, RESOLVER, SECOND_RESOLVER, slice};
use crate::service::snapshot::{EndpointState, Resolver, ResolverReport, ResolverUsage};

#[test]
fn one_that_has_turned_terminating_is_not_made_ready_again_when_the_last_stops_too() {
    let draining = |resolver: Resolver<'static>| Resolver {
        usable: false,
        report: resolver.report.map(|report| ResolverReport {
            usage: ResolverUsage::IdleConnections,
            ..report
        }),
        ..resolver
    };
    let mut case = Case::asleep();
    case.snapshot.resolvers.pods = vec![draining(RESOLVER), draining(SECOND_RESOLVER)];
    let mut published = slice(&[RESOLVER, SECOND_RESOLVER]);
    published.endpoints[0].state = EndpointState::Terminating;
    case.service().slices = vec![published];
    assert_eq!(case.plan().slice_write, None);
}
