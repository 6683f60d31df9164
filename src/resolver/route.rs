//! One managed Service, as the resolver sees it.

use super::{Hub, admission::Load, door::Door, early::Early, metrics::Series, reach::Reach};
use elasti_actors::informer::{Es, Key, Listener, Owner, Service, Slice, Subscription};
use elasti_crds::{Phase, duration, names, report, rules::Rules};
use k8s_openapi::jiff::Timestamp;
use std::{
    cell::{Cell, RefCell},
    net::SocketAddr,
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::{sync::Notify, time::Instant};

pub struct Route {
    pub hub: Rc<Hub>,
    /// The ElastiService.
    pub key: Key,
    pub service: Key,
    pub load: Cell<Load>,
    pub last_activity: Cell<Option<Instant>>,
    /// The streams that have it in their outbox, as bits.
    pub queued: Cell<u8>,
    /// An operator has been told that a caller is held, and not yet that none is.
    pub reported_held: Cell<bool>,
    /// Its doors, with those that are about to close.
    pub doors: RefCell<Vec<Weak<Door>>>,
    /// Told when its phase changes, or a door closes.
    pub changed: Notify,
    pub series: Series,
    pub early: Early,
    pub reach: Reach,
    settings: RefCell<Rc<Settings>>,
    slices: Subscription<Slice>,
    public: Subscription<Service>,
    private: Option<Subscription<Service>>,
}

/// What the ElastiService says.
#[derive(Default)]
pub struct Settings {
    /// Nothing, once the Service is no longer managed.
    pub es: Option<Rc<Es>>,
    pub rules: Rc<Rules>,
    pub timeout: Duration,
    pub waiting_page: bool,
}

impl Settings {
    pub fn phase(&self) -> Option<Phase> {
        self.es.as_ref()?.status.phase
    }

    /// The rules that may answer. They would hide an outage.
    pub fn rules(&self) -> Option<&Rules> {
        let outage = self
            .es
            .as_ref()?
            .status
            .wake
            .as_ref()
            .is_some_and(|wake| wake.outage);
        (!outage && !self.rules.is_empty()).then_some(&self.rules)
    }

    /// Whether a wake has already lasted longer than anyone would be held.
    pub fn overdue(&self) -> bool {
        let since = self
            .es
            .as_ref()
            .and_then(|es| es.status.phase_since.as_ref())
            .filter(|_| self.phase() == Some(Phase::Waking));
        // The start is recorded in whole seconds, rounded down.
        since.is_some_and(|since| {
            Timestamp::now().duration_since(since.0).as_secs_f64()
                > self.timeout.as_secs_f64() + 1.0
        })
    }
}

struct Refresh(Weak<Route>);

impl Listener for Refresh {
    fn changed(&self, _: &Key) {
        self.0.upgrade().inspect(Route::refresh);
    }
}

impl Route {
    pub fn new(hub: &Rc<Hub>, key: Key, service: Key) -> Rc<Self> {
        Rc::new_cyclic(|route| {
            let refresh = Rc::new(Refresh(route.clone()));
            let private = hub
                .private_services
                .then(|| service.sibling(&names::private_service(service.name())));
            Self {
                hub: hub.clone(),
                series: Series::new(service.clone()),
                slices: hub.slices.subscribe(service.clone(), refresh.clone()),
                public: hub.services.subscribe(service.clone(), refresh.clone()),
                private: private.map(|private| hub.services.subscribe(private, refresh)),
                key,
                service,
                load: Cell::default(),
                last_activity: Cell::default(),
                queued: Cell::default(),
                reported_held: Cell::default(),
                doors: RefCell::default(),
                changed: Notify::new(),
                early: Early::default(),
                reach: Reach::default(),
                settings: RefCell::default(),
            }
        })
    }

    pub fn settings(&self) -> Rc<Settings> {
        self.settings.borrow().clone()
    }

    pub fn configure(self: &Rc<Self>, es: Option<Rc<Es>>) {
        let (old, spec) = (
            self.settings(),
            es.as_ref().and_then(|es| es.spec.as_ref().ok()),
        );
        let old_rules = old
            .es
            .as_ref()
            .and_then(|es| es.spec.as_ref().ok())
            .map(|spec| &spec.probe_response);
        let rules = match spec.map(|spec| &spec.probe_response) {
            rules if rules == old_rules => old.rules.clone(),
            rules => Rc::new(Rules::compile(rules.map_or(&[], Vec::as_slice)).0),
        };
        let wake = spec.and_then(|spec| spec.wake.clone()).unwrap_or_default();
        let timeout = wake
            .timeout
            .and_then(|text| duration::parse(&text).ok())
            .unwrap_or(self.hub.timeout);
        let new = Rc::new(Settings {
            es,
            rules,
            timeout,
            waiting_page: wake.waiting_page.unwrap_or(false),
        });
        self.series.switched(old.phase(), new.phase());
        self.settings.replace(new);
        self.changed.notify_waiters();
        self.refresh();
    }

    pub fn live_doors(&self) -> Vec<Rc<Door>> {
        self.doors
            .borrow_mut()
            .retain(|door| door.strong_count() > 0);
        self.doors
            .borrow()
            .iter()
            .filter_map(Weak::upgrade)
            .collect()
    }

    /// Works out where each door leads.
    pub fn refresh(self: &Rc<Self>) {
        let mut slices = self.slices.members();
        slices.retain(|slice| slice.owner == Owner::Kubernetes);
        let (settings, public, private) = (
            self.settings(),
            self.public.get(),
            self.private.as_ref().and_then(Subscription::get),
        );
        // A private Service has no way to a pod that Kubernetes does not have as ready.
        self.early.follow(
            self,
            &settings,
            if private.is_some() { &[] } else { &slices },
        );
        for door in self.live_doors() {
            let mut addresses: Vec<SocketAddr> = Vec::new();
            for slice in &slices {
                let Some(&(_, port)) = slice.ports.iter().find(|(name, _)| *name == door.name)
                else {
                    continue;
                };
                let usable = slice
                    .endpoints
                    .iter()
                    .filter(|endpoint| endpoint.ready || self.early.passed(endpoint));
                addresses.extend(usable.map(|endpoint| SocketAddr::new(endpoint.address, port)));
            }
            let port = |service: &Service| {
                service
                    .ports
                    .iter()
                    .find(|port| port.name == door.name)
                    .cloned()
            };
            if let Some((private, port)) = private
                .as_deref()
                .filter(|_| !addresses.is_empty())
                .and_then(|it| Some((it, port(it)?)))
            {
                addresses = private
                    .addresses
                    .iter()
                    .map(|&address| SocketAddr::new(address, port.port))
                    .collect();
            }
            // A dual-stack pod is listed twice. The Service's first family is the one that it surely listens on.
            let first = public
                .as_ref()
                .and_then(|service| service.addresses.first().map(|address| address.is_ipv6()));
            if addresses
                .iter()
                .any(|address| Some(address.is_ipv6()) == first)
            {
                addresses.retain(|address| Some(address.is_ipv6()) == first);
            }
            door.lead_to(
                addresses,
                public
                    .as_deref()
                    .and_then(port)
                    .and_then(|port| port.app_protocol)
                    .as_deref(),
            );
        }
        self.reach.follow(self, &settings);
    }

    /// The resolver ports that callers may be sent to.
    pub fn ports(&self) -> Vec<u16> {
        self.live_doors()
            .iter()
            .filter(|door| !door.retired.get())
            .map(|door| door.port)
            .collect()
    }

    pub fn busy(&self) -> bool {
        self.load.get().held + self.load.get().open > 0
    }

    /// Whether callers should be asked to reconnect, which takes them straight to the pods or to another resolver.
    pub fn sends_away(&self) -> bool {
        self.hub.draining.get()
            || matches!(self.settings.borrow().phase(), None | Some(Phase::Awake))
    }

    /// The start and end of a wait, and the first activity in a while, are reported at once. The rest go with a beat.
    pub fn note_activity(self: &Rc<Self>, before: Load) {
        let (now, held) = (Instant::now(), self.load.get().held);
        let quiet = self
            .last_activity
            .replace(Some(now))
            .is_none_or(|last| now - last > report::BEAT);
        if held != before.held {
            self.series.held(held);
        }
        let waits = before.held == 0
            && held > 0
            && self.live_doors().iter().any(|door| !door.leads_anywhere());
        // A stale report of a held caller would undo a scale-down by hand.
        let released = held == 0 && self.reported_held.take();
        self.hub.outboxes.post(self, quiet || waits || released);
    }
}
