//! An address in an EndpointSlice.

use std::net::IpAddr;

/// One endpoint of one of our slices. It is a resolver's or a stand-in's, unless someone has edited the slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Endpoint<'a> {
    /// The endpoint's address.
    pub address: IpAddr,
    /// What its conditions say.
    pub state: EndpointState,
    /// The endpoint's `hostname`. Only a stand-in's endpoint has one.
    pub hostname: Option<&'a str>,
    /// The endpoint's `targetRef`.
    pub pod: Option<PodRef<'a>>,
    /// The endpoint's `nodeName`.
    pub node: Option<&'a str>,
}

/// What proxies do with an endpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum EndpointState {
    /// Proxies send it new connections.
    Ready,
    /// Proxies keep its connections open, and send it new ones only if no endpoint is ready.
    Terminating,
    /// Proxies do not use it. We never write this.
    Unready,
}

/// A reference to a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodRef<'a> {
    /// The pod's name.
    pub name: &'a str,
    /// The pod's UID.
    pub uid: &'a str,
}

/// An IP address family.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// IPv4.
    V4,
    /// IPv6.
    V6,
}

impl Family {
    /// The family of an address.
    pub fn of(address: IpAddr) -> Self {
        if address.is_ipv6() {
            Self::V6
        } else {
            Self::V4
        }
    }
}
