//! The operator's working parts. They all run on one thread, inside a `LocalSet`.
//!
//! ```text
//! API server ── informers ──┬─▶ registry ── spawns, supervises, assigns ports and claims
//!                           ▼      ▼
//! resolvers ── reports ──▶ service actors ──▶ decide ──▶ cluster writes
//!                           ▲
//! Prometheus ── triggers ───┘
//! ```

mod cluster;
pub mod http;
pub mod informer;
mod mailbox;
pub mod metrics;
mod operator;
mod registry;
mod requests;
mod resolvers;
pub mod series;
mod service;
mod target;
mod trigger;
mod turns;

pub use operator::{Config, Operator};
pub use trigger::{PrometheusConfig, SetupError};

#[cfg(test)]
mod tests;
