//! One Service's callers by address. The operator uses this to tell the calls of a workload's own pods,
//! and those within its application, from those of its users.

use elasti_crds::report::{MAX_SOURCES, Source};
use std::net::IpAddr;
use tokio::time::Instant;

#[derive(Default)]
pub(super) struct Sources {
    entries: Vec<SourceCounts>,
    /// The last activity of any caller who has no entry.
    others_active_at: Option<Instant>,
}

struct SourceCounts {
    address: IpAddr,
    held: u32,
    open: u32,
    active_at: Instant,
}

/// What a caller is doing.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Call {
    Held,
    Open,
}

impl SourceCounts {
    fn count(&mut self, call: Call) -> &mut u32 {
        match call {
            Call::Held => &mut self.held,
            Call::Open => &mut self.open,
        }
    }
}

impl Sources {
    /// Counts a call. Returns false if there is no room for its address.
    pub(super) fn begin(&mut self, address: IpAddr, call: Call) -> bool {
        let entry = self.touch(address);
        entry.map(|entry| *entry.count(call) += 1).is_some()
    }

    /// Ends a call that was counted. That is no activity: the call of a pod that has been removed
    /// may time out long afterwards, and would then seem to be someone else's.
    pub(super) fn end(&mut self, address: IpAddr, call: Call) {
        let mut entries = self.entries.iter_mut();
        if let Some(entry) = entries.find(|entry| entry.address == address) {
            *entry.count(call) -= 1;
        }
    }

    /// Forgets the calls that have ended. Otherwise the pods of earlier wakes would fill the table.
    pub(super) fn forget_past(&mut self) {
        self.entries.retain(|entry| entry.held + entry.open > 0);
        self.entries.shrink_to_fit();
        self.others_active_at = None;
    }

    pub(super) fn note_activity(&mut self, address: IpAddr) {
        self.touch(address);
    }

    fn touch(&mut self, address: IpAddr) -> Option<&mut SourceCounts> {
        let now = Instant::now();
        let known = self
            .entries
            .iter()
            .position(|entry| entry.address == address);
        if known.is_none() && !self.make_room() {
            self.others_active_at = Some(now);
            return None;
        }
        let index = known.unwrap_or_else(|| {
            self.entries.push(SourceCounts {
                address,
                held: 0,
                open: 0,
                active_at: now,
            });
            self.entries.len() - 1
        });
        let entry = &mut self.entries[index];
        entry.active_at = now;
        Some(entry)
    }

    /// Forgets the address that has had no call for longest, if the table is full.
    fn make_room(&mut self) -> bool {
        if self.entries.len() < MAX_SOURCES {
            return true;
        }
        let entries = self.entries.iter().enumerate();
        let unused = entries.filter(|(_, entry)| entry.held + entry.open == 0);
        let Some((index, _)) = unused.min_by_key(|(_, entry)| entry.active_at) else {
            return false;
        };
        let forgotten = self.entries.swap_remove(index);
        self.others_active_at = self.others_active_at.max(Some(forgotten.active_at));
        true
    }

    pub(super) fn report(&self) -> Vec<Source> {
        let source = |entry: &SourceCounts| Source {
            address: entry.address.to_canonical(),
            held: entry.held,
            open: entry.open,
            idle_millis: entry.active_at.elapsed().as_millis() as u64,
        };
        self.entries.iter().map(source).collect()
    }

    pub(super) fn others_active_at(&self) -> Option<Instant> {
        self.others_active_at
    }
}
