//! Tells use of a pod from noise, by the kernel's counters for its TCP connections.
//!
//! ```text
//!        in the node agent                 in the operator
//! Socket ──▶ Tracker ──▶ Activity ──────▶ judge ──▶ Judgement
//!               │                           ▲
//!          heartbeats                     Rules
//! ```
//!
//! The [`Tracker`] knows no ElastiService's settings. It reports what each caller did, and
//! [`judge`] applies the settings to that.

mod activity;
mod connection;
mod exchange;
mod heartbeats;
mod judgement;
mod rhythm;
mod rules;
mod socket;
mod tracker;

pub use activity::{
    Activity, Caller, CallerActivity, ClosedSession, Gap, Heartbeat, NamedPort, Report, Unwatched,
};
pub use judgement::{Judgement, Source, Use, UseKind, judge};
pub use rules::{IgnoreRule, PortRef, Ports, Rules, ServicePort};
pub use socket::{Socket, SocketState, Volume};
pub use tracker::{Limits, Tracker};
