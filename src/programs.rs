//! The three programs that the chart runs, and their admin ports, logs and signals.

pub(crate) mod admin;
#[cfg(target_os = "linux")]
pub(crate) mod agent;
pub(crate) mod logging;
pub(crate) mod operator;
pub(crate) mod resolver;
pub(crate) mod signals;
