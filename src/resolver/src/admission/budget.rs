//! The limits that all Services share.
//!
//! The last eighth of each is kept for Services that use little of it, so that a flood of one
//! starves no other.

use std::{
    cell::Cell,
    ops::{Add, Sub},
    rc::Rc,
};

const MAX_HELD_PER_SERVICE: usize = 10_000;
/// The process itself, and the buffers of what is being forwarded.
const PROCESS_BYTES: usize = 16 << 20;
/// A listener, and its share of the watches.
const LISTENER_BYTES: usize = 8 << 10;
/// What the kernel accepts of an upload that is not being read.
pub(crate) const UNREAD_UPLOAD_BYTES: usize = 128 << 10;

/// An amount of each limited thing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Load {
    /// Callers waiting for a pod.
    pub(crate) held: usize,
    /// Requests and tunnels being forwarded. They are counted, but not limited.
    pub(crate) open: usize,
    bytes: usize,
    sockets: usize,
}

impl Load {
    const NONE: Self = Self {
        held: 0,
        open: 0,
        bytes: 0,
        sockets: 0,
    };
    /// An accepted connection: its task, and the kernel's socket.
    pub(crate) const CONNECTION: Self = Self {
        bytes: 4 << 10,
        sockets: 1,
        ..Self::NONE
    };
    pub(crate) const FORWARDING: Self = Self {
        open: 1,
        ..Self::NONE
    };

    /// A waiting caller that takes this much memory.
    pub(crate) fn held(bytes: usize) -> Self {
        Self {
            held: 1,
            bytes,
            ..Self::NONE
        }
    }

    pub(crate) fn memory(bytes: usize) -> Self {
        Self {
            bytes,
            ..Self::NONE
        }
    }

    /// Those who are held or being forwarded.
    pub(crate) fn callers(self) -> usize {
        self.held + self.open
    }
}

impl Add for Load {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            held: self.held + other.held,
            open: self.open + other.open,
            bytes: self.bytes + other.bytes,
            sockets: self.sockets + other.sockets,
        }
    }
}

impl Sub for Load {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self {
            held: self.held - other.held,
            open: self.open - other.open,
            bytes: self.bytes - other.bytes,
            sockets: self.sockets - other.sockets,
        }
    }
}

/// It works like a semaphore: the counts change only as shares are taken and dropped.
pub(crate) struct Budget {
    max_held: usize,
    max_bytes: usize,
    max_files: usize,
    used: Cell<Load>,
    listeners: Cell<usize>,
}

impl Budget {
    pub(crate) fn new(max_held: usize, memory_limit: usize, file_limit: usize) -> Self {
        Self {
            max_held,
            max_bytes: memory_limit
                .saturating_sub(PROCESS_BYTES)
                .max(memory_limit / 4),
            max_files: file_limit,
            used: Cell::default(),
            listeners: Cell::default(),
        }
    }

    pub(crate) fn used(&self) -> Load {
        self.used.get()
    }

    /// How much one transfer may read at a time, so that all together buffer a few megabytes.
    pub(crate) fn read_size(&self) -> usize {
        ((4 << 20) / self.used().open.max(1)).clamp(1 << 10, 64 << 10)
    }

    /// Whether a Service that has `own` may have `more`.
    pub(super) fn admits(&self, own: Load, more: Load) -> bool {
        let (total_after, own_after) = (self.used() + more, own + more);
        let fits = |amount: fn(Load) -> usize, limit: usize| {
            let leaves_reserve = amount(total_after) <= limit - limit / 8;
            let is_light_user = amount(own_after) <= limit.div_ceil(64);
            amount(more) == 0 || leaves_reserve || (is_light_user && amount(total_after) <= limit)
        };

        let listeners = self.listeners.get();
        let max_bytes = self
            .max_bytes
            .saturating_sub(listeners * LISTENER_BYTES)
            .max(self.max_bytes / 8);
        // A quarter of the files are left for dialling, or a full queue could never be released.
        let max_sockets = self.max_files.saturating_sub(listeners) / 4 * 3;
        if more.held == 0 {
            // Connections get a little more room than requests. So a request is refused before its
            // connection would be, and can be told why.
            return fits(|load| load.bytes, max_bytes + max_bytes / 16)
                && fits(|load| load.sockets, max_sockets);
        }

        let has_spare_sockets =
            self.used().sockets <= max_sockets / 16 * 13 || own.sockets <= max_sockets / 64;
        own_after.held <= MAX_HELD_PER_SERVICE
            && has_spare_sockets
            && fits(|load| load.held, self.max_held)
            && fits(|load| load.bytes, max_bytes)
    }

    pub(super) fn charge(&self, load: Load) {
        self.used.set(self.used() + load);
    }

    pub(super) fn refund(&self, load: Load) {
        self.used.set(self.used() - load);
    }
}

/// What one listening port takes of the budget, until this is dropped.
pub(crate) struct ListenerShare(Rc<Budget>);

impl ListenerShare {
    pub(crate) fn take(budget: &Rc<Budget>) -> Self {
        budget.listeners.update(|count| count + 1);
        Self(budget.clone())
    }
}

impl Drop for ListenerShare {
    fn drop(&mut self) {
        self.0.listeners.update(|count| count - 1);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Admits callers for one Service until it is refused, and returns how many got in.
    fn flood(budget: &Budget, upload: usize) -> usize {
        let mut own = Load::default();
        loop {
            for load in [Load::CONNECTION, Load::held(upload)] {
                if !budget.admits(own, load) {
                    return own.held;
                }
                own = own + load;
                budget.charge(load);
            }
        }
    }

    #[test]
    fn the_charts_limits_hold_ten_thousand_small_requests_but_few_uploads() {
        let budget = || Budget::new(50_000, 80 << 20, 20_000);
        assert_eq!(flood(&budget(), 500), 10_000);
        assert!((300..500).contains(&flood(&budget(), UNREAD_UPLOAD_BYTES)));
    }

    #[test]
    fn a_flood_of_one_service_leaves_room_for_another_under_every_limit() {
        for (queue, memory, files) in [
            (16, 80 << 20, 20_000),
            (50_000, 20 << 20, 20_000),
            (50_000, 80 << 20, 1024),
        ] {
            let budget = Budget::new(queue, memory, files);
            assert!(flood(&budget, 500) < MAX_HELD_PER_SERVICE);
            assert!(flood(&budget, 500) > 0, "{queue} {memory} {files}");
        }
    }
}
