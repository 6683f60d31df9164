//! Everything that an actor has read in one look. It owns the data that the core's snapshot
//! borrows.

use super::{managed::ManagedState, service_state::Role};
use crate::{
    application::Membership,
    assignment::Assignment,
    mirror::MirrorState,
    roster::{Roster, ServiceReport},
    service::settings::Settings,
};
use elasti_core::{
    Step,
    doze::{Footprint, PodSizes},
    ports::Grant,
    template,
    triggers::{Poll, Reading},
};
use elasti_crds::{CallerStatus, MAX_STAND_INS, PortStatus, StandIn};
use elasti_watch::{ElastiService, Key, PodRef};
use std::{net::SocketAddr, rc::Rc};

pub(crate) struct Observation {
    pub(crate) object: Rc<ElastiService>,
    pub(crate) settings: Rc<Settings>,
    /// About the spec by itself, and about how it fits the objects that it names.
    pub(crate) warnings: Vec<String>,
    pub(crate) assignment: Rc<Assignment>,
    pub(crate) membership: Option<Rc<Membership>>,
    pub(crate) managed: Option<ManagedState>,
    pub(crate) roster: Rc<Roster>,
    pub(crate) reports: Vec<Rc<ServiceReport>>,
    /// The mirror's state is absent unless NetworkPolicies are mirrored.
    pub(crate) mirror: Option<Rc<MirrorState>>,
    /// Some of the namespace's ElastiServices were dropped for want of room.
    pub(crate) is_namespace_partial: bool,
    pub(crate) polled: Polled,
    pub(crate) template: template::History,
    pub(crate) call_in_flight: bool,
    pub(crate) failed_steps: Vec<FailedStep>,
}

/// What the pollers have found.
pub(crate) struct Polled {
    /// The latest poll of the triggers.
    pub(crate) triggers: Option<Poll>,
    /// That poll began before the workload was woken.
    pub(crate) is_from_before_wake: bool,
    /// What the `dependents` trigger reads.
    pub(crate) dependents: Reading,
    /// The callers for the status, unless there were no pods to ask about.
    pub(crate) callers: Option<Vec<CallerStatus>>,
    /// Why no pod becomes ready.
    pub(crate) start_failure: Option<Rc<str>>,
    /// Why a pod has no node yet.
    pub(crate) awaited_node: Option<Rc<str>>,
    pub(crate) latency: Option<LatencyState>,
    pub(crate) pod_sizes: Option<Rc<PodSizes>>,
    /// What the pods use, as of the latest poll.
    pub(crate) footprints: Rc<[Footprint]>,
}

/// A ready pod, as a slice lists it.
#[derive(Clone)]
pub(crate) struct ListedPod {
    pub(crate) service: Key,
    pub(crate) reference: PodRef,
    pub(crate) address: SocketAddr,
}

/// An unbroken run of rounds that measured nothing.
#[derive(Clone)]
pub(crate) struct Failure {
    /// Why the first of them failed.
    pub(crate) cause: Rc<str>,
    pub(crate) rounds: usize,
}

/// The autoscaler's surroundings at one moment.
pub(crate) struct LatencyState {
    /// The ready pods to probe, unless the Service lacks the port.
    pub(crate) pods: Option<Vec<ListedPod>>,
    pub(crate) failure: Option<Failure>,
}

/// A step that will be tried again.
#[derive(Clone)]
pub(crate) struct FailedStep {
    pub(crate) step: Step,
    /// Why it failed. There is no error if it only has to wait for a watch.
    pub(crate) error: Option<Rc<str>>,
}

impl Observation {
    /// The resolver ports of one Service.
    pub(crate) fn grants<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a Grant<Key>> {
        self.assignment
            .ports
            .iter()
            .filter(move |grant| grant.service == *service)
    }

    /// The resolver ports of all the managed Services, as the status lists them.
    pub(crate) fn port_statuses(&self) -> Vec<PortStatus> {
        let services = self.managed.iter().flat_map(|managed| &managed.services);
        let first = self
            .managed
            .as_ref()
            .map(|managed| managed.names.service.as_str());
        let status = |grant: &Grant<Key>| PortStatus {
            service: Some(grant.service.name())
                .filter(|name| Some(*name) != first)
                .map(Into::into),
            name: grant.name.to_string(),
            port: grant.port,
            resolver_port: grant.resolver_port,
        };
        services
            .flat_map(|service| self.grants(&service.key))
            .map(status)
            .collect()
    }

    /// The stand-ins that exist, as the status lists them.
    pub(crate) fn stand_in_statuses(&self) -> Vec<StandIn> {
        let services = self.managed.iter().flat_map(|managed| &managed.services);
        let statuses = services.filter_map(|service| match &service.role {
            Role::Named => None,
            Role::StandIn { of, .. } => Some(StandIn {
                name: service.key.name().into(),
                service: of.to_string(),
            }),
        });
        statuses.take(MAX_STAND_INS).collect()
    }
}
