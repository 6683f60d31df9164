//! Starts, restarts and stops actors.
//!
//! actix's own supervisor does not survive a panic. So each run of an actor gets a fresh context,
//! in a task of its own.

use crate::{cluster::Identity, metrics::METRICS};
use elasti_watch::{Key, task::Task};
use std::{collections::HashMap, sync::Arc, time::Duration};

/// Runs the actor that `start` makes, and another whenever that ends, until the result is dropped.
pub(crate) fn supervised<Run: Future<Output = ()> + 'static>(
    name: String,
    longest_pause: Duration,
    mut start: impl FnMut() -> Run + 'static,
) -> Task {
    Task::restarting(name, longest_pause, move |previous| {
        if let Some(exit) = previous {
            METRICS.restarts.with_label_values(&[exit.name()]).inc();
        }
        start()
    })
}

/// Keeps one actor running for each object of a kind.
pub(crate) struct Supervisor {
    kind: &'static str,
    longest_pause: Duration,
    children: HashMap<Key, Child>,
}

struct Child {
    uid: Arc<str>,
    _actor: Task,
}

impl Supervisor {
    /// `longest_pause` is the longest wait before a restart.
    pub(crate) fn new(kind: &'static str, longest_pause: Duration) -> Self {
        Self {
            kind,
            longest_pause,
            children: HashMap::new(),
        }
    }

    /// Whether this very object has an actor, and not a former one of its name.
    pub(crate) fn runs(&self, object: &Identity) -> bool {
        self.children
            .get(&object.key)
            .is_some_and(|child| child.uid == object.uid)
    }

    /// Gives an object an actor, in place of any that its name had. `start` makes each run of it.
    pub(crate) fn start<Run: Future<Output = ()> + 'static>(
        &mut self,
        object: Identity,
        mut start: impl FnMut(Identity) -> Run + 'static,
    ) {
        let (key, uid) = (object.key.clone(), object.uid.clone());
        let name = format!("{} {key}", self.kind);
        let actor = supervised(name, self.longest_pause, move || start(object.clone()));
        self.children.insert(key, Child { uid, _actor: actor });
    }

    /// Ends the actor of an object that has gone, and cancels its calls.
    pub(crate) fn stop(&mut self, key: &Key) {
        self.children.remove(key);
    }

    /// The objects that have an actor.
    pub(crate) fn keys(&self) -> impl ExactSizeIterator<Item = &Key> {
        self.children.keys()
    }
}
