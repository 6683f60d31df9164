//! The open connections of one admin port. A new one is never refused: an old one makes way.

use elasti_watch::task::Task;
use std::{cell::Cell, collections::HashMap, net::IpAddr, rc::Rc};

const MAX_CONNECTIONS: usize = 64;

/// The accepting task owns it.
#[derive(Default)]
pub(super) struct Connections(Vec<Connection>);

struct Connection {
    peer: IpAddr,
    /// The connection's task sets it, and has the only other reference.
    is_protected: Rc<Cell<bool>>,
    _task: Task,
}

impl Connections {
    /// Starts a connection's task. `serve` is given the flag that keeps it from being closed.
    pub(super) fn start<F: Future<Output = ()> + 'static>(
        &mut self,
        peer: IpAddr,
        serve: impl FnOnce(Rc<Cell<bool>>) -> F,
    ) {
        self.0
            .retain(|open| Rc::strong_count(&open.is_protected) > 1);
        if self.0.len() >= MAX_CONNECTIONS {
            self.close_one();
        }
        let is_protected = Rc::new(Cell::new(false));
        let task = Task::spawn(serve(is_protected.clone()));
        self.0.push(Connection {
            peer,
            is_protected,
            _task: task,
        });
    }

    /// Closes the oldest connection of the peer that has most.
    fn close_one(&mut self) {
        let mut counts = HashMap::<IpAddr, usize>::new();
        for open in &self.0 {
            *counts.entry(open.peer).or_default() += 1;
        }
        let newest_first = self.0.iter().enumerate().rev();
        let chosen =
            newest_first.max_by_key(|(_, open)| (!open.is_protected.get(), counts[&open.peer]));
        if let Some((index, _)) = chosen {
            self.0.remove(index);
        }
    }
}
