//! Tells use of a pod from noise, by the kernel's counters for its TCP connections and its CPU.
//!
//! ```text
//!            in the node agent                     in the operator
//! Socket, CPU time ──▶ Tracker ──▶ Activity ──────▶ judge ──▶ Judgement
//!                      │     │                        ▲
//!                 callers   work                    Rules
//! ```
//!
//! The [`Tracker`] knows no ElastiService's settings. It reports what each caller did, and what the
//! pod did by itself. [`judge`] applies the settings to that.

mod activity;
mod alarm;
mod background;
mod connection;
mod exchange;
mod heartbeats;
mod judgement;
mod outgoing;
mod pod;
mod rhythm;
mod rules;
mod socket;
mod tracker;
mod work;

pub use activity::{
    Activity, Caller, CallerActivity, ClosedSession, Gap, Heartbeat, NamedPort, Report, Sign,
    Unwatched, Work, Worked,
};
pub use alarm::{Alarm, Alarms};
pub use judgement::{Judgement, Relayed, Source, Use, UseKind, judge};
pub use pod::{PodProfile, Probe};
pub use rules::{Callers, IgnoreRule, PortRef, Ports, Rules, ServicePort};
pub use socket::{Socket, SocketState, Volume};
pub use tracker::{Limits, Tracker};
pub use work::CpuTime;
