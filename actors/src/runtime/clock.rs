//! The two clocks, read for the core, which has none.

use elasti_core::Time;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1, jiff::Timestamp};
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub(crate) struct Clock {
    epoch: Instant,
    /// If set, the wall clock is this time plus what tokio's clock has counted since the epoch.
    /// That lets a test on a paused clock move both.
    wall_clock_at_epoch: Option<Timestamp>,
}

impl Clock {
    pub(crate) fn system() -> Self {
        Self {
            epoch: Instant::now(),
            wall_clock_at_epoch: None,
        }
    }

    #[cfg(test)]
    pub(crate) fn starting_at(time: Timestamp) -> Self {
        Self {
            wall_clock_at_epoch: Some(time),
            ..Self::system()
        }
    }

    /// An instant, on the core's monotonic clock.
    pub(crate) fn time(&self, instant: Instant) -> Time {
        instant.saturating_duration_since(self.epoch)
    }

    pub(crate) fn now(&self) -> Time {
        self.time(Instant::now())
    }

    pub(crate) fn instant(&self, time: Time) -> Instant {
        self.epoch + time
    }

    pub(crate) fn wall_clock(&self) -> Timestamp {
        match self.wall_clock_at_epoch {
            Some(start) => start + self.epoch.elapsed(),
            None => Timestamp::now(),
        }
    }

    /// The wall clock, as a status stores it.
    pub(crate) fn status_time(&self) -> v1::Time {
        whole_seconds(self.wall_clock())
    }
}

/// A time without its fraction, which would not survive being written to the API server.
pub(crate) fn whole_seconds(time: Timestamp) -> v1::Time {
    v1::Time(Timestamp::from_second(time.as_second()).unwrap_or_default())
}

/// A time from the core, as a status stores it.
pub(crate) fn for_status(time: jiff::Timestamp) -> v1::Time {
    v1::Time(Timestamp::from_second(time.as_second()).unwrap_or_default())
}

/// Converts between versions of jiff: k8s-openapi has one, and the core's cron library another.
pub(crate) fn for_core(time: Timestamp) -> jiff::Timestamp {
    jiff::Timestamp::from_nanosecond(time.as_nanosecond()).unwrap_or_default()
}
