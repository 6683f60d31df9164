//! Where a Service's callers can be sent: its subscriptions, and the addresses that follow from
//! them.

use elasti_crds::names;
use elasti_watch::{
    Endpoint, Key, Listener, PodCheck, PodRef, Service, Slice, Subscription, Watches,
};
use std::{
    collections::HashSet,
    net::{IpAddr, SocketAddr},
    rc::Rc,
};

/// The most pods that one port's callers are spread over.
const MAX_PODS_PER_PORT: usize = 128;

/// The most addresses that a stand-in knows as its workload's own: two for each pod that may have a name.
const MAX_OWN_PODS: usize = 2 * elasti_crds::MAX_STAND_INS;

/// An address to dial.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Destination {
    pub(crate) address: SocketAddr,
    /// The pod that a slice says it belongs to. A private Service's address has none.
    pub(crate) pod: Option<PodRef>,
}

impl Destination {
    /// Whether it may be dialled. A slice's word is not enough, since a tenant can write one.
    pub(crate) async fn is_genuine(&self, check: &PodCheck) -> bool {
        match &self.pod {
            Some(pod) => check.allows(pod, self.address.ip()).await,
            None => true,
        }
    }
}

/// A Service's `sessionAffinity`.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Affinity {
    None,
    /// All connections from one address go to one pod.
    ClientIp,
}

/// The subscriptions for one Service.
pub(crate) struct ServiceWatch {
    slices: Subscription<Slice>,
    public: Subscription<Service>,
    /// The Service's private twin, if that is what we dial.
    private: Option<Subscription<Service>>,
    /// If it is a stand-in: the slices of its headless Service, which list all of the workload's pods.
    headless: Option<Box<Subscription<Slice>>>,
}

/// What they hold at one moment.
pub(crate) struct Destinations {
    /// The slices that list the Service's pods.
    slices: Vec<Rc<Slice>>,
    public: Option<Rc<Service>>,
    private: Option<Rc<Service>>,
    /// If it is a stand-in: the addresses of the workload's own pods.
    pub(crate) own_pods: Option<Rc<[IpAddr]>>,
}

impl ServiceWatch {
    pub(crate) fn new(service: Key, watches: &Watches, listener: &Rc<dyn Listener>) -> Self {
        Self {
            slices: watches.slices.subscribe(service.clone(), listener.clone()),
            public: watches.services.subscribe(service, listener.clone()),
            private: None,
            headless: None,
        }
    }

    /// Takes note that the Service is the stand-in for a headless one.
    pub(crate) fn stand_in_for(
        &mut self,
        name: &str,
        watches: &Watches,
        listener: &Rc<dyn Listener>,
    ) {
        let key = self.service().sibling(name);
        if self
            .headless
            .as_ref()
            .is_none_or(|slices| *slices.key() != key)
        {
            self.headless = Some(Box::new(watches.slices.subscribe(key, listener.clone())));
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
        let own_pods = |headless: &Subscription<Slice>| {
            let slices = headless.members();
            let listing_pods = slices.iter().filter(|slice| slice.lists_pods());
            let endpoints = listing_pods.flat_map(|slice| &slice.endpoints);
            endpoints
                .map(|pod| pod.address)
                .take(MAX_OWN_PODS)
                .collect()
        };
        Destinations {
            slices,
            own_pods: self.headless.as_deref().map(own_pods),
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

    pub(crate) fn affinity(&self) -> Affinity {
        match &self.public {
            Some(service) if service.has_client_affinity => Affinity::ClientIp,
            _ => Affinity::None,
        }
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
    ) -> Vec<Destination> {
        // A dual-stack pod is listed twice, and may listen in only the Service's first family.
        let ipv6 = self
            .public
            .as_ref()
            .and_then(|public| public.prefers_ipv6());
        let is_preferred = |destination: &Destination| Some(destination.address.is_ipv6()) == ipv6;
        let mut pods = first_few(self.pods(port_name, &is_usable).filter(is_preferred));
        if pods.is_empty() {
            pods = first_few(self.pods(port_name, &is_usable));
        }

        let private = self.private.as_ref().filter(|_| !pods.is_empty());
        let Some((private, port)) = private.and_then(|twin| Some((twin, twin.port(port_name)?)))
        else {
            return pods;
        };
        let destination = |&address| Destination {
            address: SocketAddr::new(address, port.port),
            pod: None,
        };
        let mut twins: Vec<_> = private.addresses.iter().map(destination).collect();
        if twins.iter().any(is_preferred) {
            twins.retain(is_preferred);
        }
        twins
    }

    fn pods(
        &self,
        port_name: &str,
        is_usable: &impl Fn(&Endpoint) -> bool,
    ) -> impl Iterator<Item = Destination> {
        let with_ports = self
            .slices
            .iter()
            .filter_map(|slice| Some((slice, slice.port(port_name)?)));
        with_ports.flat_map(move |(slice, port)| {
            let usable = slice
                .endpoints
                .iter()
                .filter(move |endpoint| is_usable(endpoint));
            usable.filter_map(move |endpoint| {
                Some(Destination {
                    address: SocketAddr::new(endpoint.address, port),
                    pod: Some(endpoint.pod.clone()?),
                })
            })
        })
    }
}

/// A pod may be in two slices while it is moved between them.
fn first_few(destinations: impl Iterator<Item = Destination>) -> Vec<Destination> {
    let mut seen = HashSet::new();
    let first = destinations.take(MAX_PODS_PER_PORT);
    first
        .filter(|destination| seen.insert(destination.clone()))
        .collect()
}
