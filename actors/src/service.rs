//! The service actor: one for each ElastiService.
//!
//! ```text
//! subscriptions ─┐
//!                ├─▶ Observation ──▶ Snapshot ──▶ core::decide ──▶ Plan ──▶ Executor ──▶ API server
//! pollers ───────┘
//! ```
//!
//! Every message means "look again". The actor observes, decides, and starts the plan's first call.
//! When that ends it looks again, so no call rests on facts older than the call before it.

mod actor;
mod execute;
mod observe;
mod poll;
mod report;

mod settings;
mod spawner;

pub(crate) use poll::latency_prober::LatencyClient;
pub(crate) use spawner::Spawner;
