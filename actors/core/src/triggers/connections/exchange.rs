//! A request and its answer, as far as counters show them.

use super::socket::Volume;
use crate::time::Time;
use std::time::Duration;

/// The longest that a heartbeat waits for its answer.
pub(super) const SHORT: Duration = Duration::from_secs(5);
const MAX_SHORT_REQUEST: u32 = 8 << 10;
/// Enough for a large page of metrics, which is compressed.
const MAX_SHORT_ANSWER: u32 = 1 << 20;

/// What a connection carried between two samples, after the peer had connected or spoken.
#[derive(Clone, Copy, Debug)]
pub(super) struct Exchange {
    /// The cookie of its connection.
    pub(super) connection: u64,
    /// When the last of the request arrived.
    pub(super) asked_at: Time,
    pub(super) ended_at: Time,
    pub(super) volume: Volume,
}

/// A short exchange, which may be a beat.
#[derive(Clone, Copy, Debug)]
pub(super) struct Candidate {
    pub(super) at: Time,
    pub(super) volume: Volume,
    pub(super) connection: u64,
}

impl Exchange {
    pub(super) fn is_quick(&self) -> bool {
        self.ended_at <= self.asked_at + SHORT
    }

    /// Whether it could be a heartbeat.
    pub(super) fn is_short(&self) -> bool {
        self.is_quick()
            && self.volume.received <= MAX_SHORT_REQUEST
            && self.volume.sent <= MAX_SHORT_ANSWER
    }
}
