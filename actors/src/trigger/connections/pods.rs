//! The pods that one poll asks about, and the callers that are no use of them.

use elasti_core::{
    Time,
    connections::{Relayed, ServicePort},
    needs::{Origin, Standing},
};
use elasti_watch::PodRef;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
    rc::Rc,
    time::Duration,
};

pub(crate) struct CalledPods {
    /// Each that is not terminating.
    pub(crate) pods: BTreeMap<PodRef, CalledPod>,
    /// Why some may be missing from those.
    pub(crate) listing_failure: Option<Rc<str>>,
    pub(crate) insiders: Insiders,
    /// The callers that each resolver has passed on, by the resolver's address.
    pub(crate) resolvers: BTreeMap<IpAddr, Vec<Relayed>>,
}

#[derive(Default)]
pub(crate) struct CalledPod {
    pub(crate) node: Box<str>,
    pub(crate) is_ready: bool,
    pub(crate) ports: Vec<ServicePort>,
}

pub(crate) struct Insiders {
    /// The workload's own pods, and the operator.
    pub(crate) addresses: BTreeSet<IpAddr>,
    /// The workload's standing, if it is part of an application.
    pub(crate) standing: Option<Standing>,
    /// When the poll began, on the clock of the standing.
    pub(crate) now: Time,
}

/// A pod, as its node's agent knows it.
pub(crate) struct WatchedPod {
    pub(super) uid: Box<str>,
    pub(super) node: Box<str>,
}

impl CalledPods {
    pub(crate) fn watched(&self) -> impl Iterator<Item = WatchedPod> {
        self.pods.iter().map(|(pod, called)| WatchedPod {
            uid: pod.uid.clone(),
            node: called.node.clone(),
        })
    }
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
