//! Where a Service's callers can be sent: its subscriptions, and the addresses that follow from
//! them.

use elasti_crds::names;
use elasti_watch::{Endpoint, Key, Listener, Service, Slice, Subscription, Watches};
use std::{net::SocketAddr, rc::Rc};

/// The subscriptions for one Service.
pub(crate) struct ServiceWatch {
    slices: Subscription<Slice>,
    public: Subscription<Service>,
    /// Its private twin, if that is what we dial.
    private: Option<Subscription<Service>>,
}

/// What they hold at one moment.
pub(crate) struct Destinations {
    /// The slices that list the Service's pods.
    slices: Vec<Rc<Slice>>,
    public: Option<Rc<Service>>,
    private: Option<Rc<Service>>,
}

impl ServiceWatch {
    pub(crate) fn new(service: Key, watches: &Watches, listener: &Rc<dyn Listener>) -> Self {
        Self {
            slices: watches.slices.subscribe(service.clone(), listener.clone()),
            public: watches.services.subscribe(service, listener.clone()),
            private: None,
        }
    }

    /// Makes it dial the Service's private twin, whenever that exists.
    pub(crate) fn prefer_private(&mut self, watches: &Watches, listener: &Rc<dyn Listener>) {
        let twin = self
            .service()
            .sibling(&names::private_service(self.service().name()));
        self.private = Some(watches.services.subscribe(twin, listener.clone()));
    }

    pub(crate) fn service(&self) -> &Key {
        self.public.key()
    }

    pub(crate) fn destinations(&self) -> Destinations {
        let mut slices = self.slices.members();
        slices.retain(|slice| slice.lists_pods());
        Destinations {
            slices,
            public: self.public.get(),
            private: self.private.as_ref().and_then(Subscription::get),
        }
    }
}

impl Destinations {
    /// The endpoints that could be dialled before Kubernetes marks them ready. A private Service
    /// has no way to such a pod.
    pub(crate) fn direct_endpoints(&self) -> Vec<&Endpoint> {
        let slices = self.slices.iter().filter(|_| self.private.is_none());
        slices.flat_map(|slice| &slice.endpoints).collect()
    }

    pub(crate) fn app_protocol(&self, port_name: &str) -> Option<&str> {
        self.public
            .as_ref()?
            .port(port_name)?
            .app_protocol
            .as_deref()
    }

    /// The addresses to dial for a port, given which endpoints can take callers.
    pub(crate) fn addresses(
        &self,
        port_name: &str,
        is_usable: impl Fn(&Endpoint) -> bool,
    ) -> Vec<SocketAddr> {
        let mut addresses = Vec::new();
        for slice in &self.slices {
            let Some(port) = slice.port(port_name) else {
                continue;
            };
            let usable = slice
                .endpoints
                .iter()
                .filter(|endpoint| is_usable(endpoint));
            addresses.extend(usable.map(|endpoint| SocketAddr::new(endpoint.address, port)));
        }

        if let Some(private) = self.private.as_ref().filter(|_| !addresses.is_empty())
            && let Some(port) = private.port(port_name)
        {
            addresses = private
                .addresses
                .iter()
                .map(|&address| SocketAddr::new(address, port.port))
                .collect();
        }

        // A dual-stack pod is listed twice, and may listen in only the Service's first family.
        let ipv6 = self
            .public
            .as_ref()
            .and_then(|public| public.prefers_ipv6());
        let is_preferred = |address: &SocketAddr| Some(address.is_ipv6()) == ipv6;
        if addresses.iter().any(is_preferred) {
            addresses.retain(is_preferred);
        }
        addresses
    }
}
