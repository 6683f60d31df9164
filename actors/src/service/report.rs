//! Tells of what the actor has decided: the status, Events, metrics, and its usage.

pub(crate) mod recorder;
pub(crate) mod savings;
pub(crate) mod status;
pub(crate) mod usage_reporter;
pub(crate) mod wake_log;
