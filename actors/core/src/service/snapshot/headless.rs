//! A headless Service, and the stand-ins that take its callers.

use super::{
    endpoint::Family,
    service::{ServicePort, Slice},
    workload::PodId,
};
use std::net::IpAddr;

/// One of a workload's Services that has no cluster IP.
#[derive(Clone, Debug, Default)]
pub struct HeadlessService<'a> {
    /// The Service's name.
    pub name: &'a str,
    /// Why its workload must not be put to sleep, and the fix.
    pub unsupported: Option<&'a str>,
    /// The Service's TCP ports.
    pub ports: Vec<HeadlessPort<'a>>,
    /// The Service's address families.
    pub families: Vec<Family>,
    /// The stand-ins that it should have: one for each pod's name, in order, or one for them all.
    pub stand_ins: Vec<StandIn<'a>>,
    /// The EndpointSlices that Elasti has added to it. They put the stand-ins in DNS.
    pub slices: Vec<Slice<'a>>,
}

/// A port of a headless Service.
#[derive(Clone, Copy, Debug)]
pub struct HeadlessPort<'a> {
    /// The port's name and protocol.
    pub declared: ServicePort<'a>,
    /// The number that callers dial.
    pub number: u16,
}

/// A Service with a cluster IP that selects the same pods as a headless one, or one of them.
#[derive(Clone, Debug, Default)]
pub struct StandIn<'a> {
    /// The name of the pod that it is for, if it is for one.
    pub hostname: Option<&'a str>,
    /// Whether it exists, and has the ports and selector that it should.
    pub is_current: bool,
    /// The stand-in's cluster IPs.
    pub addresses: &'a [IpAddr],
    /// The stand-in's pods that DNS lists by their own addresses, and that are not terminating.
    pub listed_pods: Vec<PodId>,
    /// Whether one of its pods is ready.
    pub has_ready_pod: bool,
}
