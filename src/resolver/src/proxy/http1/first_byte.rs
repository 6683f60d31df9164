//! Finds out whether a caller is still there.
//!
//! A caller that has hung up looks just like one that has half-closed and is waiting, until
//! something is sent to it. Every answer begins with the H of "HTTP", so that is sent early. If the
//! caller has gone, its machine answers with a reset.

use std::cell::Cell;
use tokio::net::TcpStream;

/// The first byte of the next answer on one connection.
#[derive(Default)]
pub(super) struct FirstByte(Cell<State>);

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Unsent,
    SentEarly,
    /// The answer itself is being sent.
    Answering,
}

impl FirstByte {
    /// Sends it, unless that has been done or it is too late.
    pub(super) fn send_early(&self, caller: &TcpStream) {
        if self.0.get() == State::Unsent && caller.try_write(b"H").is_ok() {
            self.0.set(State::SentEarly);
        }
    }

    /// Takes note that an answer begins, and returns how many of its bytes the caller has had.
    pub(super) fn begin_answer(&self, answer: &[u8]) -> usize {
        let was_sent = self.0.replace(State::Answering) == State::SentEarly;
        usize::from(was_sent && answer.starts_with(b"H"))
    }

    pub(super) fn end_answer(&self) {
        self.0.set(State::Unsent);
    }
}
