//! The resolver: it holds the connections of sleeping workloads, and forwards them once a pod can
//! answer. It runs on one thread, inside a `LocalSet`, and writes nothing to the cluster.
//!
//! ```text
//! watches ──▶ table ── a route for each ElastiService ── a listener for each port
//!               │          │ probes                           │
//!               │          ▼ settings, backends               ▼
//!               │        port ◀──────── hold, connect ── proxy: http1, h2 or tcp ──▶ pod
//!               ▼          │ admission
//! operator ◀─ report ◀─────┘
//! ```
//!
//! The table's task owns all that follows from the cluster's objects. A connection's task only
//! reads that, and takes tickets and slots, which it gives back by dropping them.

mod admission;
mod config;
mod destinations;
mod executor;
mod hold;
mod kubeelasti;
mod ledger;
mod lifecycle;
mod metrics;
mod outbox;
mod probes;
mod protocol;
mod proxy;

mod report;
mod resolver;
mod routing;
mod settings;
mod shutdown;
pub mod socket;

pub use config::Config;
pub use report::Reporter;
pub use resolver::Resolver;

#[cfg(test)]
mod tests;
