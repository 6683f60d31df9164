//! The parts of a spec that take some reading.

pub(crate) mod awake_hours;
pub(crate) mod enabled_period;
pub(crate) mod names;
pub(crate) mod recipe;
