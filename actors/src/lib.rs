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
mod clock;
mod cluster;
mod config;
mod enabled_period;
mod feeds;
mod group;
pub mod http;
mod job;
mod kubeelasti;
mod last_write;
mod mailbox;
mod metrics;
mod mirror;
mod names;
mod next_sleep;
mod operator;

mod recipe;
mod recovery;
mod registry;
mod roster;
mod scale_target;
mod service;
mod supervisor;
mod template;
mod term;
mod trigger;

pub use checker::Checker;
pub use config::{AgentConfig, Config, PrometheusConfig, SetupError, Shares};
pub use elasti_core::{KeepAwake, Reason, data::DataRisk, headless::DNS_CACHE_TIME};
pub use enabled_period::{NextPeriod, next_period};
pub use group::{Preview, preview as preview_group};
pub use metrics::per_service::scrape as service_metrics;
pub use mirror::translate as network_policy;
pub use names::is_builtin;
pub use next_sleep::next_sleep;
pub use operator::Operator;
pub use recipe::Recipe;
pub use term::Term;

#[cfg(test)]
mod test_hooks;
#[cfg(test)]
mod tests;
