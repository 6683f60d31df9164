//! The pods behind one port, and the pace at which held callers are released to them.
//!
//! A crowd that connected all at once would overflow a pod's accept queue, and each dropped SYN
//! costs a second. So each pod has a few slots, and a connection holds one until it is answered.

use crate::socket::{DIAL_TIMEOUT, dial};
use elasti_watch::Key;
use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    rc::Rc,
    time::Duration,
};
use tokio::{
    net::TcpStream,
    sync::{Notify, Semaphore},
    time::{Instant, timeout_at},
};

/// The smallest common accept queue, Python's, has room for 5.
const SLOTS_PER_POD: usize = 4;
/// A connection that has had no answer for this long is taken to have been accepted by a slow
/// handler.
const ACCEPT_TIME: Duration = Duration::from_millis(20);
/// How long a pod that has refused a connection is passed over.
const REFUSAL_BACKOFF: Duration = Duration::from_millis(25);

pub(crate) struct Backends {
    /// Written only by the route.
    pods: RefCell<Vec<Rc<Pod>>>,
    /// The callers' queue. The one at its head has the only permit, and alone waits for a slot.
    queue: Semaphore,
    /// Where the head of the queue starts to look, so that the pods take turns.
    next_pod: Cell<usize>,
    slot_freed: Notify,
}

struct Pod {
    address: SocketAddr,
    /// When each slot comes free, if its holder does not free it sooner.
    slots: [Cell<Instant>; SLOTS_PER_POD],
}

/// A connection to a pod.
pub(crate) struct Upstream {
    pub(crate) stream: TcpStream,
    pub(crate) slot: Slot,
}

/// One of a pod's slots. It lapses by itself, and is freed when this is dropped.
pub(crate) struct Slot {
    backends: Rc<Backends>,
    pod: Rc<Pod>,
    index: usize,
    /// When it lapses, unless it has been freed.
    until: Cell<Option<Instant>>,
}

impl Backends {
    pub(crate) fn new() -> Rc<Self> {
        Rc::new(Self {
            pods: RefCell::default(),
            queue: Semaphore::new(1),
            next_pod: Cell::new(0),
            slot_freed: Notify::new(),
        })
    }

    /// Replaces the pods. One that stays keeps its slots as they are.
    pub(crate) fn set(&self, addresses: &[SocketAddr]) {
        let old = self.pods.take();
        let pod = |&address: &SocketAddr| {
            let kept = old.iter().find(|pod| pod.address == address).cloned();
            kept.unwrap_or_else(|| {
                Rc::new(Pod {
                    address,
                    slots: [Instant::now(); SLOTS_PER_POD].map(Cell::new),
                })
            })
        };
        self.pods.replace(addresses.iter().map(pod).collect());
        self.slot_freed.notify_one();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pods.borrow().is_empty()
    }

    /// Waits for a pod, and connects to it. Nothing has been sent yet, so a failure is tried again.
    pub(crate) async fn connect(self: &Rc<Self>, service: &Key) -> Upstream {
        loop {
            let slot = self.await_slot().await;
            let address = slot.pod.address;
            // Boxed, so that the many who are only waiting do not carry room for it.
            match Box::pin(dial(address)).await {
                Ok(stream) => {
                    slot.shorten_to(ACCEPT_TIME);
                    return Upstream { stream, slot };
                }
                Err(error) => {
                    tracing::debug!(%service, %address, %error, "cannot connect");
                    let timed_out = error.kind() == io::ErrorKind::TimedOut;
                    slot.pod.pass_over(if timed_out {
                        DIAL_TIMEOUT
                    } else {
                        REFUSAL_BACKOFF
                    });
                }
            }
        }
    }

    /// Waits in the queue until some pod has a free slot.
    pub(crate) async fn await_slot(self: &Rc<Self>) -> Slot {
        let _head_of_queue = self.queue.acquire().await;
        loop {
            if let Some(slot) = self.take_free_slot() {
                return slot;
            }
            match self.next_lapse() {
                Some(lapse) => drop(Box::pin(timeout_at(lapse, self.slot_freed.notified())).await),
                None => self.slot_freed.notified().await,
            }
        }
    }

    fn take_free_slot(self: &Rc<Self>) -> Option<Slot> {
        let (pods, now) = (self.pods.borrow(), Instant::now());
        for _ in 0..pods.len() {
            let turn = self.next_pod.replace(self.next_pod.get().wrapping_add(1));
            let pod = &pods[turn % pods.len()];
            if let Some(index) = pod.slots.iter().position(|free_at| free_at.get() <= now) {
                let until = now + DIAL_TIMEOUT;
                pod.slots[index].set(until);
                return Some(Slot {
                    backends: self.clone(),
                    pod: pod.clone(),
                    index,
                    until: Cell::new(Some(until)),
                });
            }
        }
        None
    }

    fn next_lapse(&self) -> Option<Instant> {
        self.pods
            .borrow()
            .iter()
            .flat_map(|pod| &pod.slots)
            .map(Cell::get)
            .min()
    }
}

impl Pod {
    fn pass_over(&self, time: Duration) {
        for free_at in &self.slots {
            free_at.set(Instant::now() + time);
        }
    }
}

impl Slot {
    /// Frees the slot, because the pod has answered and so has accepted the connection.
    pub(crate) fn free(&self) {
        if self.until.get().is_some() {
            self.shorten_to(Duration::ZERO);
            self.until.set(None);
        }
    }

    /// Whether the pod should still get new requests.
    pub(crate) fn pod_is_listed(&self) -> bool {
        self.backends
            .pods
            .borrow()
            .iter()
            .any(|pod| Rc::ptr_eq(pod, &self.pod))
    }

    fn shorten_to(&self, time: Duration) {
        let free_at = &self.pod.slots[self.index];
        let until = Instant::now() + time;
        // If it has lapsed, it may be another caller's by now.
        let is_still_ours = self.until.replace(Some(until)) == Some(free_at.get());
        if is_still_ours {
            free_at.set(until);
            self.backends.slot_freed.notify_one();
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.free();
    }
}
