//! Asks for what no watch shows: triggers, latency, the probes of starting pods, and the sizes of dozing ones.

pub(crate) mod called_pods;
pub(crate) mod clients;
pub(crate) mod latency_prober;
pub(crate) mod pod_lister;
pub(crate) mod pod_probes;
pub(crate) mod pollers;
pub(crate) mod size_lister;
pub(crate) mod trigger_poller;
