//! The ElastiService API: its types, and the CRD generated from them.

mod common;
pub mod duration;
pub mod ledger;
mod metadata;
pub mod names;
pub mod protocol;
pub mod report;
pub mod rules;
mod spec;
mod status;

pub use common::*;
pub use metadata::*;
pub use spec::*;
pub use status::*;

/// The CustomResourceDefinition.
pub const CRD_YAML: &str = include_str!("../elastiservices.yaml");

/// The types of an ElastiService's conditions.
pub mod conditions {
    /// False when something needs fixing.
    pub const READY: &str = "Ready";
    /// Its reason says why the workload is in its phase.
    pub const ASLEEP: &str = "Asleep";
    /// Present when the spec works, but looks like a mistake.
    pub const WARNING: &str = "Warning";
}

#[cfg(test)]
mod generated;
