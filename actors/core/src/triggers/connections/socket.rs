//! What the kernel says of one TCP socket.

use crate::time::Time;
use std::{fmt, net::IpAddr};

/// A socket in a pod's network namespace, at one moment.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    /// The kernel's number for it, which is never used again.
    pub cookie: u64,
    /// The port at the pod's end.
    pub port: u16,
    /// The address at the other end.
    pub peer: IpAddr,
    /// The port at the other end. It is 0 if the kernel has wiped the socket's counters.
    pub peer_port: u16,
    /// A process outside the pod has made the socket, as the container runtime does for a port-forward.
    pub is_foreign: bool,
    /// Who has closed it.
    pub state: SocketState,
    /// All that it has carried.
    pub volume: Volume,
    /// The TCP segments in which the data went out.
    pub segments_sent: u32,
    /// When data last came in, or else when it was opened.
    pub last_received: Time,
    /// When data last went out, or else when it was opened.
    pub last_sent: Time,
    /// The socket has data that the pod has not read, or that the peer has not acknowledged.
    pub has_queued_data: bool,
}

/// Which ends of a connection are open.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SocketState {
    /// Both.
    Established,
    /// The peer has said all that it will, and may still be waiting for an answer.
    PeerClosed,
    /// The pod has closed its end.
    PodClosed,
}

/// An amount of data. The counts wrap around, since only their differences matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Volume {
    /// The bytes that came in.
    pub received: u32,
    /// The TCP segments that they came in. Each request takes at least one.
    pub segments: u32,
    /// The bytes that went out.
    pub sent: u32,
}

/// One line of a recording. The times are in milliseconds.
impl fmt::Display for Socket {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            cookie,
            port,
            peer,
            peer_port,
            state,
            volume,
            segments_sent,
            ..
        } = self;
        let Volume {
            received,
            segments,
            sent,
        } = volume;
        let [is_foreign, is_queued] = [self.is_foreign, self.has_queued_data].map(u8::from);
        let [last_received, last_sent] =
            [self.last_received, self.last_sent].map(|at| at.as_millis());
        write!(
            out,
            "{cookie} {port} {peer} {peer_port} {state:?} {is_foreign} {is_queued} "
        )?;
        write!(
            out,
            "{received} {segments} {sent} {segments_sent} {last_received} {last_sent}"
        )
    }
}

impl Socket {
    /// The same connection, as the socket at its other end would show it.
    pub(super) fn mirrored(&self) -> Self {
        Self {
            port: self.peer_port,
            peer_port: self.port,
            state: match self.state {
                SocketState::Established => SocketState::Established,
                // Whichever end has closed, the runtime then closes the other.
                SocketState::PeerClosed | SocketState::PodClosed => SocketState::PodClosed,
            },
            volume: Volume {
                received: self.volume.sent,
                segments: self.segments_sent,
                sent: self.volume.received,
            },
            segments_sent: self.volume.segments,
            last_received: self.last_sent,
            last_sent: self.last_received,
            ..*self
        }
    }

    /// Closing with `SO_LINGER` 0 wipes a socket, and so does closing the first subflow of MPTCP.
    pub(super) fn is_wiped(&self) -> bool {
        self.peer_port == 0
    }

    pub(super) fn last_data(&self) -> Time {
        self.last_received.max(self.last_sent)
    }

    /// Whether the peer spoke last. Both times are in ticks of the kernel's clock, of 1 to 10 ms,
    /// and a tie is taken for a quick answer.
    pub(super) fn awaits_answer(&self) -> bool {
        self.volume.segments > 0 && (self.volume.sent == 0 || self.last_received > self.last_sent)
    }
}

impl Volume {
    /// What has been added since `earlier`.
    pub(super) fn since(self, earlier: Self) -> Self {
        let segments = self.segments.wrapping_sub(earlier.segments);
        Self {
            // The kernel counts the peer's FIN as a byte, though it is no data.
            received: match segments {
                0 => 0,
                _ => self.received.wrapping_sub(earlier.received),
            },
            segments,
            sent: self.sent.wrapping_sub(earlier.sent),
        }
    }

    pub(super) fn plus(self, other: Self, times: u32) -> Self {
        let add = |count: u32, other: u32| count.saturating_add(other.saturating_mul(times));
        Self {
            received: add(self.received, other.received),
            segments: add(self.segments, other.segments),
            sent: add(self.sent, other.sent),
        }
    }

    /// Its average for each segment that came in.
    pub(super) fn per_segment(self) -> Self {
        let parts = self.segments.max(1);
        Self {
            received: self.received / parts,
            segments: self.segments / parts,
            sent: self.sent / parts,
        }
    }

    /// Whether the requests are of about one size. A date or a counter in them may grow.
    pub(super) fn has_request_like(self, other: Self) -> bool {
        self.received.abs_diff(other.received) <= other.received / 10 + 16
    }

    /// How far apart the sizes are, in steps too coarse for one heartbeat's own variation.
    pub(super) fn distance_to(self, other: Self) -> u32 {
        self.received.abs_diff(other.received) / (other.received / 50 + 8)
            + self.sent.abs_diff(other.sent) / (other.sent / 12 + 8)
    }

    /// Whether the answers are of about one size too. Those vary more, as a page of metrics does.
    pub(super) fn is_like(self, other: Self) -> bool {
        self.has_request_like(other) && self.sent.abs_diff(other.sent) <= other.sent / 4 + 16
    }
}
