//! Triggers: evidence that a workload is idle or busy.

mod address;
mod kubelet;
mod metadata;
mod prometheus;
pub(crate) mod traffic;

pub(crate) use kubelet::Kubelets;
pub(crate) use metadata::{Trigger, traffic_threshold};
pub(crate) use prometheus::Prometheus;
pub use prometheus::{PrometheusConfig, SetupError};

use elasti_core::Verdict;

/// What one trigger said.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reading {
    pub(crate) verdict: Verdict,
    /// The kind of cause. Status is rewritten when this changes, not when the message does.
    pub(crate) reason: &'static str,
    pub(crate) message: String,
}

impl Reading {
    pub(crate) fn unknown(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            verdict: Verdict::Unknown,
            reason,
            message: message.into(),
        }
    }

    pub(crate) fn verdict_name(&self) -> &'static str {
        match self.verdict {
            Verdict::Idle => "Idle",
            Verdict::Busy => "Busy",
            Verdict::Unknown => "Unknown",
        }
    }
}
