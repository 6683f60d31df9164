//! Subscriptions to the workload and the Services that an ElastiService manages.

use super::{
    pod_census::{CensusState, PodCensus},
    service_state::{Role, ServiceState, ServiceSubscriptions},
    stand_ins::{Circumstances, HeadlessState, StandIns},
    written_slices::SliceChange,
};
use crate::{
    cluster::Api,
    scale_target::{PodSource, Target, TargetState},
    service::settings::Settings,
};
use elasti_core::{data::DataRisk, headless::StandInPlanner, snapshot::RunState};
use elasti_crds::{Managed, protocol::is_metrics_port};
use elasti_watch::{
    ElastiService, Endpoint, Hpa, Key, KindWatch, Listener, Service, ServicePort, Subscription,
    Watches,
};
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::time::Instant;

/// Nothing announces that a failed watch works again, so its health is checked this often.
const HEALTH_CHECK: Duration = Duration::from_secs(5);

pub(crate) struct ManagedObjects {
    pub(crate) names: Rc<Managed>,
    pub(crate) target: Box<dyn Target>,
    services: Box<[ServiceSubscriptions]>,
    stand_ins: StandIns,
    /// The census runs for a workload that has no Service, and for one that has a sleep recipe, whose
    /// Services may select only some of its pods.
    census: Option<PodCensus>,
    hpas: Option<HpaSubscription>,
}

/// The HorizontalPodAutoscalers that scale the workload.
struct HpaSubscription {
    subscription: Subscription<Hpa>,
    _watch: Rc<KindWatch<Hpa>>,
}

/// What observing the managed objects takes.
pub(crate) struct Surroundings<'a> {
    pub(crate) owner: &'a Key,
    pub(crate) object: &'a ElastiService,
    pub(crate) settings: &'a Settings,
    /// What a wake would ask for, as of the last decision.
    pub(crate) wake_replicas: i32,
    pub(crate) watches: &'a Watches,
    pub(crate) api: &'a Api,
    pub(crate) listener: &'a Rc<dyn Listener>,
}

/// The managed objects at one moment.
pub(crate) struct ManagedState {
    pub(crate) names: Rc<Managed>,
    /// Every watch has been listed or, for a kind that may not be installed, has failed.
    pub(crate) synced: bool,
    /// The watches on Services and slices are working now.
    pub(crate) watches_current: bool,
    /// The API server has been away, and proxies may not be watching it again yet.
    pub(crate) proxies_may_lag: bool,
    /// Some of the namespace's Services, slices or workloads were dropped for want of room.
    pub(crate) is_partial: bool,
    pub(crate) target: TargetState,
    /// The Services that are not headless, and then the stand-ins that exist.
    pub(crate) services: Vec<ServiceState>,
    pub(crate) headless: Vec<HeadlessState>,
    pub(crate) census: Option<CensusState>,
    /// A Service whose callers a sleep would refuse, since it is not among the names.
    pub(crate) unlisted_service: Option<Key>,
    /// The HPAs that scale the workload, if the spec makes them matter and they have been listed.
    pub(crate) hpas: Option<Vec<Rc<Hpa>>>,
    /// When this could change with no notification.
    pub(crate) look_again: Option<Instant>,
}

impl ManagedObjects {
    /// Subscribes to the Services in `names`, which are in the namespace of `owner`.
    pub(crate) fn new(
        owner: &Key,
        names: Managed,
        target: Box<dyn Target>,
        watches: &Watches,
        listener: &Rc<dyn Listener>,
    ) -> Self {
        let subscribe =
            |name: &str| ServiceSubscriptions::new(owner.sibling(name), watches, listener);

        Self {
            services: names.services().map(subscribe).collect(),
            names: Rc::new(names),
            target,
            stand_ins: StandIns::default(),
            census: None,
            hpas: None,
        }
    }

    /// Subscribes to the workload's HPAs for just as long as the registry provides their watch.
    pub(crate) fn follow_hpas(
        &mut self,
        namespace: &str,
        watch: Option<&Rc<KindWatch<Hpa>>>,
        listener: &Rc<dyn Listener>,
    ) {
        let target = &self.names.scale_target_ref;
        let subscribe = |watch: &Rc<KindWatch<Hpa>>| {
            let group = Hpa::group_for(namespace, &target.kind, &target.name);
            HpaSubscription {
                subscription: watch.feed().subscribe(group, listener.clone()),
                _watch: watch.clone(),
            }
        };
        self.hpas = watch.map(|watch| self.hpas.take().unwrap_or_else(|| subscribe(watch)));
    }

    pub(crate) fn observe(&mut self, around: &Surroundings) -> ManagedState {
        let healths = || {
            self.services
                .iter()
                .flat_map(|service| [service.public.health(), service.slices.health()])
        };
        let watches_current = healths().all(|health| health.is_current());
        let watches_synced = healths().all(|health| health.synced);
        let watches_partial = healths().any(|health| health.is_partial);
        let lag_end = healths()
            .filter_map(|health| health.others_lag_until())
            .max();

        let target = self.target.observe();

        let (services, headless) = self.observe_services(&target, around);
        let needs_census =
            self.services.is_empty() || matches!(target.pods, PodSource::Selector(_));
        let census = needs_census.then(|| {
            let census = self.census.get_or_insert_with(PodCensus::new);
            census.observe(
                around.owner.namespace(),
                &target,
                around.api,
                around.listener,
            )
        });
        // A wake does not wait for the pods to be listed.
        let is_counted = census.as_ref().is_none_or(|census| {
            census.endpoints.is_some() || census.failure.is_some() || target.state.is_off()
        });

        let subscriptions = self
            .services
            .iter_mut()
            .chain(self.stand_ins.subscriptions());
        let expiries = subscriptions.filter_map(|service| service.written_slices.next_expiry());
        let next_listing = census.as_ref().and_then(|census| census.next_listing);
        let look_again = match watches_current {
            true => expiries.chain(next_listing).chain(lag_end).min(),
            false => Some(Instant::now() + HEALTH_CHECK),
        };
        let mut state = ManagedState {
            names: self.names.clone(),
            synced: watches_synced && target.synced && is_counted,
            watches_current,
            proxies_may_lag: lag_end.is_some(),
            is_partial: watches_partial || target.is_partial,
            unlisted_service: None,
            target,
            services,
            headless,
            census,
            hpas: self
                .hpas
                .as_ref()
                .filter(|hpas| hpas.subscription.health().synced)
                .map(|hpas| hpas.subscription.members()),
            look_again,
        };
        if state.target.state.is_off() && state.may_have_pods() {
            state.target.state = RunState::Stopping;
        }
        state.unlisted_service = state.find_unlisted_service(around);
        state
    }

    fn observe_services(
        &mut self,
        target: &TargetState,
        around: &Surroundings,
    ) -> (Vec<ServiceState>, Vec<HeadlessState>) {
        let named = self
            .services
            .iter_mut()
            .map(|service| service.observe(Role::Named));
        let (headless, mut services): (Vec<_>, Vec<_>) = named.partition(ServiceState::is_headless);

        let restorable = around
            .settings
            .restores_replicas
            .then_some(target.state.replicas());
        let pod_names = target
            .object
            .as_ref()
            .and_then(|workload| workload.pod_names.as_deref());
        let mut planner = StandInPlanner::new(pod_names, around.wake_replicas, restorable);
        let given = Circumstances {
            is_complete: target.object.is_some()
                && services.iter().all(|service| service.public.is_some()),
            uid: &around.object.uid,
            recorded: &around.object.status.stand_ins,
        };
        let workload = target
            .object
            .as_ref()
            .map(|_| &*self.names.scale_target_ref.name);
        let with_stand_ins =
            |service| HeadlessState::new(service, workload, &mut planner, around.watches);
        let headless: Vec<_> = headless.into_iter().map(with_stand_ins).collect();
        let Surroundings {
            owner,
            watches,
            listener,
            ..
        } = around;
        services.extend(
            self.stand_ins
                .observe(owner, &headless, &given, watches, listener),
        );
        (services, headless)
    }

    pub(crate) fn remember_slice(&mut self, service: &Key, change: SliceChange) {
        let mut all = self
            .services
            .iter_mut()
            .chain(self.stand_ins.subscriptions());
        if let Some(service) = all.find(|subscriptions| subscriptions.public.key() == service) {
            service.written_slices.remember(change);
        }
    }
}

impl ManagedState {
    /// The Services that the spec names, and the stand-ins.
    pub(crate) fn all_services(&self) -> impl Iterator<Item = &ServiceState> {
        let headless = self.headless.iter().map(|headless| &headless.service);
        self.services.iter().chain(headless)
    }

    /// The Services that the spec names.
    pub(crate) fn named_services(&self) -> impl Iterator<Item = &ServiceState> {
        self.all_services()
            .filter(|state| state.role == Role::Named)
    }

    /// The endpoints of the pods that callers are sent to. A pod has one for each Service and address
    /// family. With no Service, it is all of the workload's pods.
    pub(crate) fn pod_endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        let counted = self.counted_pods().filter(|_| !self.has_service());
        self.named_services()
            .flat_map(ServiceState::pod_endpoints)
            .chain(counted)
    }

    /// The addresses of all the workload's pods. A node's address is anyone's, and so is not among them.
    pub(crate) fn pod_addresses(&self) -> impl Iterator<Item = IpAddr> {
        let is_on_host_network = self
            .target
            .object
            .as_ref()
            .is_some_and(|workload| workload.is_on_host_network)
            || self
                .census
                .as_ref()
                .is_some_and(|census| census.is_on_host_network);
        let all = self.pod_endpoints().chain(self.counted_pods());
        all.filter(move |_| !is_on_host_network)
            .map(|endpoint| endpoint.address)
    }

    /// The pods that the census has found, if there is one.
    pub(crate) fn counted_pods(&self) -> impl Iterator<Item = &Endpoint> {
        let listings = self.census.iter().flat_map(|census| &census.endpoints);
        listings.flat_map(|endpoints| endpoints.iter())
    }

    pub(crate) fn has_service(&self) -> bool {
        self.names.services().next().is_some()
    }

    /// Whether the workload has any pod, even a terminating one, or a Job that has not ended.
    fn may_have_pods(&self) -> bool {
        let is_uncounted = |census: &CensusState| census.endpoints.is_none();
        self.pod_endpoints()
            .chain(self.counted_pods())
            .next()
            .is_some()
            || matches!(self.target.pods, PodSource::Jobs(Some(_)))
            || self.census.as_ref().is_some_and(is_uncounted)
    }

    pub(crate) fn lacks_first_service(&self) -> bool {
        self.named_services()
            .any(|state| state.key.name() == self.names.service && state.public.is_none())
    }

    /// What a sleep would lose.
    pub(crate) fn data_risk(&self) -> Option<DataRisk> {
        let services = self
            .named_services()
            .filter_map(|state| state.public.as_deref());
        self.target
            .object
            .as_ref()?
            .storage
            .risk(services.flat_map(Service::port_numbers))
    }

    /// Nothing announces a new one. It is noticed at the next look, and so before any sleep.
    fn find_unlisted_service(&self, around: &Surroundings) -> Option<Key> {
        // A group leaves out a Service only if another member has it, or only scrapers call it.
        let workload = self
            .target
            .object
            .as_ref()
            .filter(|_| around.object.group.is_none())?;
        let (labels, watches) = (&workload.label_hashes, around.watches);
        let is_ignored = |port: &ServicePort| {
            let spec = around.object.spec.as_ref();
            is_metrics_port(&port.name)
                || spec.is_ok_and(|spec| spec.ignores_port(&port.name, port.port))
        };
        // Another workload's pods would answer, or the resolvers of that one's ElastiService.
        let leads_elsewhere = |service: &Key| {
            let slices = watches.slices.members(service);
            let mut ready = slices
                .iter()
                .flat_map(|slice| &slice.endpoints)
                .filter(|endpoint| endpoint.ready);
            ready.any(|other| {
                self.pod_endpoints()
                    .all(|endpoint| endpoint.pod != other.pod)
            })
        };
        let candidates = labels
            .iter()
            .flat_map(|label| watches.services.find(*label));
        let unlisted = candidates.filter(|(key, service)| {
            self.names.services().all(|name| name != key.name())
                && !service.is_ours
                && service.selects(around.owner.namespace(), labels)
                && !service.ports.iter().all(is_ignored)
                && !leads_elsewhere(key)
        });
        unlisted.map(|(key, _)| key).min()
    }

    /// The `labelSelector` that finds the workload's pods.
    pub(crate) fn pod_selector(&self) -> Option<String> {
        let services = self
            .named_services()
            .filter_map(|service| service.public.as_ref());
        // Of a primary's Service and a general one, the latter has fewer terms.
        let selecting = services.filter(|service| !service.selector.is_empty());
        match selecting.min_by_key(|service| service.selector.len()) {
            Some(service) => Some(service.label_selector()),
            None => self.target.pod_selector().map(Into::into),
        }
    }
}
