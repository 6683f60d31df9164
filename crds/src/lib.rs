//! The API: the types of ElastiService and ElastiGroup, and the CRDs generated from them.

mod bad_field;
mod callers;
pub mod checkup;
mod common;
mod day;
pub mod duration;
mod group;
mod label;
pub mod ledger;
mod metadata;
mod mode;
pub mod names;
pub mod protocol;
pub mod record;
pub mod report;
pub mod rules;
pub mod savings;
mod sleep;
mod spec;
mod status;
pub mod user_agents;

pub use bad_field::BadField;
pub use callers::*;
pub use common::*;
pub use day::Day;
pub use elasti_core::{Mode, Phase, doze::Depth, headless::MAX_STAND_INS};
pub use group::*;
pub use label::*;
pub use metadata::*;
pub use mode::*;
pub use sleep::*;
pub use spec::*;
pub use status::*;

/// The CustomResourceDefinitions.
pub const CRD_YAMLS: [&str; 2] = [
    include_str!("../elastiservices.yaml"),
    include_str!("../elastigroups.yaml"),
];

/// The types of the conditions of both kinds.
pub mod conditions {
    /// False when something needs fixing.
    pub const READY: &str = "Ready";
    /// The condition's reason says why the workload is in its phase.
    pub const ASLEEP: &str = "Asleep";
    /// Present when the spec works but looks like a mistake, or when a node has no room for a pod that has dozed.
    pub const WARNING: &str = "Warning";
}

#[cfg(test)]
mod generated;
