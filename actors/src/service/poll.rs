//! Asks for what no watch shows: triggers, latency, and the probes of starting pods.

pub(crate) mod called_pods;
pub(crate) mod clients;
pub(crate) mod latency_prober;
pub(crate) mod pod_lister;
pub(crate) mod pod_probes;
pub(crate) mod pollers;
pub(crate) mod trigger_poller;
