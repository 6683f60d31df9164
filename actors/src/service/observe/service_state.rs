//! The subscriptions to one Service, its private twin and its slices, and what they hold.

use super::written_slices::WrittenSlices;
use elasti_crds::names;
use elasti_watch::{Endpoint, Key, Listener, Service, Slice, Subscription, Watches};
use std::rc::Rc;

pub(crate) struct ServiceSubscriptions {
    pub(crate) public: Subscription<Service>,
    private: Subscription<Service>,
    pub(crate) slices: Subscription<Slice>,
    pub(crate) written_slices: WrittenSlices,
}

/// One Service at one moment.
#[derive(Clone)]
pub(crate) struct ServiceState {
    pub(crate) key: Key,
    pub(crate) role: Role,
    pub(crate) public: Option<Rc<Service>>,
    pub(crate) private_key: Key,
    /// Whatever Service has the private twin's name. It may be someone else's.
    pub(crate) private: Option<Rc<Service>>,
    /// All of its slices, whoever writes them.
    pub(crate) slices: Vec<Rc<Slice>>,
}

/// Why a Service is looked after.
#[derive(Clone, PartialEq)]
pub(crate) enum Role {
    /// The spec names it.
    Named,
    /// We have made it, for the headless Service that has this name.
    StandIn { of: Rc<str>, is_surplus: bool },
}

impl ServiceSubscriptions {
    pub(crate) fn new(key: Key, watches: &Watches, listener: &Rc<dyn Listener>) -> Self {
        let private = key.sibling(&names::private_service(key.name()));
        Self {
            public: watches.services.subscribe(key.clone(), listener.clone()),
            private: watches.services.subscribe(private, listener.clone()),
            slices: watches.slices.subscribe(key, listener.clone()),
            written_slices: WrittenSlices::default(),
        }
    }

    pub(crate) fn observe(&mut self, role: Role) -> ServiceState {
        if self.public.health().is_current() && self.slices.health().is_current() {
            self.written_slices.expire();
        }
        ServiceState {
            key: self.public.key().clone(),
            role,
            public: self.public.get(),
            private_key: self.private.key().clone(),
            private: self.private.get(),
            slices: self.written_slices.lay_over(self.slices.members()),
        }
    }
}

impl ServiceState {
    /// The slices that Kubernetes writes.
    pub(crate) fn pod_slices(&self) -> impl Iterator<Item = &Rc<Slice>> {
        self.slices.iter().filter(|slice| slice.lists_pods())
    }

    pub(crate) fn pod_endpoints(&self) -> impl Iterator<Item = &Endpoint> {
        self.pod_slices().flat_map(|slice| &slice.endpoints)
    }

    /// Whether a ready pod has one of its ports. A pod that lacks a named `targetPort` is listed without that.
    pub(crate) fn serves(&self, port: &str) -> bool {
        let with_port = self.pod_slices().filter(|slice| slice.port(port).is_some());
        with_port
            .flat_map(|slice| &slice.endpoints)
            .any(|endpoint| endpoint.ready)
    }

    pub(crate) fn is_headless(&self) -> bool {
        let public = self.public.as_ref();
        public.is_some_and(|public| public.headless.is_some())
    }
}
