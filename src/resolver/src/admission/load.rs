//! An amount of each thing that callers use up.

use std::ops::{Add, Sub};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Load {
    /// Callers waiting for a pod.
    pub(crate) held: usize,
    /// Those of them that only stand in for callers who were sent away. They take no one's place.
    pub(super) stand_ins: usize,
    /// Requests and tunnels being forwarded.
    pub(crate) open: usize,
    /// The memory of callers' connections and of what they have sent, the kernel's included.
    pub(crate) caller_bytes: usize,
    /// The memory for moving bytes to and from pods.
    pub(crate) transfer_bytes: usize,
    pub(super) caller_sockets: usize,
    pub(super) pod_sockets: usize,
}

impl Load {
    const NONE: Self = Self {
        held: 0,
        stand_ins: 0,
        open: 0,
        caller_bytes: 0,
        transfer_bytes: 0,
        caller_sockets: 0,
        pod_sockets: 0,
    };
    pub(crate) const HELD: Self = Self {
        held: 1,
        ..Self::NONE
    };
    pub(crate) const STAND_IN: Self = Self {
        stand_ins: 1,
        ..Self::HELD
    };
    pub(super) const FORWARDING: Self = Self {
        open: 1,
        ..Self::NONE
    };

    /// An accepted connection: its task, the kernel's socket, and this much that it has sent.
    pub(crate) fn connection(sent_bytes: usize) -> Self {
        Self {
            caller_sockets: 1,
            ..Self::memory((4 << 10) + sent_bytes)
        }
    }

    pub(crate) fn memory(bytes: usize) -> Self {
        Self {
            caller_bytes: bytes,
            ..Self::NONE
        }
    }

    /// A connection to a pod, and the buffers on the way to and from it.
    pub(crate) fn pod_connection(bytes: usize) -> Self {
        Self {
            pod_sockets: 1,
            ..Self::transfer(bytes)
        }
    }

    pub(crate) fn transfer(bytes: usize) -> Self {
        Self {
            transfer_bytes: bytes,
            ..Self::NONE
        }
    }

    /// Those who are held or being forwarded.
    pub(crate) fn callers(self) -> usize {
        self.held + self.open
    }

    /// Whether any caller has a connection.
    pub(crate) fn has_connections(self) -> bool {
        self.caller_sockets > 0
    }

    /// The places that are taken in the queue.
    pub(super) fn queued(self) -> usize {
        self.held - self.stand_ins
    }

    pub(crate) fn bytes(self) -> usize {
        self.caller_bytes + self.transfer_bytes
    }

    fn combine(self, other: Self, operation: fn(usize, usize) -> usize) -> Self {
        Self {
            held: operation(self.held, other.held),
            stand_ins: operation(self.stand_ins, other.stand_ins),
            open: operation(self.open, other.open),
            caller_bytes: operation(self.caller_bytes, other.caller_bytes),
            transfer_bytes: operation(self.transfer_bytes, other.transfer_bytes),
            caller_sockets: operation(self.caller_sockets, other.caller_sockets),
            pod_sockets: operation(self.pod_sockets, other.pod_sockets),
        }
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.combine(other, usize::add)
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self.combine(other, usize::sub)
    }
}
