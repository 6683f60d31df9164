//! Time, which the core is told and never reads for itself.

use std::time::Duration;

/// A reading of a monotonic clock, as the time since some fixed start.
pub type Time = Duration;

/// The present, and the earliest deadline that a decision is still waiting for.
pub(crate) struct Timer {
    now: Time,
    next_deadline: Option<Time>,
}

impl Timer {
    pub(crate) fn new(now: Time) -> Self {
        Self {
            now,
            next_deadline: None,
        }
    }

    pub(crate) fn now(&self) -> Time {
        self.now
    }

    /// Whether `deadline` has come. If it has not, the plan will ask for another look when it does.
    pub(crate) fn has_passed(&mut self, deadline: Time) -> bool {
        let passed = self.now >= deadline;
        if !passed {
            self.look_again_at(deadline);
        }
        passed
    }

    pub(crate) fn look_again_at(&mut self, deadline: Time) {
        let earliest = self
            .next_deadline
            .map_or(deadline, |other| other.min(deadline));
        self.next_deadline = Some(earliest);
    }

    pub(crate) fn next_deadline(&self) -> Option<Time> {
        self.next_deadline
    }
}
