//! Keeps a route for each managed Service, and a listener for each port that its status records.

use super::{Hub, connection, door::Door, route::Route};
use crate::process;
use elasti_actors::informer::{Key, Listener, Task};
use std::{
    cell::{Cell, RefCell},
    collections::{HashMap, HashSet, VecDeque},
    rc::Rc,
    time::Duration,
};
use tokio::{
    sync::Notify,
    task::yield_now,
    time::{Instant, timeout},
};

/// How long a port stays open after the status has dropped it, for proxies that still have it.
const LINGER: Duration = Duration::from_secs(30);
/// How often a port that could not be opened is tried again.
const TICK: Duration = Duration::from_secs(1);

pub struct Table {
    pub hub: Rc<Hub>,
    routes: RefCell<HashMap<Key, Rc<Route>>>,
    changed: RefCell<HashSet<Key>>,
    bell: Notify,
    synced: Cell<bool>,
}

#[derive(Default)]
struct Listeners {
    open: HashMap<u16, Entrance>,
    /// Ports to close, each at its time unless it has been retired again since.
    closing: VecDeque<(Instant, u16)>,
    /// ElastiServices that lack a port.
    blocked: HashSet<Key>,
}

struct Entrance {
    door: Rc<Door>,
    closes: Option<Instant>,
    _accept: Task,
}

impl Drop for Entrance {
    fn drop(&mut self) {
        self.door.closed.set(true);
        self.door.route.changed.notify_waiters();
    }
}

impl Listener for Table {
    fn changed(&self, key: &Key) {
        self.changed.borrow_mut().insert(key.clone());
        self.bell.notify_one();
    }
}

impl Table {
    pub fn new(hub: Rc<Hub>) -> Rc<Self> {
        Rc::new(Self {
            hub,
            routes: RefCell::default(),
            changed: RefCell::default(),
            bell: Notify::new(),
            synced: Cell::new(false),
        })
    }

    /// Whether every port that was recorded at start-up has had its listener opened.
    pub fn synced(&self) -> bool {
        self.synced.get()
    }

    pub fn routes(&self) -> Vec<Rc<Route>> {
        self.routes.borrow().values().cloned().collect()
    }

    pub fn route(&self, key: &Key) -> Option<Rc<Route>> {
        self.routes.borrow().get(key).cloned()
    }

    /// Follows the ElastiServices, for ever.
    pub async fn follow(self: Rc<Self>) {
        let (hub, mut listeners, mut ticked) = (&self.hub, Listeners::default(), Instant::now());
        hub.elasti_services.observe(self.clone());
        while !(hub.elasti_services.synced() && hub.services.synced() && hub.slices.synced()) {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        self.changed
            .borrow_mut()
            .extend(hub.elasti_services.all().into_iter().map(|(key, _)| key));
        loop {
            let mut keys: Vec<Key> = self.changed.take().into_iter().collect();
            if ticked.elapsed() >= TICK {
                ticked = Instant::now();
                self.close_lapsed(&mut listeners);
                keys.extend(listeners.blocked.iter().cloned());
            }
            // Of two that record one port, the older gets it.
            keys.sort_by_cached_key(|key| hub.elasti_services.get(key).map(|es| es.created));
            for batch in keys.chunks(64) {
                batch
                    .iter()
                    .for_each(|key| self.update(key, &mut listeners));
                yield_now().await;
            }
            hub.budget.doors.set(listeners.open.len());
            if !self.synced.replace(true) {
                hub.outboxes.hurry();
            }
            let _ = timeout(TICK, self.bell.notified()).await;
        }
    }

    fn update(&self, key: &Key, listeners: &mut Listeners) {
        let es = self
            .hub
            .elasti_services
            .get(key)
            .filter(|es| es.status.managed.is_some());
        let service = es
            .as_ref()
            .and_then(|es| es.status.managed.as_ref())
            .map(|managed| key.sibling(&managed.service));
        let was_blocked = listeners.blocked.remove(key);
        if let Some(old) = self
            .route(key)
            .filter(|route| Some(&route.service) != service.as_ref())
        {
            // It stays in the table while its doors linger, in case the status was only lost for a moment.
            old.configure(None);
            old.live_doors()
                .iter()
                .for_each(|door| listeners.retire(door));
            self.hub.outboxes.post(&old, false);
            self.forget_if_unused(&old);
        }
        let (Some(es), Some(service)) = (es, service) else {
            return;
        };
        let route = self
            .route(key)
            .filter(|route| route.service == service)
            .unwrap_or_else(|| Route::new(&self.hub, key.clone(), service));
        self.routes.borrow_mut().insert(key.clone(), route.clone());
        let before = route.ports();
        let recorded = |door: &Door| {
            es.status
                .ports
                .iter()
                .any(|port| port.resolver_port == door.port && *port.name == *door.name)
        };
        route
            .live_doors()
            .iter()
            .filter(|door| !recorded(door))
            .for_each(|door| listeners.retire(door));
        for port in &es.status.ports {
            if let Err(error) = listeners.open(&route, &port.name, port.resolver_port) {
                listeners.blocked.insert(key.clone());
                if !was_blocked {
                    tracing::warn!(elastiservice = %key, port = port.resolver_port, %error, "cannot listen; trying again");
                }
            }
        }
        route.configure(Some(es));
        if route.ports() != before {
            self.hub.outboxes.post(&route, true);
        }
    }

    fn close_lapsed(&self, listeners: &mut Listeners) {
        while let Some((time, port)) = listeners
            .closing
            .pop_front_if(|(time, _)| *time <= Instant::now())
        {
            if let Some(route) = listeners
                .open
                .get(&port)
                .filter(|it| it.closes == Some(time))
                .map(|it| it.door.route.clone())
            {
                listeners.open.remove(&port);
                self.forget_if_unused(&route);
            }
        }
    }

    fn forget_if_unused(&self, route: &Rc<Route>) {
        let unused = route.settings().es.is_none()
            && route.live_doors().iter().all(|door| door.closed.get());
        if unused
            && self
                .route(&route.key)
                .is_some_and(|listed| Rc::ptr_eq(&listed, route))
        {
            self.routes.borrow_mut().remove(&route.key);
        }
    }
}

impl Listeners {
    fn open(&mut self, route: &Rc<Route>, name: &str, port: u16) -> std::io::Result<()> {
        match self.open.get_mut(&port) {
            Some(own) if Rc::ptr_eq(&own.door.route, route) && *own.door.name == *name => {
                own.closes = None;
                own.door.retired.set(false);
                Ok(())
            }
            // Even a retired port is left to linger: what still arrives on it is meant for its former Service.
            Some(other) => Err(std::io::Error::other(format!(
                "it still belongs to {}",
                other.door.route.key
            ))),
            None => {
                let (listener, door) = (process::listen(port)?, Door::new(route, name, port));
                let _accept = Task::spawn(connection::accept(listener, door.clone()));
                self.open.insert(
                    port,
                    Entrance {
                        door,
                        closes: None,
                        _accept,
                    },
                );
                Ok(())
            }
        }
    }

    fn retire(&mut self, door: &Rc<Door>) {
        if let Some(entrance) = self
            .open
            .get_mut(&door.port)
            .filter(|it| Rc::ptr_eq(&it.door, door) && !door.retired.replace(true))
        {
            self.closing
                .push_back((*entrance.closes.insert(Instant::now() + LINGER), door.port));
        }
    }
}
