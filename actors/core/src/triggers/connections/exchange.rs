//! A request and its answer, as far as counters show them.

use super::socket::Volume;
use crate::time::Time;
use std::time::Duration;

/// The longest that a heartbeat waits for its answer.
pub(super) const SHORT: Duration = Duration::from_secs(5);
const MAX_SHORT_REQUEST: u32 = 8 << 10;
/// Enough for a large page of metrics, which is compressed.
const MAX_SHORT_ANSWER: u32 = 1 << 20;

/// A ping, in each direction. With TLS around it, that is still less than any HTTP/1 request.
const MAX_PING: u32 = 64;

/// What a connection carried between two samples: a request and its answer, or a ping by the pod.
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
    /// How long the pod took to answer.
    pub(super) took: Duration,
    pub(super) volume: Volume,
    pub(super) connection: u64,
}

impl Exchange {
    pub(super) fn is_quick(&self) -> bool {
        self.ended_at <= self.asked_at + SHORT
    }

    /// Whether it is as small as the pings that keep a stream or a session open.
    pub(super) fn is_tiny(&self) -> bool {
        let each = self.volume.per_segment();
        each.segments > 0 && each.received <= MAX_PING && each.sent <= 2 * MAX_PING
    }

    /// Whether it could be one poll, or several that a sample has merged.
    pub(super) fn is_short(&self) -> bool {
        self.is_quick() && self.volume.sent <= MAX_SHORT_ANSWER
    }

    /// Whether a short exchange could be a heartbeat.
    pub(super) fn has_small_request(&self) -> bool {
        self.volume.received <= MAX_SHORT_REQUEST
    }
}

impl Candidate {
    pub(super) fn of(exchange: Exchange) -> Self {
        Self {
            at: exchange.asked_at,
            took: exchange.ended_at.saturating_sub(exchange.asked_at),
            volume: exchange.volume,
            connection: exchange.connection,
        }
    }
}
