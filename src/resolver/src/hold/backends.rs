//! The pods behind one port, and the pace at which held callers are released to them.
//!
//! A crowd that connected all at once would overflow a pod's accept queue, and each dropped SYN
//! costs a second. So each pod has a few slots, and a connection holds one until it is answered.
//! The next caller goes to the pod with the fewest connections.

use super::buffers::{Buffers, Traffic};
use crate::{
    admission::Account,
    destinations::{Affinity, Destination},
    socket::DIAL_TIMEOUT,
};
use elasti_watch::PodCheck;
use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher},
    io,
    net::IpAddr,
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
/// How long the pod with the fewest connections is waited for, from when it last took one.
const PATIENCE: Duration = Duration::from_millis(40);
/// How long a pod that has refused a connection is passed over.
const REFUSAL_BACKOFF: Duration = Duration::from_millis(25);
/// The same for an address that could not be shown to be a pod's.
const UNCONFIRMED_BACKOFF: Duration = Duration::from_secs(1);

pub(crate) struct Backends {
    /// Written only by the route.
    pods: RefCell<Vec<Rc<Pod>>>,
    /// The callers' queue. The one at its head has the only permit, and alone waits for a slot.
    queue: Semaphore,
    /// If the Service has session affinity: the pod that each group of clients has been given.
    pinned: RefCell<Option<Box<Pins>>>,
    slot_freed: Notify,
    pod_check: Rc<PodCheck>,
}

type Pins = HashMap<ClientGroup, Rc<Pod>>;

/// One of 256 groups of client addresses. Pinning groups, and not addresses, bounds the memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct ClientGroup(u8);

impl ClientGroup {
    pub(crate) fn of(address: IpAddr) -> Self {
        Self(BuildHasherDefault::<DefaultHasher>::default().hash_one(address) as u8)
    }
}

struct Pod {
    destination: Destination,
    /// The pod is still among the port's pods.
    is_listed: Cell<bool>,
    /// When each slot comes free, if its holder does not free it sooner.
    slots: [Cell<Instant>; SLOTS_PER_POD],
    /// How many connections we have to it.
    connections: Cell<usize>,
    /// When it last took a caller, unless it has refused one since.
    last_taken: Cell<Option<Instant>>,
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
            pinned: RefCell::default(),
            slot_freed: Notify::new(),
            pod_check,
        })
    }

    /// Another set of pods of the same Service.
    pub(crate) fn sibling(&self) -> Rc<Self> {
        Self::new(self.pod_check.clone())
    }

    /// Replaces the pods. One that stays keeps its slots as they are.
    pub(crate) fn set(&self, destinations: &[Destination], affinity: Affinity) {
        let old = self.pods.take();
        let mut gone: HashMap<_, _> = old.iter().map(|pod| (&pod.destination, pod)).collect();
        let pod = |destination: &Destination| {
            gone.remove(destination).cloned().unwrap_or_else(|| {
                Rc::new(Pod {
                    destination: destination.clone(),
                    is_listed: Cell::new(true),
                    slots: [Instant::now(); SLOTS_PER_POD].map(Cell::new),
                    connections: Cell::new(0),
                    last_taken: Cell::new(None),
                })
            })
        };
        self.pods.replace(destinations.iter().map(pod).collect());
        for pod in gone.values() {
            pod.is_listed.set(false);
        }

        let mut pinned = self.pinned.take().unwrap_or_default();
        pinned.retain(|_, pod| pod.is_listed.get());
        self.pinned
            .replace((affinity == Affinity::ClientIp).then_some(pinned));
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
        client: ClientGroup,
    ) -> Upstream {
        loop {
            let head_of_queue = self.queue.acquire().await;
            // Boxed, so that the many who are only waiting do not carry room for these.
            let (slot, buffers) =
                Box::pin(self.await_slot_and_buffers(account, traffic, client)).await;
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
        client: ClientGroup,
    ) -> (Slot, Buffers) {
        loop {
            let slot = self.next_slot(Some(client)).await;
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
        self.next_slot(None).await
    }

    /// Only the head of the queue calls this.
    async fn next_slot(self: &Rc<Self>, client: Option<ClientGroup>) -> Slot {
        loop {
            let now = Instant::now();
            if let Some(slot) = self
                .choose(client, now)
                .and_then(|pod| self.take_slot(pod, now))
            {
                return slot;
            }
            match self.next_change(now) {
                Some(at) => drop(timeout_at(at, self.slot_freed.notified()).await),
                None => self.slot_freed.notified().await,
            }
        }
    }

    /// The pod for the next caller. It may have no free slot yet.
    fn choose(&self, client: Option<ClientGroup>, now: Instant) -> Option<Rc<Pod>> {
        let pods = self.pods.borrow();
        let responsive = pods.iter().filter(|pod| {
            pod.free_slot(now).is_some() || pod.patience_end().is_some_and(|end| now < end)
        });
        let least_busy = responsive.min_by_key(|pod| {
            let is_full = pod.free_slot(now).is_none();
            (pod.connections.get(), is_full, pod.last_taken.get())
        });

        let mut pinned = self.pinned.borrow_mut();
        let (Some(pinned), Some(client)) = (pinned.as_mut(), client) else {
            return least_busy.cloned();
        };
        // A client moves only if its pod has refused a connection.
        if pinned
            .get(&client)
            .is_none_or(|pod| pod.last_taken.get().is_none())
        {
            pinned.insert(client, least_busy?.clone());
        }
        pinned.get(&client).cloned()
    }

    fn take_slot(self: &Rc<Self>, pod: Rc<Pod>, now: Instant) -> Option<Slot> {
        let (index, until) = (pod.free_slot(now)?, now + DIAL_TIMEOUT);
        pod.slots[index].set(until);
        pod.connections.update(|count| count + 1);
        pod.last_taken.set(Some(now));
        Some(Slot {
            backends: self.clone(),
            pod,
            index,
            until: Cell::new(Some(until)),
        })
    }

    /// When a slot next lapses, or a pod stops being waited for.
    fn next_change(&self, now: Instant) -> Option<Instant> {
        let pods = self.pods.borrow();
        let lapses = pods.iter().flat_map(|pod| &pod.slots).map(Cell::get);
        let times = lapses.chain(pods.iter().filter_map(|pod| pod.patience_end()));
        times.filter(|time| *time > now).min()
    }
}

impl Pod {
    fn free_slot(&self, now: Instant) -> Option<usize> {
        self.slots.iter().position(|free_at| free_at.get() <= now)
    }

    fn patience_end(&self) -> Option<Instant> {
        Some(self.last_taken.get()? + PATIENCE)
    }

    fn pass_over(&self, time: Duration) {
        self.last_taken.set(None);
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
        self.pod.connections.update(|count| count - 1);
        self.free();
    }
}
