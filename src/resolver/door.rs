//! One port of one Service: the line of callers, and the pods that they are released to.

use super::{
    admission::{Load, Ticket},
    connection::Opening,
    metrics,
    reply::Refusal,
    route::Route,
};
use crate::process;
use std::{
    cell::{Cell, RefCell},
    io,
    net::SocketAddr,
    rc::Rc,
    time::Duration,
};
use tokio::{
    net::TcpStream,
    sync::{Mutex, Notify},
    time::{Instant, timeout, timeout_at},
};

/// Connections to one pod that it may not have accepted yet. The smallest common backlog, Python's, is 5.
const UNANSWERED: usize = 4;
/// A connection that has had no answer for this long is taken to have been accepted, by a slow handler.
const ACCEPTING: Duration = Duration::from_millis(20);
/// Long enough for one lost SYN.
pub const DIAL: Duration = Duration::from_millis(2500);
/// How long a pod that has refused a connection is passed over.
const REST: Duration = Duration::from_millis(25);
/// How long a browser waits before it is shown the waiting page.
const PAGE_DELAY: Duration = Duration::from_secs(1);
/// How long the wake is asserted for a browser that has been sent the page.
const PAGE_HOLD: Duration = Duration::from_secs(60);

pub struct Door {
    pub route: Rc<Route>,
    /// The Service port's name.
    pub name: Box<str>,
    /// The resolver port.
    pub port: u16,
    pub opening: Cell<Opening>,
    /// The status no longer lists it.
    pub retired: Cell<bool>,
    /// It is no longer listened on.
    pub closed: Cell<bool>,
    backends: RefCell<Vec<Rc<Backend>>>,
    next: Cell<usize>,
    /// A fair lock on nothing: whoever has it is first in line, and the only one to be woken by a vacancy.
    line: Mutex<()>,
    vacancy: Notify,
    holding_for_page: Cell<bool>,
}

struct Backend {
    address: SocketAddr,
    listed: Cell<bool>,
    /// When each place for an unanswered connection comes free.
    places: [Cell<Instant>; UNANSWERED],
}

/// A connection to a pod.
pub struct Upstream {
    pub stream: TcpStream,
    pub place: Place,
}

/// One of a pod's places for unanswered connections.
pub struct Place {
    door: Rc<Door>,
    backend: Rc<Backend>,
    index: usize,
    until: Cell<Option<Instant>>,
}

impl Place {
    fn keep_for(&self, time: Duration) {
        let (place, until) = (&self.backend.places[self.index], Instant::now() + time);
        // If it has lapsed, it may be someone else's by now.
        if self.until.replace(Some(until)) == Some(place.get()) {
            place.set(until);
            self.door.vacancy.notify_one();
        }
    }

    /// The pod has answered, so it has accepted the connection.
    pub fn answered(&self) {
        if self.until.get().is_some() {
            self.keep_for(Duration::ZERO);
            self.until.set(None);
        }
    }

    /// Whether the pod should still get new requests.
    pub fn listed(&self) -> bool {
        self.backend.listed.get()
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        self.answered();
    }
}

impl Door {
    pub fn new(route: &Rc<Route>, name: &str, port: u16) -> Rc<Self> {
        let door = Rc::new(Self {
            route: route.clone(),
            name: name.into(),
            port,
            opening: Cell::new(Opening::declared(None, name)),
            retired: Cell::new(false),
            closed: Cell::new(false),
            backends: RefCell::default(),
            next: Cell::default(),
            line: Mutex::new(()),
            vacancy: Notify::new(),
            holding_for_page: Cell::new(false),
        });
        route.doors.borrow_mut().push(Rc::downgrade(&door));
        door
    }

    pub fn lead_to(&self, addresses: Vec<SocketAddr>, app_protocol: Option<&str>) {
        self.opening
            .set(Opening::declared(app_protocol, &self.name));
        let old = self.backends.take();
        old.iter()
            .for_each(|backend| backend.listed.set(addresses.contains(&backend.address)));
        let fresh = |address| {
            Rc::new(Backend {
                address,
                listed: Cell::new(true),
                places: [Instant::now(); UNANSWERED].map(Cell::new),
            })
        };
        let backend = |address| {
            old.iter()
                .find(|old| old.address == address)
                .cloned()
                .unwrap_or_else(|| fresh(address))
        };
        self.backends
            .replace(addresses.into_iter().map(backend).collect());
        self.vacancy.notify_one();
    }

    pub fn leads_anywhere(&self) -> bool {
        !self.backends.borrow().is_empty()
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.backends
            .borrow()
            .iter()
            .map(|backend| backend.address)
            .collect()
    }

    /// Holds a caller until `ready` gives a way to a pod. `bytes` is the memory that it takes meanwhile.
    pub async fn hold<T>(
        self: &Rc<Self>,
        bytes: usize,
        browser: bool,
        ready: impl Future<Output = T>,
    ) -> Result<T, Refusal> {
        let (began, (patience, page)) = (Instant::now(), self.patience(browser));
        let _ticket = Ticket::ask(&self.route, Load::held(bytes)).ok_or(Refusal::Full)?;
        if !self.leads_anywhere() && self.route.settings().overdue() {
            return Err(Refusal::Down);
        }
        let outcome = timeout_at(began + patience, ready).await;
        metrics::held_for(began.elapsed());
        outcome.map_err(|_| {
            if page {
                self.hold_for_page()
            } else {
                Refusal::Timeout
            }
        })
    }

    fn patience(&self, browser: bool) -> (Duration, bool) {
        let settings = self.route.settings();
        let page = browser
            && settings.waiting_page
            && !self.leads_anywhere()
            && PAGE_DELAY < settings.timeout;
        (if page { PAGE_DELAY } else { settings.timeout }, page)
    }

    /// Stands in line for a browser that is no longer there, in case the operator has yet to hear of it.
    fn hold_for_page(self: &Rc<Self>) -> Refusal {
        if !self.holding_for_page.replace(true) {
            let (door, ticket) = (self.clone(), Ticket::take(&self.route, Load::held(0)));
            tokio::task::spawn_local(async move {
                let _ = timeout(PAGE_HOLD, door.place()).await;
                door.holding_for_page.set(false);
                drop(ticket);
            });
        }
        Refusal::Page
    }

    /// Waits for a pod, and connects to it. Nothing has been sent yet, so any failure is simply tried again.
    pub async fn connect(self: &Rc<Self>) -> Upstream {
        loop {
            let place = self.place().await;
            match Box::pin(dial(place.backend.address)).await {
                Ok(stream) => {
                    place.keep_for(ACCEPTING);
                    return Upstream { stream, place };
                }
                Err(error) => {
                    tracing::debug!(service = %self.route.service, address = %place.backend.address, %error, "cannot connect");
                    let rest = if error.kind() == io::ErrorKind::TimedOut {
                        DIAL
                    } else {
                        REST
                    };
                    place
                        .backend
                        .places
                        .iter()
                        .for_each(|place| place.set(Instant::now() + rest));
                }
            }
        }
    }

    async fn place(self: &Rc<Self>) -> Place {
        let _first = self.line.lock().await;
        loop {
            match self.vacant() {
                Ok(place) => return place,
                Err(Some(soonest)) => {
                    drop(Box::pin(timeout_at(soonest, self.vacancy.notified())).await)
                }
                Err(None) => self.vacancy.notified().await,
            }
        }
    }

    /// Takes a free place at the next pod that has one, or says when one comes free.
    fn vacant(self: &Rc<Self>) -> Result<Place, Option<Instant>> {
        let (backends, now) = (self.backends.borrow(), Instant::now());
        for _ in 0..backends.len() {
            let backend =
                &backends[self.next.replace(self.next.get().wrapping_add(1)) % backends.len()];
            if let Some(index) = backend.places.iter().position(|place| place.get() <= now) {
                backend.places[index].set(now + DIAL);
                return Ok(Place {
                    door: self.clone(),
                    backend: backend.clone(),
                    index,
                    until: Cell::new(Some(now + DIAL)),
                });
            }
        }
        Err(backends
            .iter()
            .flat_map(|backend| &backend.places)
            .map(Cell::get)
            .min())
    }
}

pub async fn dial(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = timeout(DIAL, TcpStream::connect(address)).await??;
    process::tune(&socket2::SockRef::from(&stream))?;
    Ok(stream)
}
