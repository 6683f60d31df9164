//! Every decision that the operator makes, with no Kubernetes client, runtime or clock.
//!
//! [`decide`] turns a [`snapshot::Snapshot`] of one ElastiService into a [`Plan`]. A plan's steps
//! are the difference between what was observed and what is wanted. So a step that fails, is lost
//! or runs twice does no harm, and planning again after a plan has run changes nothing.
//!
//! [`claims`], [`group`], [`needs`], [`ports`] and [`share`] decide what spans several ElastiServices.

mod application;
mod autoscaler;
mod service;
mod tenancy;
mod time;
pub mod triggers;

pub use application::{group, needs};
pub use autoscaler::{AutoscalerMode, latency};
pub use service::{
    custody::Duty,
    data,
    decide::decide,
    doze, keda,
    lifecycle::pod_listing,
    mode::Mode,
    phase::Phase,
    plan::{Decision, Lane, Plan, Polling, TriggerPolling},
    routing::{
        headless, interception,
        slices::{SliceWrite, WantedPort, WantedSlice},
    },
    snapshot,
    state::{DryRun, Recorded, State},
    status::{
        conditions::{Conditions, Explanation},
        next_sleep,
        problem::{Problem, TriggerMessage},
        reason::{KeepAwake, Reason},
    },
    step::{Step, TargetStep},
    template,
};
pub use tenancy::{claims, gate, ports, share};
pub use time::Time;
pub use triggers::{awake_hours, connections, traffic, verdict::Verdict, window};

#[cfg(test)]
mod seeded;
#[cfg(test)]
mod tests;
