//! Subscriptions to the workload and the Services that an ElastiService manages.

use super::written_slices::{SliceChange, WrittenSlices};
use crate::scale_target::{Target, TargetState};
use elasti_crds::{Managed, names};
use elasti_watch::{
    Endpoint, Hpa, Key, KindWatch, Listener, Service, Slice, Subscription, Watches,
};
use std::{rc::Rc, time::Duration};
use tokio::time::Instant;

/// Nothing announces that a failed watch works again, so its health is checked this often.
const HEALTH_CHECK: Duration = Duration::from_secs(5);

pub(super) struct ManagedObjects {
    pub(super) names: Rc<Managed>,
    pub(super) target: Box<dyn Target>,
    services: Box<[ServiceSubscriptions]>,
    hpas: Option<Box<HpaSubscription>>,
}

/// The HorizontalPodAutoscalers that scale the workload.
struct HpaSubscription {
    subscription: Subscription<Hpa>,
    _watch: Rc<KindWatch<Hpa>>,
}

struct ServiceSubscriptions {
    public: Subscription<Service>,
    private: Subscription<Service>,
    slices: Subscription<Slice>,
    written_slices: WrittenSlices,
}

/// The managed objects at one moment.
pub(super) struct ManagedState {
    pub(super) names: Rc<Managed>,
    /// Every watch has been listed or, for a kind that may not be installed, has failed.
    pub(super) synced: bool,
    /// The watches on Services and slices are working now.
    pub(super) watches_current: bool,
    /// Some of the namespace's Services, slices or workloads were dropped for want of room.
    pub(super) is_partial: bool,
    pub(super) target: TargetState,
    pub(super) services: Vec<ServiceState>,
    /// The HPAs that scale the workload, if the spec makes them matter and they have been listed.
    pub(super) hpas: Option<Vec<Rc<Hpa>>>,
    /// When this could change with no notification.
    pub(super) look_again: Option<Instant>,
}

/// One managed Service at one moment.
pub(super) struct ServiceState {
    pub(super) key: Key,
    pub(super) public: Option<Rc<Service>>,
    pub(super) private_key: Key,
    /// Whatever Service has the private twin's name. It may be someone else's.
    pub(super) private: Option<Rc<Service>>,
    /// All of its slices, whoever writes them.
    pub(super) slices: Vec<Rc<Slice>>,
}

impl ManagedObjects {
    /// Subscribes to the Services in `names`, which are in the namespace of `owner`.
    pub(super) fn new(
        owner: &Key,
        names: Managed,
        target: Box<dyn Target>,
        watches: &Watches,
        listener: &Rc<dyn Listener>,
    ) -> Self {
        let subscribe = |name: &str| {
            let key = owner.sibling(name);
            ServiceSubscriptions {
                public: watches.services.subscribe(key.clone(), listener.clone()),
                private: watches.services.subscribe(
                    owner.sibling(&names::private_service(name)),
                    listener.clone(),
                ),
                slices: watches.slices.subscribe(key, listener.clone()),
                written_slices: WrittenSlices::default(),
            }
        };
        Self {
            services: names.services().map(subscribe).collect(),
            names: Rc::new(names),
            target,
            hpas: None,
        }
    }

    /// Subscribes to the workload's HPAs for just as long as the registry provides their watch.
    pub(super) fn follow_hpas(
        &mut self,
        namespace: &str,
        watch: Option<&Rc<KindWatch<Hpa>>>,
        listener: &Rc<dyn Listener>,
    ) {
        let target = &self.names.scale_target_ref;
        let subscribe = |watch: &Rc<KindWatch<Hpa>>| {
            let group = Hpa::group_for(namespace, &target.kind, &target.name);
            Box::new(HpaSubscription {
                subscription: watch.feed().subscribe(group, listener.clone()),
                _watch: watch.clone(),
            })
        };
        self.hpas = watch.map(|watch| self.hpas.take().unwrap_or_else(|| subscribe(watch)));
    }

    pub(super) fn observe(&mut self) -> ManagedState {
        let healths = || {
            self.services
                .iter()
                .flat_map(|service| [service.public.health(), service.slices.health()])
        };
        let watches_current = healths().all(|health| health.is_current());
        let watches_synced = healths().all(|health| health.synced);
        let watches_partial = healths().any(|health| health.is_partial);

        let mut services = Vec::new();
        for service in &mut self.services {
            if watches_current {
                service.written_slices.expire();
            }
            services.push(ServiceState {
                key: service.public.key().clone(),
                public: service.public.get(),
                private_key: service.private.key().clone(),
                private: service.private.get(),
                slices: service.written_slices.lay_over(service.slices.members()),
            });
        }

        let target = self.target.observe();
        let next_expiry = self
            .services
            .iter()
            .filter_map(|service| service.written_slices.next_expiry())
            .min();
        ManagedState {
            names: self.names.clone(),
            synced: watches_synced && target.synced,
            watches_current,
            is_partial: watches_partial || target.is_partial,
            target,
            services,
            hpas: self
                .hpas
                .as_ref()
                .filter(|hpas| hpas.subscription.health().synced)
                .map(|hpas| hpas.subscription.members()),
            look_again: if watches_current {
                next_expiry
            } else {
                Some(Instant::now() + HEALTH_CHECK)
            },
        }
    }

    pub(super) fn remember_slice(&mut self, service: &Key, change: SliceChange) {
        if let Some(service) = self
            .services
            .iter_mut()
            .find(|own| own.public.key() == service)
        {
            service.written_slices.remember(change);
        }
    }
}

impl ManagedState {
    /// The endpoints of the workload's pods. A pod has one for each Service and address family.
    pub(super) fn pod_endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        let slices = self.services.iter().flat_map(ServiceState::pod_slices);
        slices.flat_map(|slice| &slice.endpoints)
    }

    /// The `labelSelector` that finds the workload's pods.
    pub(super) fn pod_selector(&self) -> Option<String> {
        let mut services = self
            .services
            .iter()
            .filter_map(|service| service.public.as_ref());
        services
            .find(|service| !service.selector.is_empty())
            .map(|service| service.label_selector())
    }
}

impl ServiceState {
    /// The slices that Kubernetes writes.
    pub(super) fn pod_slices(&self) -> impl Iterator<Item = &Rc<Slice>> {
        self.slices.iter().filter(|slice| slice.lists_pods())
    }
}
