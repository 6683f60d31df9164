//! The operator's metrics.

mod global;
pub(crate) mod per_service;
mod samples;
mod tally;

pub(crate) use global::METRICS;
pub(crate) use per_service::ServiceMetrics;
