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
mod called_pods;
mod calls;

mod executor;
mod latency_prober;
mod managed;
mod observation;
mod pod_census;
mod pod_lister;
mod pod_probes;
mod pollers;
mod recorder;
mod retries;
mod savings;
mod service_state;
mod settings;
mod snapshot;
mod snapshot_services;
mod spawner;
mod stand_ins;
mod status;
mod subscriptions;

mod trigger_poller;
mod usage_reporter;
mod wake_log;
mod warnings;
mod written_slices;

pub(crate) use latency_prober::LatencyClient;
pub(crate) use spawner::Spawner;
