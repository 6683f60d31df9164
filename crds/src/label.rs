//! The value of a namespace's `sleep-after` label.

use crate::{SLEEP_AFTER, duration, spec::LONGEST_COOLDOWN};

/// A value that is no cooldown. The namespace then has no group.
#[derive(Debug, thiserror::Error)]
#[error(
    "the label {SLEEP_AFTER}={0} is no time from 1s to 7d, so everything stays awake; \
     write it as in {SLEEP_AFTER}=30m, or 2h, 1d, or 90 for seconds"
)]
pub struct BadLabel(String);

/// The cooldown that a value stands for, in seconds.
pub fn label_cooldown(value: &str) -> Result<i32, BadLabel> {
    let period = duration::parse_period(value).filter(|period| *period <= LONGEST_COOLDOWN);
    let seconds = period.map(|period| period.as_secs() as i32);
    seconds
        .filter(|seconds| *seconds > 0)
        .ok_or_else(|| BadLabel(value.into()))
}
