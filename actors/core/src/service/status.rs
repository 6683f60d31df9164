//! What the status says, and in which words.

pub(crate) mod conditions;
pub mod next_sleep;
pub(crate) mod problem;
pub(crate) mod reason;
