//! For how long the operator may write.

use std::rc::Rc;
use tokio::{sync::watch, time::Instant};

/// The leader election sets its end. Until it first does, there is no limit.
#[derive(Clone, Default)]
pub struct Term {
    state: Rc<watch::Sender<State>>,
    /// Each write in flight has a receiver of this.
    writes: Rc<watch::Sender<()>>,
}

#[derive(Clone, Copy, Default)]
struct State {
    end: Option<Instant>,
    /// The operator is stopping, so a renewal of the Lease no longer extends the term.
    is_finished: bool,
}

/// Counts a write as in flight, until this is dropped.
pub(crate) struct WriteInFlight {
    _counted: watch::Receiver<()>,
}

impl Term {
    /// Allows writes until a time, and none after it.
    pub fn set_end(&self, end: Instant) {
        self.state.send_modify(|state| {
            if !state.is_finished {
                state.end = Some(end);
            }
        });
    }

    /// Ends it now, and waits for the answers to the writes that have been sent.
    pub async fn finish(&self) {
        self.set_end(Instant::now());
        self.state.send_modify(|state| state.is_finished = true);
        self.writes.closed().await;
    }

    pub(crate) fn end(&self) -> Option<Instant> {
        self.state.borrow().end
    }

    pub(crate) fn begin_write(&self) -> WriteInFlight {
        WriteInFlight {
            _counted: self.writes.subscribe(),
        }
    }
}
