//! A day in UTC, by which savings are counted.

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use std::fmt;

const SECONDS: i64 = 86_400;

/// It is stored as the number of days since 1970, and shown as a date.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Day(i32);

impl Day {
    /// The day that a time is in.
    pub fn of(time: Timestamp) -> Self {
        Self(time.as_second().div_euclid(SECONDS) as i32)
    }

    /// The days since 1970.
    pub fn number(self) -> i64 {
        self.0.into()
    }

    /// A later day, or with a negative count an earlier one.
    pub fn plus(self, days: i64) -> Self {
        Self(self.0.saturating_add(days as i32))
    }

    /// By how many days it follows another.
    pub fn since(self, earlier: Self) -> i64 {
        self.number() - earlier.number()
    }

    /// Each day from this one to `last`, both included.
    pub fn through(self, last: Self) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (self.0..=last.0).map(Self)
    }

    /// The midnight at which it begins.
    pub fn start(self) -> Timestamp {
        Timestamp::from_second(self.number() * SECONDS).unwrap_or_default()
    }

    /// How much of it has passed at a time: none before it, and all after it.
    pub fn seconds_until(self, time: Timestamp) -> i64 {
        (time.as_second() - self.number() * SECONDS).clamp(0, SECONDS)
    }

    /// How much of it lies between two times.
    pub fn seconds_between(self, from: Timestamp, to: Timestamp) -> i64 {
        (self.seconds_until(to) - self.seconds_until(from)).max(0)
    }
}

impl fmt::Display for Day {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.start().strftime("%Y-%m-%d").fmt(out)
    }
}
