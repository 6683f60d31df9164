//! Measured mail. actix has no accessor for a mailbox's depth, and does not enforce its capacity.

use crate::metrics::METRICS;
use actix::{Actor, Addr, Context, Handler, Message};
use std::cell::Cell;
use tokio::time::Instant;

/// Counts one message from when it is sent until it has been handled, or lost with its actor.
pub(crate) struct Stamp {
    message: &'static str,
    sent: Instant,
}

impl Stamp {
    pub(crate) fn new(message: &'static str) -> Self {
        METRICS.mailbox_depth.inc();
        Self {
            message,
            sent: Instant::now(),
        }
    }
}

impl Drop for Stamp {
    fn drop(&mut self) {
        METRICS.mailbox_depth.dec();
        METRICS
            .message_seconds
            .with_label_values(&[self.message])
            .observe(self.sent.elapsed().as_secs_f64());
    }
}

/// Something has changed. It carries no data, so any number of changes need only one.
pub(crate) struct Look(#[expect(dead_code, reason = "held until it is dropped")] Stamp);

impl Message for Look {
    type Result = ();
}

/// Keeps at most one [`Look`] in an actor's mailbox.
pub(crate) struct Bell<A: Actor> {
    address: Addr<A>,
    message: &'static str,
    rung: Cell<bool>,
}

impl<A: Actor<Context = Context<A>> + Handler<Look>> Bell<A> {
    pub(crate) fn new(address: Addr<A>, message: &'static str) -> Self {
        Self {
            address,
            message,
            rung: Cell::new(false),
        }
    }

    pub(crate) fn ring(&self) {
        if !self.rung.replace(true) {
            self.address.do_send(Look(Stamp::new(self.message)));
        }
    }

    /// The actor calls this before it looks.
    pub(crate) fn answer(&self) {
        self.rung.set(false);
    }
}
