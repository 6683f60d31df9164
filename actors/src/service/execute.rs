//! Carries out a plan's steps, one call at a time.

pub(crate) mod calls;
pub(crate) mod executor;
pub(crate) mod retries;
