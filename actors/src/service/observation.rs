//! Everything that an actor has read in one look. It owns the data that the core's snapshot
//! borrows.

use super::{managed::ManagedState, service_state::Role, settings::Settings};
use crate::{
    application::Membership,
    assignment::Assignment,
    mirror::MirrorState,
    roster::{Roster, ServiceReport},
};
use elasti_core::{
    Step,
    ports::Grant,
    template,
    triggers::{Poll, Reading},
};
use elasti_crds::{CallerStatus, MAX_STAND_INS, PortStatus, StandIn};
use elasti_watch::{ElastiService, Key, PodRef};
use std::{net::SocketAddr, rc::Rc};

pub(super) struct Observation {
    pub(super) object: Rc<ElastiService>,
    pub(super) settings: Rc<Settings>,
    /// About the spec by itself, and about how it fits the objects that it names.
    pub(super) warnings: Vec<String>,
    pub(super) assignment: Rc<Assignment>,
    pub(super) membership: Option<Rc<Membership>>,
    pub(super) managed: Option<ManagedState>,
    pub(super) roster: Rc<Roster>,
    pub(super) reports: Vec<Rc<ServiceReport>>,
    /// It is absent unless NetworkPolicies are mirrored.
    pub(super) mirror: Option<Rc<MirrorState>>,
    /// Some of the namespace's ElastiServices were dropped for want of room.
    pub(super) is_namespace_partial: bool,
    pub(super) polled: Polled,
    pub(super) template: template::History,
    pub(super) call_in_flight: bool,
    pub(super) failed_steps: Vec<FailedStep>,
}

/// What the pollers have found.
pub(super) struct Polled {
    /// The latest poll of the triggers.
    pub(super) triggers: Option<Poll>,
    /// What the `dependents` trigger reads.
    pub(super) dependents: Reading,
    /// The callers for the status, unless there were no pods to ask about.
    pub(super) callers: Option<Vec<CallerStatus>>,
    /// Why no pod becomes ready.
    pub(super) start_failure: Option<Rc<str>>,
    pub(super) latency: Option<LatencyState>,
}

/// A ready pod, as a slice lists it.
#[derive(Clone)]
pub(super) struct ListedPod {
    pub(super) service: Key,
    pub(super) reference: PodRef,
    pub(super) address: SocketAddr,
}

/// An unbroken run of rounds that measured nothing.
#[derive(Clone)]
pub(super) struct Failure {
    /// Why the first of them failed.
    pub(super) cause: Rc<str>,
    pub(super) rounds: usize,
}

/// The autoscaler's surroundings at one moment.
pub(super) struct LatencyState {
    /// The ready pods to probe, unless the Service lacks the port.
    pub(super) pods: Option<Vec<ListedPod>>,
    pub(super) failure: Option<Failure>,
}

/// A step that will be tried again.
#[derive(Clone)]
pub(super) struct FailedStep {
    pub(super) step: Step,
    /// Why it failed. There is no error if it only has to wait for a watch.
    pub(super) error: Option<Rc<str>>,
}

impl Observation {
    /// The resolver ports of one Service.
    pub(super) fn grants<'a>(&'a self, service: &'a Key) -> impl Iterator<Item = &'a Grant<Key>> {
        self.assignment
            .ports
            .iter()
            .filter(move |grant| grant.service == *service)
    }

    /// The resolver ports of all the managed Services, as the status lists them.
    pub(super) fn port_statuses(&self) -> Vec<PortStatus> {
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
    pub(super) fn stand_in_statuses(&self) -> Vec<StandIn> {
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
