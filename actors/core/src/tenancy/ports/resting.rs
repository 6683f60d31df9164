//! Resolver ports that have been given up, and may not be given to anyone else yet.
//!
//! A proxy that lags still sends the former Service's callers to such a port.

use crate::time::Time;
use std::collections::{HashMap, VecDeque};

#[derive(Default)]
pub(super) struct Resting {
    /// When each comes free, the earliest first.
    queue: VecDeque<(Time, u16)>,
    /// The namespace that each is still counted against.
    namespaces: HashMap<u16, Box<str>>,
}

impl Resting {
    /// `until` must not be earlier than that of any port before.
    pub(super) fn add(&mut self, port: u16, namespace: &str, until: Time) {
        self.queue.push_back((until, port));
        self.namespaces.insert(port, namespace.into());
    }

    pub(super) fn namespace_of(&self, port: u16) -> Option<&str> {
        self.namespaces.get(&port).map(|namespace| &**namespace)
    }

    pub(super) fn next_end(&self) -> Option<Time> {
        self.queue.front().map(|(until, _)| *until)
    }

    /// Takes out a port whose rest is over, with its namespace.
    pub(super) fn take_rested(&mut self, now: Time) -> Option<(u16, Box<str>)> {
        self.next_end().filter(|until| *until <= now)?;
        let (_, port) = self.queue.pop_front()?;
        self.namespaces.remove_entry(&port)
    }
}
