//! What our last write to an object returned, laid over the watch until that catches up.
//!
//! Without it, the next decision would see the object as it was, and repeat the write.

use elasti_watch::{ElastiGroup, ElastiService, ScaledObject, Workload};
use std::rc::Rc;

/// One version of an object.
pub(crate) trait Versioned: Clone {
    /// The object's `resourceVersion`.
    fn version(&self) -> u64;
}

pub(crate) struct LastWrite<T>(Option<T>);

impl<T> Default for LastWrite<T> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T: Versioned> LastWrite<T> {
    /// Keeps the newest, since a wake may overtake another call.
    pub(crate) fn remember(&mut self, written: T) {
        let both = self.0.take().into_iter().chain([written]);
        self.0 = both.max_by_key(T::version);
    }

    /// What was written, whether or not the watch has shown it.
    pub(crate) fn get(&self) -> Option<&T> {
        self.0.as_ref()
    }

    /// The newer of what was written and what the watch has.
    pub(crate) fn or_watched(&self, watched: T) -> T {
        let newer = self
            .get()
            .filter(|written| written.version() > watched.version());
        newer.cloned().unwrap_or(watched)
    }

    /// The same, and frees what was written once the watch has shown it.
    pub(crate) fn catch_up(&mut self, watched: T) -> T {
        self.0
            .take_if(|written| written.version() <= watched.version());
        self.or_watched(watched)
    }
}

impl Versioned for Rc<ElastiService> {
    fn version(&self) -> u64 {
        self.version
    }
}

impl Versioned for Rc<ElastiGroup> {
    fn version(&self) -> u64 {
        self.version
    }
}

impl Versioned for Rc<Workload> {
    fn version(&self) -> u64 {
        self.version
    }
}

impl Versioned for Rc<ScaledObject> {
    fn version(&self) -> u64 {
        self.version
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Versioned for (u64, &str) {
        fn version(&self) -> u64 {
            self.0
        }
    }

    #[test]
    fn the_newest_write_stands_until_the_watch_reaches_it() {
        let mut last = LastWrite::default();
        last.remember((7, "wake"));
        last.remember((6, "overtaken"));
        assert_eq!(last.catch_up((6, "watched")), (7, "wake"));
        assert_eq!(last.catch_up((7, "watched")), (7, "watched"));
        assert_eq!(last.get(), None);
    }
}
