//! One managed Service: its listeners, and the pods that each leads to. The table's task owns it.

use super::listener::PortListener;
use crate::{
    admission::{Account, Budget},
    config::Config,
    destinations::ServiceWatch,
    ledger::Ledger,
    lifecycle::Lifecycle,
    metrics::ServiceMetrics,
    outbox::{CurrentOutbox, Sender},
    probes::{EarlyRelease, ProbeClient, Reachability},
    report::RouteStatus,
    settings::Settings,
};
use elasti_crds::{MAX_PORTS, Phase, PortStatus};
use elasti_watch::{ElastiService, Key, Listener, PodCheck, PodLookups, Watches};
use std::{rc::Rc, time::Duration};
use tokio::{sync::watch, time::Instant};

/// How often a port that could not be opened is tried again.
const BIND_RETRY: Duration = Duration::from_secs(1);
/// How often probe rules that there was no room for are tried again.
const RULES_RETRY: Duration = Duration::from_secs(30);

/// What a route is made with. The table has one, and lends it to each route in turn.
pub(crate) struct RouteParts {
    pub(crate) config: Config,
    pub(crate) watches: Watches,
    pub(crate) ledger: Ledger,
    pub(crate) pod_lookups: Rc<PodLookups>,
    pub(crate) budget: Rc<Budget>,
    pub(crate) outbox: Rc<CurrentOutbox>,
    pub(crate) lifecycle: watch::Receiver<Lifecycle>,
    pub(crate) probe_client: ProbeClient,
}

pub(crate) struct Route {
    /// Asks the table to update this route.
    listener: Rc<dyn Listener>,
    service: ServiceWatch,
    settings: Rc<Settings>,
    account: Rc<Account>,
    pod_check: Rc<PodCheck>,
    /// When to try its skipped probe rules again.
    rules_retry: Option<Instant>,
    ports: Vec<PortListener>,
    /// A port could not be opened, and that has been logged.
    is_blocked: bool,
    early_release: EarlyRelease,
    reachability: Reachability,
    reachable: Option<bool>,
}

impl Route {
    pub(crate) fn new(
        elasti_service: &Key,
        service: Key,
        parts: &RouteParts,
        listener: Rc<dyn Listener>,
    ) -> Self {
        let outbox = Sender::new(parts.outbox.clone(), elasti_service.clone());
        let account = Account::new(
            parts.budget.clone(),
            ServiceMetrics::of(service.clone()),
            outbox,
        );
        let mut service = ServiceWatch::new(service, &parts.watches, &listener);
        if parts.config.private_services {
            service.prefer_private(&parts.watches, &listener);
        }
        Self {
            listener,
            pod_check: PodCheck::new(parts.pod_lookups.clone(), service.service().clone()),
            rules_retry: None,
            service,
            settings: Rc::new(Settings::unmanaged(parts.config.hold_timeout)),
            account,
            ports: Vec::new(),
            is_blocked: false,
            early_release: EarlyRelease::default(),
            reachability: Reachability::default(),
            reachable: None,
        }
    }

    pub(crate) fn service(&self) -> &Key {
        self.service.service()
    }

    /// Whether its Service is no longer managed, and its last port and connection have gone.
    pub(crate) fn is_finished(&self) -> bool {
        self.settings.object.is_none() && self.ports.is_empty()
    }

    /// What the operators are told of an ElastiService that has these routes, if it has any.
    pub(crate) fn status(routes: &[&Self]) -> Option<RouteStatus> {
        let ports = routes.iter().flat_map(|route| &route.ports);
        let active = ports.filter(|port| port.is_active());
        // A Service may select none of the ready pods, as one for read replicas does.
        let checking = routes
            .iter()
            .filter(|route| route.reachability.has_addresses());
        let verdicts: Option<Vec<bool>> = checking.map(|route| route.reachable).collect();
        (!routes.is_empty()).then(|| RouteStatus {
            accounts: routes.iter().map(|route| route.account.clone()).collect(),
            ports: active
                .map(|port| port.resolver_port)
                .take(MAX_PORTS)
                .collect(),
            reachable: verdicts.and_then(|verdicts| verdicts.into_iter().min()),
            rules_skipped: routes
                .iter()
                .any(|route| route.settings.rules_are_skipped()),
        })
    }

    /// Brings the route up to date. `object` is the ElastiService, if it still manages the Service.
    /// Returns when to do so again, even if nothing changes.
    pub(crate) fn update(
        &mut self,
        object: Option<Rc<ElastiService>>,
        parts: &RouteParts,
    ) -> Option<Instant> {
        self.follow_settings(object.clone(), parts.config.hold_timeout);
        let mut recorded = Vec::new();
        if let Some(object) = object {
            let name = self.service().name();
            recorded = parts.ledger.granted_ports(&object, name);
            let mut stand_ins = object.status.stand_ins.iter();
            if let Some(stand_in) = stand_ins.find(|stand_in| stand_in.name == name) {
                self.service
                    .stand_in_for(&stand_in.service, &parts.watches, &self.listener);
            }
        }
        let recorded = &recorded;

        self.ports.retain(|port| !port.is_finished());
        let next_close = self
            .ports
            .iter_mut()
            .filter_map(|port| port.follow_status(recorded))
            .min();
        let next_bind = self.open_ports(recorded, parts);
        self.follow_pods(&parts.probe_client);
        next_close
            .into_iter()
            .chain(next_bind)
            .chain(self.rules_retry)
            .min()
    }

    fn follow_settings(&mut self, object: Option<Rc<ElastiService>>, default_timeout: Duration) {
        let is_same =
            object.as_ref().map(Rc::as_ptr) == self.settings.object.as_ref().map(Rc::as_ptr);
        if is_same && self.rules_retry.is_none_or(|due| Instant::now() < due) {
            return;
        }
        let settings = match object {
            Some(object) => self
                .settings
                .updated(object, default_timeout, &self.account),
            None => Settings::unmanaged(default_timeout),
        };
        self.account
            .metrics
            .count_switch(self.settings.phase(), settings.phase());
        if settings.phase() == Some(Phase::Asleep) && self.settings.phase() != settings.phase() {
            self.account.forget_past_sources();
        }
        self.rules_retry = settings
            .rules_are_skipped()
            .then(|| Instant::now() + RULES_RETRY);
        self.settings = Rc::new(settings);
    }

    /// Listens on each recorded port that is not open yet. Returns when to try again, if that
    /// fails.
    fn open_ports(&mut self, recorded: &[PortStatus], parts: &RouteParts) -> Option<Instant> {
        let was_blocked = std::mem::take(&mut self.is_blocked);
        for entry in recorded {
            if self.ports.iter().any(|port| port.serves(entry)) {
                continue;
            }
            let (settings, account) = (self.settings.clone(), self.account.clone());
            match PortListener::open(
                entry,
                parts.config.listen_address,
                settings,
                account,
                self.pod_check.clone(),
                parts.lifecycle.clone(),
            ) {
                Ok(port) => {
                    self.ports.reserve_exact(1);
                    self.ports.push(port);
                }
                // Usually another Service still has the port, and the kernel refuses a second
                // listener.
                Err(error) => {
                    self.is_blocked = true;
                    if !was_blocked {
                        tracing::warn!(service = %self.service(), port = entry.resolver_port, %error, "cannot listen; trying again");
                    }
                }
            }
        }
        self.is_blocked.then(|| Instant::now() + BIND_RETRY)
    }

    /// Works out where each port leads, and keeps the probes running that this depends on.
    fn follow_pods(&mut self, client: &ProbeClient) {
        let destinations = self.service.destinations();
        let wake = self
            .settings
            .object
            .as_ref()
            .and_then(|object| object.status.wake.as_ref());
        let starting = wake.map_or(&[][..], |wake| &wake.pods);
        let endpoints = destinations.direct_endpoints();
        if endpoints.is_empty() {
            self.pod_check.forget_all();
        }
        self.early_release.follow(
            starting,
            &endpoints,
            client,
            &self.account,
            &self.pod_check,
            &self.listener,
        );

        let mut to_check = Vec::new();
        for port in &self.ports {
            let addresses = destinations.addresses(&port.name, |endpoint| {
                endpoint.ready || self.early_release.has_passed(endpoint)
            });
            port.publish(&self.settings, &destinations, &addresses);
            if self.settings.phase() == Some(Phase::Settling) {
                to_check.extend(addresses.iter().take(Reachability::PODS_PER_PORT).cloned());
            }
        }
        self.reachable = self
            .reachability
            .follow(to_check, &self.pod_check, &self.listener);
    }
}
