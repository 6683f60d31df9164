//! The mailbox of the state stream. It holds the ElastiServices that the operator has yet to be told about.
//!
//! Only the leading operator may open a stream, so there is one at a time.

use elasti_crds::report::SERVICES_PER_BEAT;
use elasti_watch::Key;
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    rc::{Rc, Weak},
};
use tokio::sync::Notify;

/// How soon the operator should hear of a change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// With the next regular line.
    NextBeat,
    /// In a line that is sent now.
    Now,
    /// Now, and ahead of any backlog, because a caller is waiting.
    AheadOfBacklog,
}

/// The outbox of the newest stream, while that is open.
#[derive(Default)]
pub(crate) struct CurrentOutbox(RefCell<Weak<Outbox>>);

/// The receiving end, for one stream.
#[derive(Default)]
pub(crate) struct Outbox {
    keys: RefCell<VecDeque<Key>>,
    send_now: Notify,
}

/// The sending end, for one Service.
pub(crate) struct Sender {
    outbox: Rc<CurrentOutbox>,
    key: Key,
    /// The outbox has the key already, so a busy Service costs one comparison for each request.
    is_queued: Cell<bool>,
}

impl CurrentOutbox {
    /// Makes the outbox of a new stream, which ends the one before.
    pub(crate) fn open(&self) -> Rc<Outbox> {
        let outbox = Rc::<Outbox>::default();
        outbox.send_now.notify_one();
        self.0.replace(Rc::downgrade(&outbox));
        outbox
    }

    /// Whether no newer stream has taken this outbox's place.
    pub(crate) fn is(&self, outbox: &Rc<Outbox>) -> bool {
        self.0.borrow().ptr_eq(&Rc::downgrade(outbox))
    }

    /// Makes the stream send a line now.
    pub(crate) fn flush(&self) {
        if let Some(outbox) = self.get() {
            outbox.send_now.notify_one();
        }
    }

    fn get(&self) -> Option<Rc<Outbox>> {
        self.0.borrow().upgrade()
    }
}

impl Outbox {
    /// Adds an ElastiService, whether or not an earlier outbox had it.
    pub(crate) fn push(&self, sender: &Sender) {
        sender.is_queued.set(true);
        self.keys.borrow_mut().push_back(sender.key.clone());
    }

    /// Completes when a line should be sent without waiting for the next beat.
    pub(crate) async fn is_due(&self) {
        self.send_now.notified().await;
    }

    /// The keys for one line. If some are left over, the next line is due at once.
    pub(crate) fn take_line(&self) -> Vec<Key> {
        let mut keys = self.keys.borrow_mut();
        if keys.len() > SERVICES_PER_BEAT {
            self.send_now.notify_one();
        }
        let count = keys.len().min(SERVICES_PER_BEAT);
        keys.drain(..count).collect()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.borrow().is_empty()
    }
}

impl Sender {
    pub(crate) fn new(outbox: Rc<CurrentOutbox>, key: Key) -> Self {
        Self {
            outbox,
            key,
            is_queued: Cell::new(false),
        }
    }

    /// Tells the stream that this ElastiService has changed. A stream that opens later reports on all.
    pub(crate) fn send(&self, urgency: Urgency) {
        if self.is_queued.get() && urgency == Urgency::NextBeat {
            return;
        }
        let Some(outbox) = self.outbox.get() else {
            return;
        };
        let was_queued = self.is_queued.replace(true);
        let mut keys = outbox.keys.borrow_mut();
        if urgency == Urgency::AheadOfBacklog && keys.len() > SERVICES_PER_BEAT {
            keys.retain(|key| *key != self.key);
            keys.push_front(self.key.clone());
        } else if !was_queued {
            keys.push_back(self.key.clone());
        }
        if urgency != Urgency::NextBeat {
            outbox.send_now.notify_one();
        }
    }

    /// Lets the ElastiService be queued again, now that it has been reported.
    pub(crate) fn acknowledge(&self) {
        self.is_queued.set(false);
    }
}
