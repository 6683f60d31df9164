//! Our own writes to a Service's slices, laid over the watch until that catches up.
//!
//! Without this, the next decision would see the old slices and repeat the write.

use elasti_watch::Slice;
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// A slice that a working watch has not shown after this long was deleted before it could be.
const LONGEST_LAG: Duration = Duration::from_secs(5);

/// What one call did to one slice.
pub(crate) enum SliceChange {
    Put(Rc<Slice>),
    Deleted(Rc<Slice>),
}

impl SliceChange {
    fn slice(&self) -> &Rc<Slice> {
        let (Self::Put(slice) | Self::Deleted(slice)) = self;
        slice
    }

    /// A slice's absence does not confirm a deletion. The watch may not have shown it at all yet.
    fn is_overtaken_by(&self, watched: &[Rc<Slice>]) -> bool {
        let seen = watched.iter().find(|slice| slice.name == self.slice().name);
        seen.is_some_and(|seen| match self {
            Self::Put(written) => seen.version >= written.version,
            Self::Deleted(deleted) => seen.version > deleted.version,
        })
    }
}

struct PendingChange {
    change: SliceChange,
    expires: Instant,
}

#[derive(Default)]
pub(crate) struct WrittenSlices(Vec<PendingChange>);

impl WrittenSlices {
    pub(crate) fn remember(&mut self, change: SliceChange) {
        self.0
            .retain(|earlier| earlier.change.slice().name != change.slice().name);
        self.0.push(PendingChange {
            change,
            expires: Instant::now() + LONGEST_LAG,
        });
    }

    /// Forgets the writes that a working watch has had time to show.
    pub(crate) fn expire(&mut self) {
        self.0.retain(|entry| Instant::now() < entry.expires);
    }

    pub(crate) fn next_expiry(&self) -> Option<Instant> {
        self.0.first().map(|entry| entry.expires)
    }

    /// The watched slices, as they will be once the watch has shown our writes.
    pub(crate) fn lay_over(&mut self, mut slices: Vec<Rc<Slice>>) -> Vec<Rc<Slice>> {
        self.0
            .retain(|entry| !entry.change.is_overtaken_by(&slices));
        for PendingChange { change, .. } in &self.0 {
            slices.retain(|slice| slice.name != change.slice().name);
            if let SliceChange::Put(slice) = change {
                slices.push(slice.clone());
            }
        }
        slices
    }
}
