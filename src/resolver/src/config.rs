//! The administrator's settings.

use std::{net::IpAddr, time::Duration};

/// The settings of one resolver.
#[derive(Clone, Debug)]
pub struct Config {
    /// How long a caller is held, unless `spec.wake.timeout` says otherwise.
    pub hold_timeout: Duration,
    /// The most callers held, for all Services together.
    pub max_held: usize,
    /// The container's memory limit, in bytes.
    pub memory_limit: usize,
    /// The most files that the process may have open.
    pub file_limit: usize,
    /// Whether to dial each Service's private twin, and not its pods.
    pub private_services: bool,
    /// This pod's addresses, by which it knows whether a slice lists it.
    pub own_addresses: Vec<IpAddr>,
    /// The one address to listen on, if not all.
    pub listen_address: Option<IpAddr>,
}
