//! Every decision that the operator makes, with no Kubernetes client, runtime or clock.
//!
//! [`decide`] turns a [`snapshot::Snapshot`] of one ElastiService into a [`Plan`]. A plan's steps
//! are the difference between what was observed and what is wanted. So a step that fails, is lost
//! or runs twice does no harm, and planning again after a plan has run changes nothing.
//!
//! [`claims`], [`group`], [`needs`], [`ports`] and [`share`] decide what spans several ElastiServices.

mod autoscaler;
mod callers;
pub mod claims;
mod conditions;
pub mod connections;
mod coverage;
mod custody;
pub mod data;
mod decide;
mod fight;
pub mod gate;
pub mod group;
pub mod headless;
mod holds;
pub mod interception;
pub mod keda;
mod kubeelasti;
pub mod latency;
mod machine;
mod mode;
pub mod needs;
pub mod next_sleep;
mod outgoing_pods;
mod phase;
mod plan;
pub mod pod_listing;
pub mod ports;
mod private_service;
mod problem;
mod reason;
pub mod share;
mod slices;
pub mod snapshot;
mod stage;
mod state;
mod step;
pub mod template;
mod time;
pub mod traffic;
pub mod triggers;
mod usage;
mod verdict;
pub mod window;
mod withdrawal;

pub use autoscaler::AutoscalerMode;
pub use conditions::{Conditions, Explanation};
pub use custody::Duty;
pub use decide::decide;
pub use mode::Mode;
pub use phase::Phase;
pub use plan::{Decision, Lane, Plan, Polling, TriggerPolling};
pub use problem::Problem;
pub use reason::{KeepAwake, Reason};
pub use slices::{SliceWrite, WantedPort, WantedSlice};
pub use state::{DryRun, Recorded, State};
pub use step::{Step, TargetStep};
pub use time::Time;
pub use verdict::Verdict;

#[cfg(test)]
mod seeded;
#[cfg(test)]
mod tests;
