//! The resolver pods, as one ElastiService sees them.

use super::endpoint::{Family, PodRef};
use crate::time::Time;
use std::net::IpAddr;

/// All the resolvers.
#[derive(Clone, Debug, Default)]
pub struct Resolvers<'a> {
    /// Every pod has had its chance to report. Until then, silence says nothing about a resolver.
    pub known: bool,
    /// The pods that exist.
    pub pods: Vec<Resolver<'a>>,
    /// This ElastiService's callers, at all the resolvers together.
    pub callers: Callers,
    /// The same callers by address.
    pub sources: Vec<Source>,
}

/// The callers that one resolver has from one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Source {
    /// There is none for all those that the resolver has no room to tell apart.
    pub address: Option<IpAddr>,
    /// One is waiting for a pod.
    pub held: bool,
    /// How many are being forwarded.
    pub open: u32,
    /// When one last came or carried data.
    pub last_activity: Option<Time>,
}

/// The callers that the resolvers have.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Callers {
    /// One is waiting for a pod.
    pub held: bool,
    /// How many requests and tunnels are being forwarded.
    pub open: u32,
    /// Whose one of those is.
    pub example: Option<Caller>,
    /// When one last came, went or carried data.
    pub last_activity: Option<Time>,
}

/// Where a connection comes from, and what it goes to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Caller {
    /// The caller's address.
    pub address: IpAddr,
    /// The number of the Service port.
    pub port: u16,
}

/// One resolver pod.
#[derive(Clone, Copy, Debug)]
pub struct Resolver<'a> {
    /// The pod.
    pub pod: PodRef<'a>,
    /// The resolver's node.
    pub node: Option<&'a str>,
    /// The resolver's addresses, one for each family.
    pub addresses: &'a [IpAddr],
    /// The resolver's state stream is connected.
    pub connected: bool,
    /// The resolver is connected, ready, and not shutting down.
    pub usable: bool,
    /// What it last said of this ElastiService.
    pub report: Option<ResolverReport<'a>>,
}

/// What a resolver says of one ElastiService.
#[derive(Clone, Copy, Debug)]
pub struct ResolverReport<'a> {
    /// The resolver ports that it listens on.
    pub ports: &'a [u16],
    /// Whether it can connect to the ready pods. It checks only while the workload is Settling.
    pub reachable: Option<bool>,
    /// What still runs through it.
    pub usage: ResolverUsage,
}

/// What runs through one resolver for one ElastiService, from the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResolverUsage {
    /// The resolver has no connection.
    Unused,
    /// The resolver has connections, but nothing is in flight on them.
    IdleConnections,
    /// The resolver is holding or forwarding a caller.
    Callers,
}

impl Resolver<'_> {
    pub(crate) fn address(&self, family: Family) -> Option<IpAddr> {
        let mut addresses = self.addresses.iter().copied();
        addresses.find(|address| Family::of(*address) == family)
    }

    pub(crate) fn usage(&self) -> ResolverUsage {
        self.report
            .map_or(ResolverUsage::Unused, |report| report.usage)
    }

    pub(crate) fn listens_on(&self, resolver_port: u16) -> bool {
        self.report
            .is_some_and(|report| report.ports.contains(&resolver_port))
    }
}
