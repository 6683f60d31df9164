//! The helpers that the watches share with the programs.

pub mod backoff;
pub mod fair_queue;
pub mod metrics;
pub mod task;
pub mod text;
