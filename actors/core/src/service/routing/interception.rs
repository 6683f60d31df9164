//! Which Services can have their callers sent to the resolvers, and why the others cannot.

/// Bounds the resolver ports and slices that one Service can take.
const MAX_PORTS: usize = 100;

/// Why a workload must not sleep if `wake.ignore.ports` names every port of its Services.
pub const NO_PORT_WAKES: &str =
    "spec.wake.ignore.ports names all of its ports, so no caller could wake it; leave one out";

/// Where the resolvers run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ResolverPlacement {
    /// As a Deployment.
    SomeNodes,
    /// As a DaemonSet.
    EveryNode,
}

/// The settings of a Service that decide how proxies and DNS send its callers to endpoints.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Routing {
    /// The spec is too large to have been read.
    pub is_oversized: bool,
    /// The type is ExternalName.
    pub is_external_name: bool,
    /// The Service has no cluster IP.
    pub is_headless: bool,
    /// Kubernetes fills in the endpoints.
    pub has_selector: bool,
    /// `publishNotReadyAddresses`.
    pub publishes_unready: bool,
    /// The internal or the external traffic policy is `Local`.
    pub asks_for_local_endpoints: bool,
    /// How many ports there are, of any protocol.
    pub port_count: usize,
    /// One of the ports is UDP or SCTP.
    pub has_non_tcp_port: bool,
}

impl Routing {
    /// Why a sleep would lose callers of the Service, and the fix.
    pub fn why_unsupported(&self, resolvers: ResolverPlacement) -> Option<&'static str> {
        if self.is_oversized {
            Some("its spec is over the limit of 128 KiB or 4096 fields and list items; split it")
        } else if let Some(why) = self.why_never_holdable() {
            Some(why)
        } else if self.publishes_unready && !self.is_headless {
            Some(
                "publishNotReadyAddresses sends callers to pods that are still starting; remove it",
            )
        } else if self.has_non_tcp_port {
            Some(
                "it has a UDP or SCTP port, and only TCP can be held; move that port to another Service",
            )
        } else if self.port_count > MAX_PORTS {
            Some("it has more than 100 ports; split it")
        } else if self.has_local_policy() && resolvers == ResolverPlacement::SomeNodes {
            Some(
                "a Local traffic policy drops connections on nodes that have no resolver; \
                 set it to Cluster, or have the Helm value elastiResolver.daemonSet.enabled set",
            )
        } else {
            None
        }
    }

    /// Whether its TCP callers can be held until a pod is up, even if the Service is unsupported.
    /// Those of a headless Service can be held only by way of a stand-in.
    pub fn can_hold(&self) -> bool {
        self.why_never_holdable().is_none() && !self.is_headless
    }

    /// Whether a node sends callers only to its own endpoints. No proxy is in a headless Service's
    /// path, to heed such a policy.
    pub fn has_local_policy(&self) -> bool {
        self.asks_for_local_endpoints && !self.is_headless
    }

    /// Why a slice of ours would hold none of the callers, or never hand them to a pod.
    fn why_never_holdable(&self) -> Option<&'static str> {
        if self.is_external_name {
            Some(
                "it is an ExternalName Service, which has no endpoints; name the Service that selects the pods",
            )
        } else if self.is_headless && self.port_count == 0 {
            Some("it is headless and lists no ports; list those that its callers dial")
        } else if !self.has_selector {
            Some("it has no selector, so its endpoints are someone else's; give it one")
        } else {
            None
        }
    }
}
