//! The node agent. It learns who calls the managed pods of its node, and whether they are working, from
//! the kernel's counters for their sockets and their cgroups. It never touches a packet.
//!
//! ```text
//! API server ── pods, ElastiServices ──▶ node ── starts ──▶ a task for each pod ◀── sock_diag, cgroup
//!                                         ▲                        │
//! leading operator ── GET /activity ──▶ Agent ◀────── report ──────┘
//! ```
//!
//! While a pod dozes, the operator also holds `GET /alarms` open, to hear at once of its next caller.
//! What counts as use is decided in [`elasti_core::connections`].

#![cfg(target_os = "linux")]

mod agent;
mod alarm;
mod cgroup;
mod clock;
mod metrics;
mod namespace;
mod node;
mod pace;
mod pod;
mod sock_diag;
mod watcher;

pub use agent::{Agent, Config};

#[cfg(test)]
mod tests;
