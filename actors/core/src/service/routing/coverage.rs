//! Whether the resolvers could take over a workload's traffic.

use crate::service::snapshot::{Managed, Resolver, Service, ServicePort, Snapshot};

/// What the resolvers can do for one workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coverage {
    /// It is too early to say, or our view is out of date.
    Unknown,
    /// No usable resolver listens on all of its Services' ports, or none on a node that needs its own.
    Nobody,
    /// Some do, or it has no Service.
    Listening(Reachability),
}

/// Whether the listening resolvers can connect to the ready pods. They check while it is Settling.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reachability {
    /// Some have not checked yet.
    Unchecked,
    /// All can.
    Reachable,
    /// At least one cannot.
    Unreachable,
}

impl Coverage {
    pub(crate) fn of(snapshot: &Snapshot, managed: &Managed) -> Self {
        if managed.names.services.is_empty() {
            return Self::Listening(Reachability::Reachable);
        }
        let existing = managed
            .services
            .iter()
            .filter(|service| service.spec.is_some());
        let services: Vec<_> = existing.collect();
        let any_exists = !services.is_empty() || !managed.headless.is_empty();
        let is_in_view = any_exists && snapshot.resolvers.known && managed.watches_current;
        if !is_in_view || managed.policy_pending {
            return Self::Unknown;
        }

        let mut usable = snapshot
            .resolvers
            .pods
            .iter()
            .filter(|resolver| resolver.usable);
        let checks: Vec<Option<bool>> = usable
            .clone()
            .filter(|resolver| services.iter().all(|service| serves(resolver, service)))
            .filter_map(|resolver| Some(resolver.report?.reachable))
            .collect();

        if checks.is_empty() || !managed.all_stand_ins_exist() {
            // The resolvers learn of a port from the status. While that write is only waiting for
            // its turn, as in a backlog of new ElastiServices, they are not at fault.
            let is_unrecorded = services.iter().any(|service| !service.grants_recorded);
            let not_told_yet = (is_unrecorded || !managed.all_stand_ins_exist())
                && snapshot.writes.retrying.is_empty();
            return if not_told_yet && usable.next().is_some() {
                Self::Unknown
            } else {
                Self::Nobody
            };
        }

        let mut uncovered = services
            .iter()
            .map(|service| uncovered_node(snapshot, service));
        if uncovered.any(|node| node.is_some()) {
            return Self::Nobody;
        }

        Self::Listening(if checks.contains(&Some(false)) {
            Reachability::Unreachable
        } else if checks.contains(&None) {
            Reachability::Unchecked
        } else {
            Reachability::Reachable
        })
    }

    pub(crate) fn is_listening(self) -> bool {
        matches!(self, Self::Listening(_))
    }
}

/// A node whose callers reach a pod now, and would be dropped during a sleep. That happens under a
/// `Local` traffic policy, if the node has no resolver of its own.
pub(crate) fn uncovered_node<'a>(snapshot: &Snapshot, service: &Service<'a>) -> Option<&'a str> {
    let has_resolver = |node: &str| {
        let mut resolvers = snapshot.resolvers.pods.iter();
        resolvers.any(|resolver| {
            resolver.usable && resolver.node == Some(node) && serves(resolver, service)
        })
    };
    let policy = service.spec.as_ref()?.local_policy.as_ref()?;
    let mut nodes = policy.pod_nodes.iter().copied();
    nodes.find(|node| !has_resolver(node))
}

/// Whether a resolver listens for every port of a Service, in every family that the Service has.
fn serves(resolver: &Resolver, service: &Service) -> bool {
    let listens_for = |port: &ServicePort| {
        let grant = service.grants.iter().find(|grant| grant.name == port.name);
        grant.is_some_and(|grant| resolver.listens_on(grant.resolver_port))
    };
    service.spec.as_ref().is_some_and(|spec| {
        spec.ports.iter().all(listens_for)
            && spec
                .families
                .iter()
                .all(|family| resolver.address(*family).is_some())
    })
}
