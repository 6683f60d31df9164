//! The pods that one poll asks about, and the callers that are no use of them.

use elasti_core::{
    Time,
    connections::ServicePort,
    needs::{Origin, Standing},
};
use elasti_watch::PodRef;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    time::Duration,
};

pub(crate) struct CalledPods {
    pub(crate) has_service: bool,
    /// Each that is not terminating.
    pub(crate) pods: BTreeMap<PodRef, CalledPod>,
    pub(crate) insiders: Insiders,
}

#[derive(Default)]
pub(crate) struct CalledPod {
    pub(crate) node: Box<str>,
    pub(crate) is_ready: bool,
    pub(crate) ports: Vec<ServicePort>,
}

pub(crate) struct Insiders {
    /// The workload's own pods, the operator, and the resolvers, which report their own callers.
    pub(crate) addresses: BTreeSet<IpAddr>,
    /// The workload's standing, if it is part of an application.
    pub(crate) standing: Option<Standing>,
    /// When the poll began, on the clock of the standing.
    pub(crate) now: Time,
}

impl Insiders {
    /// Whether a caller that was last active so long ago is one of them.
    pub(super) fn include(&self, address: IpAddr, age: Duration) -> bool {
        let is_peer = |standing: &Standing| {
            standing.origin(address, self.now.saturating_sub(age)) != Origin::Outside
        };
        self.addresses.contains(&address) || self.standing.as_ref().is_some_and(is_peer)
    }
}
