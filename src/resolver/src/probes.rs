//! The connections that the resolver makes to pods on its own account.

mod database;
mod early_release;
mod pod_probe;
mod reachability;

pub(crate) use early_release::EarlyRelease;
pub(crate) use pod_probe::ProbeClient;
pub(crate) use reachability::Reachability;
