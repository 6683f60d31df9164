//! Bounded, measured mail. actix does not enforce a mailbox's capacity, and cannot tell its depth.

use crate::metrics::METRICS;
use actix::{Actor, Addr, Context, Handler, Message};
use elasti_watch::Listener;
use std::{rc::Rc, sync::Arc};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::Instant,
};

/// Counts a message in the metrics, from when it is sent until it is handled or lost.
pub(crate) struct MessageTimer {
    label: &'static str,
    sent: Instant,
}

impl MessageTimer {
    pub(crate) fn start(label: &'static str) -> Self {
        METRICS.mailbox_depth.inc();
        Self {
            label,
            sent: Instant::now(),
        }
    }
}

impl Drop for MessageTimer {
    fn drop(&mut self) {
        METRICS.mailbox_depth.dec();
        let seconds = self.sent.elapsed().as_secs_f64();
        METRICS
            .message_seconds
            .with_label_values(&[self.label])
            .observe(seconds);
    }
}

/// Something that the actor reads has changed. It carries no data, so one stands for any number.
pub(crate) struct Changed {
    slot: OwnedSemaphorePermit,
    timer: MessageTimer,
}

impl Message for Changed {
    type Result = ();
}

impl Changed {
    /// Lets the next one be sent. A handler calls this before it reads anything, so that no change
    /// is missed, and keeps the result until it is done.
    pub(crate) fn acknowledge(self) -> MessageTimer {
        drop(self.slot);
        self.timer
    }
}

/// Sends [`Changed`] to an actor, unless one is in its mailbox already.
struct Notifier<A: Actor> {
    address: Addr<A>,
    label: &'static str,
    slot: Arc<Semaphore>,
}

/// A listener that keeps at most one [`Changed`] in an actor's mailbox. `label` is for metrics.
pub(crate) fn notifier<A>(address: Addr<A>, label: &'static str) -> Rc<dyn Listener>
where
    A: Actor<Context = Context<A>> + Handler<Changed>,
{
    Rc::new(Notifier {
        address,
        label,
        slot: Arc::new(Semaphore::new(1)),
    })
}

impl<A: Actor<Context = Context<A>> + Handler<Changed>> Listener for Notifier<A> {
    fn changed(&self) {
        if let Ok(slot) = self.slot.clone().try_acquire_owned() {
            self.address.do_send(Changed {
                slot,
                timer: MessageTimer::start(self.label),
            });
        }
    }
}
