//! The mailboxes of the state streams. Each holds the ElastiServices that an operator has yet to be
//! told about.

use elasti_crds::report::SERVICES_PER_BEAT;
use elasti_watch::Key;
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    net::IpAddr,
    rc::{Rc, Weak},
};
use tokio::{sync::Notify, time::Instant};

/// One for each bit of a [`SlotSet`].
const MAX_STREAMS: usize = 8;

/// Some of the streams' slots, as bits.
type SlotSet = u8;

/// How soon an operator should hear of a change.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Urgency {
    /// With the next regular line.
    NextBeat,
    /// In a line that is sent now.
    Now,
    /// Now, and ahead of any backlog, because a caller is waiting.
    AheadOfBacklog,
}

#[derive(Default)]
pub(crate) struct Outboxes {
    slots: RefCell<[Weak<Outbox>; MAX_STREAMS]>,
    ever_used: Cell<SlotSet>,
}

/// The receiving end for one stream.
pub(crate) struct Outbox {
    slot: usize,
    peer: IpAddr,
    opened: Instant,
    keys: RefCell<VecDeque<Key>>,
    send_now: Notify,
}

/// The sending end for one Service. It remembers which outboxes have its key already, so that
/// a busy Service costs a comparison for each request and no more.
pub(crate) struct Sender {
    outboxes: Rc<Outboxes>,
    key: Key,
    queued_in: Cell<SlotSet>,
}

impl Outboxes {
    /// Takes a free slot. With none free, the peer that has most loses its oldest, so that nobody
    /// can shut the operator out.
    pub(crate) fn open(&self, peer: IpAddr) -> Rc<Outbox> {
        let open = self.open_outboxes();
        let streams_of = |peer| open.iter().filter(|other| other.peer == peer).count();
        let free = (0..MAX_STREAMS).find(|slot| open.iter().all(|outbox| outbox.slot != *slot));
        let evicted = open
            .iter()
            .min_by_key(|outbox| (MAX_STREAMS - streams_of(outbox.peer), outbox.opened));
        let slot = free
            .or(evicted.map(|outbox| outbox.slot))
            .unwrap_or_default();

        let outbox = Rc::new(Outbox {
            slot,
            peer,
            opened: Instant::now(),
            keys: RefCell::default(),
            send_now: Notify::new(),
        });
        outbox.send_now.notify_one();
        self.slots.borrow_mut()[slot] = Rc::downgrade(&outbox);
        self.ever_used.update(|slots| slots | outbox.bit());
        outbox
    }

    /// Whether an outbox has not lost its slot to a newer one.
    pub(crate) fn has(&self, outbox: &Rc<Outbox>) -> bool {
        self.slots.borrow()[outbox.slot].ptr_eq(&Rc::downgrade(outbox))
    }

    /// Makes every stream send a line now.
    pub(crate) fn flush(&self) {
        for outbox in self.open_outboxes() {
            outbox.send_now.notify_one();
        }
    }

    fn open_outboxes(&self) -> Vec<Rc<Outbox>> {
        self.slots
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }
}

impl Outbox {
    fn bit(&self) -> SlotSet {
        1 << self.slot
    }

    /// Adds an ElastiService to this outbox alone.
    pub(crate) fn push(&self, sender: &Sender) {
        sender.queued_in.update(|slots| slots | self.bit());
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

    /// Lets an ElastiService whose key has been taken be sent again.
    pub(crate) fn acknowledge(&self, sender: &Sender) {
        sender.queued_in.update(|slots| slots & !self.bit());
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.keys.borrow().is_empty()
    }
}

impl Sender {
    pub(crate) fn new(outboxes: Rc<Outboxes>, key: Key) -> Self {
        Self {
            outboxes,
            key,
            queued_in: Cell::new(0),
        }
    }

    /// Tells every stream that this ElastiService has changed.
    pub(crate) fn send(&self, urgency: Urgency) {
        let all = self.outboxes.ever_used.get();
        let queued_in = self.queued_in.replace(all);
        if queued_in == all && urgency == Urgency::NextBeat {
            return;
        }

        for outbox in self.outboxes.open_outboxes() {
            let mut keys = outbox.keys.borrow_mut();
            if urgency == Urgency::AheadOfBacklog && keys.len() > SERVICES_PER_BEAT {
                keys.retain(|key| *key != self.key);
                keys.push_front(self.key.clone());
            } else if queued_in & outbox.bit() == 0 {
                keys.push_back(self.key.clone());
            }
            if urgency != Urgency::NextBeat {
                outbox.send_now.notify_one();
            }
        }
    }
}
