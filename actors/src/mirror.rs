//! The mirror: it keeps NetworkPolicies on the resolvers, so that each resolver port admits just
//! whom the workload's own policies admit.
//!
//! The chart has a base policy that selects the resolvers and closes those ports. Beside it the
//! mirror keeps one policy for each namespace. A workload does not sleep until its ports are in it.

#[cfg(test)]
mod against_spec;
mod plan;
mod task;
pub mod translate;

pub(crate) use plan::{Inputs, MirrorState};
pub(crate) use task::start;
