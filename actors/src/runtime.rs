//! What every actor runs on: its clock, its mailbox, its background work and its supervisor.

pub(crate) mod clock;
pub(crate) mod job;
pub(crate) mod last_write;
pub(crate) mod mailbox;
pub(crate) mod supervisor;
pub(crate) mod term;
