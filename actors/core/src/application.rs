//! The decisions about workloads that wake and sleep together.

pub mod group;
pub mod needs;
