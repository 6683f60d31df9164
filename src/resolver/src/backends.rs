//! The pods behind one port, and the pace at which held callers are released to them.
//!
//! A crowd that connected all at once would overflow a pod's accept queue, and each dropped SYN
//! costs a second. So each pod has a few slots, and a connection holds one until it is answered.

use crate::{
    admission::Account,
    buffers::{Buffers, Traffic},
    destinations::Destination,
    socket::DIAL_TIMEOUT,
};
use elasti_watch::PodCheck;
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    io,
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
/// The same for an address that could not be shown to be a pod's.
const UNCONFIRMED_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) struct Backends {
    /// Written only by the route.
    pods: RefCell<Vec<Rc<Pod>>>,
    /// The callers' queue. The one at its head has the only permit, and alone waits for a slot.
    queue: Semaphore,
    /// Where the head of the queue starts to look, so that the pods take turns.
    next_pod: Cell<usize>,
    slot_freed: Notify,
    pod_check: Rc<PodCheck>,
}

struct Pod {
    destination: Destination,
    /// It is still among the port's pods.
    is_listed: Cell<bool>,
    /// When each slot comes free, if its holder does not free it sooner.
    slots: [Cell<Instant>; SLOTS_PER_POD],
}

/// A connection to a pod.
pub(crate) struct Upstream {
    pub(crate) stream: TcpStream,
    pub(crate) slot: Slot,
    pub(crate) buffers: Buffers,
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
    pub(crate) fn new(pod_check: Rc<PodCheck>) -> Rc<Self> {
        Rc::new(Self {
            pods: RefCell::default(),
            queue: Semaphore::new(1),
            next_pod: Cell::new(0),
            slot_freed: Notify::new(),
            pod_check,
        })
    }

    /// Replaces the pods. One that stays keeps its slots as they are.
    pub(crate) fn set(&self, destinations: &[Destination]) {
        let old = self.pods.take();
        let mut gone: HashMap<_, _> = old.iter().map(|pod| (&pod.destination, pod)).collect();
        let pod = |destination: &Destination| {
            gone.remove(destination).cloned().unwrap_or_else(|| {
                Rc::new(Pod {
                    destination: destination.clone(),
                    is_listed: Cell::new(true),
                    slots: [Instant::now(); SLOTS_PER_POD].map(Cell::new),
                })
            })
        };
        self.pods.replace(destinations.iter().map(pod).collect());
        for pod in gone.values() {
            pod.is_listed.set(false);
        }
        self.slot_freed.notify_one();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.pods.borrow().is_empty()
    }

    /// Waits for a pod and for memory, and connects. Nothing has been sent yet, so a failure is
    /// tried again.
    pub(crate) async fn connect(
        self: &Rc<Self>,
        account: &Rc<Account>,
        traffic: Traffic,
    ) -> Upstream {
        loop {
            let head_of_queue = self.queue.acquire().await;
            // Boxed, so that the many who are only waiting do not carry room for these.
            let (slot, buffers) = Box::pin(self.await_slot_and_buffers(account, traffic)).await;
            drop(head_of_queue);
            if let Some(upstream) = Box::pin(self.dial(slot, buffers)).await {
                return upstream;
            }
        }
    }

    async fn await_slot_and_buffers(
        self: &Rc<Self>,
        account: &Rc<Account>,
        traffic: Traffic,
    ) -> (Slot, Buffers) {
        loop {
            let slot = self.next_slot().await;
            if let Some(buffers) = Buffers::try_take(account, traffic) {
                return (slot, buffers);
            }
            drop(slot);
            account.await_room(Buffers::smallest_load(traffic)).await;
        }
    }

    async fn dial(&self, slot: Slot, buffers: Buffers) -> Option<Upstream> {
        let destination = &slot.pod.destination;
        let (service, address) = (self.pod_check.service(), destination.address);
        if !destination.is_genuine(&self.pod_check).await {
            tracing::debug!(%service, %address, "no pod of the Service has this address");
            slot.pod.pass_over(UNCONFIRMED_BACKOFF);
            return None;
        }
        match buffers.dial(address).await {
            Ok(stream) => {
                slot.shorten_to(ACCEPT_TIME);
                Some(Upstream {
                    stream,
                    slot,
                    buffers,
                })
            }
            Err(error) => {
                tracing::debug!(%service, %address, %error, "cannot connect");
                let timed_out = error.kind() == io::ErrorKind::TimedOut;
                slot.pod.pass_over(if timed_out {
                    DIAL_TIMEOUT
                } else {
                    REFUSAL_BACKOFF
                });
                None
            }
        }
    }

    /// Waits in the queue until some pod has a free slot.
    pub(crate) async fn await_slot(self: &Rc<Self>) -> Slot {
        let _head_of_queue = self.queue.acquire().await;
        self.next_slot().await
    }

    /// Only the head of the queue calls this.
    async fn next_slot(self: &Rc<Self>) -> Slot {
        loop {
            if let Some(slot) = self.take_free_slot() {
                return slot;
            }
            match self.next_lapse() {
                Some(lapse) => drop(timeout_at(lapse, self.slot_freed.notified()).await),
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
        self.pod.is_listed.get()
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
