//! The administrator's settings.

use elasti_watch::{CacheBudget, Overhead};
use std::{net::IpAddr, rc::Rc, time::Duration};

/// The process itself: its code, its watches' connections and its pipes.
const PROCESS_BYTES: usize = 16 << 20;
const OVERHEAD: Overhead = Overhead {
    per_elasti_service: 0,
    // The addresses of its callers.
    per_member: 2 << 10,
};

/// The settings of one resolver.
#[derive(Clone, Debug)]
pub struct Config {
    /// How long a caller is held, unless `spec.wake.timeout` says otherwise.
    pub hold_timeout: Duration,
    /// The most callers held, for all Services together.
    pub max_held: usize,
    /// The held callers that each namespace can count on.
    pub held_share: usize,
    /// The operator's namespace, which has the ledger.
    pub operator_namespace: String,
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

impl Config {
    /// The memory for callers and for the cluster's objects together.
    pub(crate) fn usable_memory(&self) -> usize {
        self.memory_limit
            .saturating_sub(PROCESS_BYTES)
            .max(self.memory_limit / 4)
    }

    /// The most of that which the objects may take.
    pub fn cache_budget(&self) -> Rc<CacheBudget> {
        CacheBudget::new(self.usable_memory() / 8 * 3, OVERHEAD)
    }
}
