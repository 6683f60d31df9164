//! Admission: how many may wait, and how much memory and how many files connections may take.
//!
//! The last eighth of each limit is kept for Services that use little of it, so that a flood of one starves no other.

use super::route::Route;
use std::{cell::Cell, rc::Rc};

/// The most callers held for one Service.
const PER_SERVICE: usize = 10_000;
/// The process itself, and the buffers of what is being forwarded.
const OWN_BYTES: usize = 16 << 20;
/// A listener, and its share of the watches.
const DOOR_BYTES: usize = 8 << 10;
/// What the kernel accepts of an upload that is not being read.
pub const UNREAD_BYTES: usize = 128 << 10;

/// An amount of each limited thing.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Load {
    /// Callers waiting for a pod.
    pub held: usize,
    /// Requests and tunnels being forwarded.
    pub open: usize,
    pub bytes: usize,
    pub sockets: usize,
}

impl Load {
    /// An accepted connection: its task, and the kernel's socket.
    pub const CONNECTION: Self = Self {
        held: 0,
        open: 0,
        bytes: 4 << 10,
        sockets: 1,
    };
    pub const OPEN: Self = Self {
        held: 0,
        open: 1,
        bytes: 0,
        sockets: 0,
    };

    pub fn held(bytes: usize) -> Self {
        Self {
            held: 1,
            bytes,
            ..Self::default()
        }
    }

    fn combine(self, other: Self, op: impl Fn(usize, usize) -> usize) -> Self {
        let (held, open) = (op(self.held, other.held), op(self.open, other.open));
        Self {
            held,
            open,
            bytes: op(self.bytes, other.bytes),
            sockets: op(self.sockets, other.sockets),
        }
    }
}

pub struct Budget {
    limits: Load,
    used: Cell<Load>,
    pub doors: Cell<usize>,
}

impl Budget {
    pub fn new(queue: usize, memory: usize, files: usize) -> Self {
        let limits = Load {
            held: queue,
            open: usize::MAX,
            bytes: memory.saturating_sub(OWN_BYTES).max(memory / 4),
            sockets: files,
        };
        Self {
            limits,
            used: Cell::default(),
            doors: Cell::default(),
        }
    }

    /// Everyone who is held or being forwarded.
    pub fn callers(&self) -> usize {
        self.used.get().held + self.used.get().open
    }

    /// How much one transfer may read at a time, so that all of them together buffer a few megabytes.
    pub fn read_size(&self) -> usize {
        ((4 << 20) / self.used.get().open.max(1)).clamp(1 << 10, 64 << 10)
    }

    fn admits(&self, own: Load, more: Load) -> bool {
        let fits = |field: fn(Load) -> usize, limit: usize| {
            let (total, own) = (
                field(self.used.get()) + field(more),
                field(own) + field(more),
            );
            field(more) == 0
                || total <= limit - limit / 8
                || (total <= limit && own <= limit.div_ceil(64))
        };
        let (limits, doors) = (self.limits, self.doors.get());
        let bytes = limits
            .bytes
            .saturating_sub(doors * DOOR_BYTES)
            .max(limits.bytes / 8);
        // A quarter of the files are left for dialling, or a full house could never be released.
        let sockets = limits.sockets.saturating_sub(doors) / 4 * 3;
        // A request is refused before its connection would be, so that it can be told why.
        let crowded =
            more.held > 0 && !fits_with_margin(self.used.get().sockets, own.sockets, sockets);
        own.held + more.held <= PER_SERVICE
            && !crowded
            && fits(|load| load.held, limits.held)
            && fits(
                |load| load.bytes,
                if more.held > 0 {
                    bytes
                } else {
                    bytes + bytes / 16
                },
            )
            && fits(|load| load.sockets, sockets)
    }
}

fn fits_with_margin(total: usize, own: usize, limit: usize) -> bool {
    total <= limit / 16 * 13 || own <= limit / 64
}

/// A share of the budget, returned when this is dropped.
pub struct Ticket {
    route: Rc<Route>,
    load: Load,
}

impl Ticket {
    /// Takes a share, if there is room.
    pub fn ask(route: &Rc<Route>, load: Load) -> Option<Self> {
        route
            .hub
            .budget
            .admits(route.load.get(), load)
            .then(|| Self::take(route, load))
    }

    /// Takes a share for something that has been admitted already.
    pub fn take(route: &Rc<Route>, load: Load) -> Self {
        let ticket = Self {
            route: route.clone(),
            load,
        };
        ticket.account(|a, b| a + b);
        ticket
    }

    fn account(&self, op: impl Fn(usize, usize) -> usize + Copy) {
        let (route, before) = (&self.route, self.route.load.get());
        route
            .hub
            .budget
            .used
            .update(|used| used.combine(self.load, op));
        route.load.set(before.combine(self.load, op));
        if self.load.held + self.load.open > 0 {
            route.note_activity(before);
        }
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.account(|a, b| a - b);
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
                own = own.combine(load, |a, b| a + b);
                budget.used.update(|used| used.combine(load, |a, b| a + b));
            }
        }
    }

    #[test]
    fn the_charts_limits_hold_ten_thousand_small_requests_but_few_uploads() {
        assert_eq!(flood(&Budget::new(50_000, 80 << 20, 20_000), 500), 10_000);
        assert!((300..500).contains(&flood(&Budget::new(50_000, 80 << 20, 20_000), UNREAD_BYTES)));
    }

    #[test]
    fn a_flood_of_one_service_leaves_room_for_another_under_every_limit() {
        for (queue, memory, files) in [
            (16, 80 << 20, 20_000),
            (50_000, 20 << 20, 20_000),
            (50_000, 80 << 20, 1024),
        ] {
            let budget = Budget::new(queue, memory, files);
            assert!(flood(&budget, 500) < PER_SERVICE);
            assert!(flood(&budget, 500) > 0, "{queue} {memory} {files}");
        }
    }
}
