//! The operator's working parts. They all run on one thread, inside a `LocalSet`.
//!
//! ```text
//! API server ── watches ──┬─▶ registry ── assignments ──┐ starts, supervises
//!                         │                             ▼
//!                         ├───────────────────▶ service actors ── calls ──▶ API server
//!                         ▼                       ▲        ▲
//! resolvers ── streams ─▶ roster ── reports ──────┘        └── triggers ◀── Prometheus, kubelets, agents
//! ```
//!
//! A group's actor writes an ElastiService for each of its members, and scales nothing itself.
//!
//! State that changes has one owner. Others read it through a feed, or reach it by message.

mod application;
mod assignment;
mod checker;
mod cluster;
mod config;
mod feeds;
mod group;
pub mod http;
mod kubeelasti;
mod metrics;
mod mirror;
mod next_sleep;
mod operator;
mod runtime;
mod spec;

mod record;
mod recovery;
mod registry;
mod roster;
mod scale_target;
mod service;
mod template;
mod trigger;

pub use checker::Checker;
pub use config::{AgentConfig, Config, PrometheusConfig, SetupError, Shares};

pub use group::{Preview, preview as preview_group};
pub use metrics::per_service::scrape as service_metrics;
pub use mirror::translate as network_policy;
pub use next_sleep::next_sleep;
pub use operator::Operator;
pub use runtime::term::Term;
pub use spec::awake_hours::next_awake_hours;
pub use spec::enabled_period::{NextPeriod, next_period};
pub use spec::names::is_builtin;
pub use spec::recipe::Recipe;

#[cfg(test)]
mod test_hooks;
#[cfg(test)]
mod tests;
