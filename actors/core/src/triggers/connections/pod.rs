//! What a pod's spec says about how to read its counters.

use std::{net::IpAddr, time::Duration};

/// The facts that stay the same for a pod's life.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PodProfile {
    /// One address for each of the pod's families.
    pub addresses: Vec<IpAddr>,
    /// The probes that the kubelet sends over the network.
    pub probes: Vec<Probe>,
    /// The largest of the containers' CPU limits, in millicores, if each has one.
    pub cpu_limit: Option<u32>,
    /// The pod has a second container or an exec probe, either of which may dial loopback.
    pub calls_itself: bool,
}

/// A readiness or liveness probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Probe {
    /// The port that the kubelet dials.
    pub port: u16,
    /// The probe's period.
    pub period: Duration,
}
