//! `GET /state`: tells each listening operator the state of every route that has changed since it was last told.

use super::{metrics, route::Route, table::Table};
use bytes::Bytes;
use elasti_actors::informer::Key;
use elasti_crds::report::{BEAT, Beat, Report, SERVICES_PER_BEAT};
use futures_util::{Stream, stream};
use std::{
    cell::{Cell, RefCell},
    collections::VecDeque,
    net::IpAddr,
    rc::{Rc, Weak},
};
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};

/// One for each bit of [`Route::queued`].
const STREAMS: usize = 8;

#[derive(Default)]
pub struct Outboxes {
    slots: RefCell<[Weak<Outbox>; STREAMS]>,
    /// The slots that may be in use, as bits.
    used: Cell<u8>,
}

struct Outbox {
    peer: IpAddr,
    opened: Instant,
    keys: RefCell<VecDeque<Key>>,
    bell: Notify,
}

impl Outboxes {
    /// Marks a route as changed. This runs for every request, and mostly ends at the first test.
    pub fn post(&self, route: &Route, urgent: bool) {
        let queued = route.queued.replace(self.used.get());
        if queued == self.used.get() && !urgent {
            return;
        }
        for (index, outbox) in self
            .slots
            .borrow()
            .iter()
            .enumerate()
            .filter_map(|(index, slot)| Some((index, slot.upgrade()?)))
        {
            // A caller who is waiting goes ahead of a backlog, even if that reports the route twice.
            let mut keys = outbox.keys.borrow_mut();
            if urgent && route.load.get().held > 0 && keys.len() > SERVICES_PER_BEAT {
                keys.retain(|key| *key != route.key);
                keys.push_front(route.key.clone());
            } else if queued & (1 << index) == 0 {
                keys.push_back(route.key.clone());
            }
            if urgent {
                outbox.bell.notify_one();
            }
        }
    }

    /// Sends a line now.
    pub fn hurry(&self) {
        self.slots
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .for_each(|outbox| outbox.bell.notify_one());
    }

    /// Takes a free slot. With none, the peer that has most loses its oldest, so no one can shut the operator out.
    fn open(&self, peer: IpAddr) -> (usize, Rc<Outbox>) {
        let outbox = Rc::new(Outbox {
            peer,
            opened: Instant::now(),
            keys: RefCell::default(),
            bell: Notify::new(),
        });
        let mut slots = self.slots.borrow_mut();
        let live: Vec<_> = slots.iter().map(Weak::upgrade).collect();
        let streams_of = |peer| {
            live.iter()
                .flatten()
                .filter(|other| other.peer == peer)
                .count()
        };
        let claim = |index: &usize| {
            live[*index]
                .as_ref()
                .map(|it| (STREAMS - streams_of(it.peer), it.opened))
        };
        let index = (0..STREAMS).min_by_key(claim).unwrap_or_default();
        slots[index] = Rc::downgrade(&outbox);
        self.used.update(|used| used | 1 << index);
        (index, outbox)
    }
}

pub fn stream(table: Rc<Table>, peer: IpAddr) -> impl Stream<Item = Bytes> {
    let (index, outbox) = table.hub.outboxes.open(peer);
    let mut routes = table.routes();
    routes.sort_by_key(|route| !route.busy());
    routes
        .iter()
        .for_each(|route| route.queued.update(|queued| queued | 1 << index));
    outbox
        .keys
        .replace(routes.iter().map(|route| route.key.clone()).collect());
    outbox.bell.notify_one();
    stream::unfold(
        (table, outbox, false),
        move |(table, outbox, mut complete)| async move {
            let _ = timeout(BEAT, outbox.bell.notified()).await;
            if !std::ptr::eq(table.hub.outboxes.slots.borrow()[index].as_ptr(), &*outbox) {
                return None;
            }
            let keys: Vec<Key> = std::iter::from_fn(|| outbox.keys.borrow_mut().pop_front())
                .take(SERVICES_PER_BEAT)
                .collect();
            match outbox.keys.borrow().is_empty() {
                true => complete |= table.synced(),
                false => outbox.bell.notify_one(),
            }
            let services = keys.iter().map(|key| report(&table, key, index)).collect();
            let (draining, taking_over) = (table.hub.draining.get(), table.hub.taking_over.get());
            let mut line = serde_json::to_vec(&Beat {
                complete,
                draining,
                taking_over,
                services,
            })
            .ok()?;
            line.push(b'\n');
            Some((line.into(), (table, outbox, complete)))
        },
    )
}

fn report(table: &Table, key: &Key, stream: usize) -> Report {
    let blank = Report {
        namespace: key.namespace().into(),
        name: key.name().into(),
        ..Report::default()
    };
    let Some(route) = table.route(key) else {
        return blank;
    };
    route.queued.update(|queued| queued & !(1 << stream));
    let load = route.load.get();
    if load.held > 0 {
        route.reported_held.set(true);
        metrics::wake_reported();
    }
    Report {
        ports: route.ports(),
        held: load.held as u32,
        open: load.open as u32,
        idle_millis: route
            .last_activity
            .get()
            .map(|last| last.elapsed().as_millis() as u64),
        reachable: route.reach.verdict(),
        ..blank
    }
}
