//! The mirror: it keeps NetworkPolicies on the resolvers, so that each resolver port admits just
//! whom the workload's own policies admit.
//!
//! The mirror keeps one policy for each namespace, and [a gate](elasti_core::gate), but only while
//! some port is restricted. The chart's *base* policy says which pods those select, and owns them. A
//! workload does not sleep until its ports are mirrored.

#[cfg(test)]
mod against_spec;
mod egress;
mod gatekeeper;
mod plan;
mod task;
pub mod translate;

pub(crate) use plan::{Inputs, MirrorState, policies_of};
pub(crate) use task::start;
