//! The registry actor. It keeps one service actor running for each ElastiService, and answers the
//! questions that involve more than one: who has a place, a claim, a resolver port or a shared watch,
//! and who is needed.

mod applications;
mod claim;
mod janitor;
mod ledger;
mod ports;

use crate::{
    application::{Membership, UsageReport},
    assignment::{Assignment, ClaimedObject},
    cluster::Identity,
    metrics::ServiceMetrics,
    recovery,
    runtime::{
        clock::Clock,
        mailbox::{Changed, notifier},
        supervisor::Supervisor,
    },
    scale_target::{KindWatches, TargetWatches},
    service::Spawner,
    spec::names::named_by,
};
use actix::{Actor, AsyncContext, Context, Handler, SpawnHandle};
use applications::{Applications, MAX_NEEDS_IN_NAMESPACE};
use claim::claim;
use elasti_core::{claims::Claims, share::Places};
use elasti_crds::{AutoscalerType, ElastiServiceSpec, Managed};
use elasti_watch::{
    ChangedKeys, ElastiGroup, ElastiService, Feed, FeedWriter, Key, KindWatch, LedgerPage,
    Listener, TerminatingNamespaces, Watches,
};
use janitor::Janitor;
use ledger::Ledger;
use ports::Ports;
use std::{
    collections::{BTreeSet, HashMap, HashSet},
    rc::Rc,
    time::Duration,
};

use tokio::time::Instant;

/// The longest wait before a service actor that has failed is started again.
const LONGEST_RESTART_PAUSE: Duration = Duration::from_secs(30);

pub(crate) struct Registry {
    watches: Watches,
    groups: Rc<Feed<ElastiGroup>>,
    namespaces: TerminatingNamespaces,
    mailboxes: Mailboxes,
    assignments: FeedWriter<Assignment>,
    applications: Applications,
    claims: Claims<Key, ClaimedObject>,
    places: Places<Key>,
    /// Why an ElastiService that has no place has none.
    no_room: Rc<str>,
    ports: Ports,
    kinds: KindWatches,
    spawner: Rc<Spawner>,
    supervisor: Supervisor,
    /// Each ElastiService's series. They outlive the restarts of its actor.
    metrics: HashMap<Key, Rc<ServiceMetrics>>,
    janitor: Janitor,
    /// The only ElastiServices to act on, if not all.
    only: Option<Rc<BTreeSet<Key>>>,
    clock: Clock,
    /// Puts a message in this actor's own mailbox.
    listener: Rc<dyn Listener>,
    /// The timer for the end of a port's rest.
    alarm: Option<SpawnHandle>,
}

/// The registry's context, and the feeds that it writes. They are made first, since the service
/// actors are given its address and the feeds' other ends.
pub(crate) struct RegistryParts {
    pub(crate) context: Context<Registry>,
    pub(crate) assignments: FeedWriter<Assignment>,
    pub(crate) memberships: FeedWriter<Membership>,
}

impl RegistryParts {
    pub(crate) fn new() -> Self {
        Self {
            context: Context::new(),
            assignments: FeedWriter::new(&[]),
            memberships: FeedWriter::new(&[]),
        }
    }
}

/// What has changed in each feed.
struct Mailboxes {
    elasti_services: Rc<ChangedKeys>,
    services: Rc<ChangedKeys>,
    groups: Rc<ChangedKeys>,
    namespaces: Rc<ChangedKeys>,
}

impl Registry {
    /// The actor, as a future that ends only if it fails.
    pub(crate) fn run(
        spawner: Spawner,
        groups: Rc<Feed<ElastiGroup>>,
        parts: RegistryParts,
        kinds: KindWatches,
        namespaces: TerminatingNamespaces,
        ledger_watch: KindWatch<LedgerPage>,
        token: &str,
    ) -> impl Future<Output = ()> + use<> {
        let RegistryParts {
            context,
            assignments,
            memberships,
        } = parts;
        let listener = notifier(context.address(), "registry");
        let mailboxes = Mailboxes {
            elasti_services: ChangedKeys::new(listener.clone()),
            services: ChangedKeys::new(listener.clone()),
            groups: ChangedKeys::new(listener.clone()),
            namespaces: ChangedKeys::new(listener.clone()),
        };
        let watches = spawner.feeds.watches.clone();
        watches
            .elasti_services
            .subscribe_to_all(&mailboxes.elasti_services);
        watches.services.subscribe_to_all(&mailboxes.services);

        groups.subscribe_to_all(&mailboxes.groups);
        namespaces.subscribe(&mailboxes.namespaces);

        let config = &spawner.config;
        let ledger = Ledger::new(
            spawner.api.client.clone(),
            config,
            token,
            ledger_watch,
            listener.clone(),
        );
        let places = config.places();
        let no_room = format!(
            "the operator's memory limit allows {} ElastiServices, and the last eighth is kept for namespaces that \
             have fewer than {}; delete some, or raise that limit or the Helm value shares.objects",
            places.capacity, places.share
        );
        let registry = Self {
            places: Places::new(places),
            no_room: no_room.into(),
            janitor: Janitor::start(watches.clone(), spawner.api.client.clone()),
            only: config.only.clone(),
            clock: spawner.clock,
            listener,
            alarm: None,
            watches,
            groups,
            namespaces,
            mailboxes,
            assignments,
            applications: Applications::new(memberships),
            claims: Claims::default(),
            ports: Ports::new(config, ledger),
            kinds,
            spawner: Rc::new(spawner),
            supervisor: Supervisor::new("ElastiService", LONGEST_RESTART_PAUSE),
            metrics: HashMap::new(),
        };
        context.into_future(registry)
    }

    /// The ElastiServices to look at again. The oldest come first, so that they get what there is
    /// not enough of.
    fn take_changed(&mut self) -> Vec<Key> {
        let elasti_services = self.mailboxes.elasti_services.take();
        let services = self.mailboxes.services.take();
        let namespaces = self.mailboxes.namespaces.take();

        let mut keys: HashSet<Key> = elasti_services.keys;
        if elasti_services.everything || services.everything || !namespaces.keys.is_empty() {
            keys.extend(
                self.watches
                    .elasti_services
                    .all()
                    .into_iter()
                    .map(|(key, _)| key),
            );
        }
        for service in services.keys {
            keys.extend(
                self.claims
                    .interested_in(&ClaimedObject::service(service))
                    .iter()
                    .cloned(),
            );
        }

        keys.retain(|key| self.only.as_ref().is_none_or(|only| only.contains(key)));
        let mut keys = Vec::from_iter(keys);
        keys.sort_by_cached_key(|key| {
            (
                self.watches
                    .elasti_services
                    .get(key)
                    .map(|object| object.created),
                key.clone(),
            )
        });
        keys
    }

    /// Rests end in the order in which they began, so an alarm that is set already is soon enough.
    fn set_alarm(&mut self, context: &mut Context<Self>) {
        let Some(end) = self.ports.next_rest_end().filter(|_| self.alarm.is_none()) else {
            return;
        };
        let wait = self
            .clock
            .instant(end)
            .saturating_duration_since(Instant::now());
        self.alarm = Some(context.run_later(wait, |registry, _| {
            registry.alarm = None;
            registry.listener.changed();
        }));
    }

    /// Keeps one actor for the object that now has this name, or none if none has.
    fn supervise(&mut self, key: &Key, object: Option<&ElastiService>) {
        let identity = object.map(|object| Identity {
            key: key.clone(),
            uid: object.uid.clone(),
        });
        if identity
            .as_ref()
            .is_some_and(|identity| self.supervisor.runs(identity))
        {
            return;
        }
        self.supervisor.stop(key);
        self.metrics.remove(key);
        if let Some(identity) = identity {
            let (spawner, metrics) = (self.spawner.clone(), ServiceMetrics::new(key.clone()));
            let series = Rc::downgrade(&metrics);
            self.metrics.insert(key.clone(), metrics);
            self.supervisor.start(identity, move |identity| {
                spawner.run(identity, series.clone())
            });
        }
    }

    fn assignment(&mut self, key: &Key, object: &ElastiService) -> Assignment {
        let conflict = self.claims.conflict(key);
        let has_place = self.places.has(key);
        let spec = object
            .spec
            .as_ref()
            .ok()
            .filter(|_| has_place && conflict.is_none());
        let named = spec.map(named_by);

        // The ports stay with the managed Services until those have been handed back.
        let served: Vec<&str> = if has_place && object.status.managed.is_some() {
            object.status.services().collect()
        } else {
            named.iter().flat_map(Managed::services).collect()
        };
        let mut services = Vec::new();
        for service in served.into_iter().map(|name| key.sibling(name)) {
            if !services.contains(&service) {
                services.push(service);
            }
        }
        let port_shortage = self
            .ports
            .grant(key, object, &services, &self.watches.services);

        let mut watches = TargetWatches::default();
        for managed in recovery::managed_before(object).iter().chain(&named) {
            self.kinds
                .add_managed(&mut watches, key.namespace(), managed);
        }
        if spec.is_some_and(minds_hpas) {
            self.kinds.add_hpas(&mut watches);
        }

        Assignment {
            uid: object.uid.clone(),
            generation: object.generation,
            conflict,
            no_room: (!has_place).then(|| self.no_room.clone()),
            needs_refused: self.applications.has_refused(key).then(|| {
                let limit = MAX_NEEDS_IN_NAMESPACE;
                format!(
                    "its namespace is over the limit of {limit} entries in spec.needs; remove some"
                )
                .into()
            }),
            namespace_terminating: self.namespaces.contains(key.namespace()),
            ports: self.ports.grants(key).into(),
            port_shortage,
            watches,
        }
    }
}

/// Whether an HPA on the workload could be at odds with the spec.
fn minds_hpas(spec: &ElastiServiceSpec) -> bool {
    match spec.autoscaler.as_ref().map(|autoscaler| autoscaler.type_) {
        Some(AutoscalerType::Hpa | AutoscalerType::Latency) => true,
        Some(AutoscalerType::Keda) => false,
        None => spec.min_replicas() > 1,
    }
}

impl Actor for Registry {
    type Context = Context<Self>;
}

impl Handler<Changed> for Registry {
    type Result = ();

    fn handle(&mut self, message: Changed, context: &mut Context<Self>) {
        let _timer = message.acknowledge();
        // Claims and ports can be judged only with every ElastiService in view, and standings with every group.
        if !self.watches.elasti_services.is_synced() || !self.groups.has_been_tried() {
            return;
        }
        self.ports.collect_ledger();
        if !self.ports.is_ready() {
            return self.ports.advance_ledger();
        }

        self.ports.advance_to(self.clock.now());
        let changed = self.take_changed();
        for key in &changed {
            let object = self.watches.elasti_services.get(key);
            self.ports.register(key, object.as_deref());
            if object.is_none() {
                self.janitor.sweep_soon();
            }
            if !self.ports.grants(key).is_empty() {
                self.places.keep(key, key.namespace());
            }
        }
        self.ports.forget_inheritance();

        let mut rivals = HashSet::new();
        for key in &changed {
            let object = self.watches.elasti_services.get(key);
            if object.is_some() {
                self.places.request(key, key.namespace());
            } else if let Some(next) = self.places.release(key, key.namespace()) {
                self.mailboxes.elasti_services.send(&next);
            }
            let has_place = self.places.has(key);
            for other in self.applications.follow(key, object.as_deref(), has_place) {
                self.mailboxes.elasti_services.send(&other);
            }
            let placed = object.filter(|_| has_place);
            rivals.extend(
                self.claims
                    .update(key, placed.map(|object| claim(key, &object))),
            );
        }

        self.applications
            .follow_groups(self.mailboxes.groups.take(), &self.groups);

        // A member's standing comes before its assignment, so that it never decides without one.
        let now = self.clock.now();
        self.applications
            .publish(&self.watches.elasti_services, now);
        for key in changed.iter().chain(&rivals) {
            let object = self.watches.elasti_services.get(key);
            let assignment = object.as_ref().map(|object| self.assignment(key, object));
            self.assignments.set(key.clone(), assignment);
            self.supervise(key, object.as_deref());
        }

        for key in self.ports.take_retries() {
            self.mailboxes.elasti_services.send(&key);
        }
        self.ports.advance_ledger();
        self.set_alarm(context);
    }
}

impl Handler<UsageReport> for Registry {
    type Result = ();

    /// The reports that are in the mailbox together are answered together.
    fn handle(&mut self, report: UsageReport, _: &mut Context<Self>) {
        self.applications.report(report);
        self.listener.changed();
    }
}
