//! The administrator's settings.

use crate::spec::recipe::Recipe;
use elasti_core::interception::ResolverPlacement;
use elasti_core::share::Pool;
use elasti_crds::ElastiGroupSpec;
use elasti_watch::{CacheBudget, Key, Overhead};
use std::{
    collections::BTreeSet, net::IpAddr, ops::RangeInclusive, path::PathBuf, rc::Rc, time::Duration,
};

/// The process itself: its code, its connections, and the objects that it is decoding.
const PROCESS_BYTES: usize = 28 << 20;
const OVERHEAD: Overhead = Overhead {
    // A service actor, with its subscriptions and metrics.
    per_elasti_service: 6 << 10,
    // The addresses of its pods and its callers, and its place in the graph.
    per_member: 6 << 10,
};
/// A service actor and the objects of an ordinary ElastiService, with some to spare.
const SERVICE_BYTES: usize = 22 << 10;

/// The settings of one installation.
#[derive(Clone)]
pub struct Config {
    /// The operator's own namespace, where it keeps the ledger.
    pub namespace: String,
    /// The Service that selects the resolvers.
    pub resolver_service: Key,
    /// The resolvers' admin port.
    pub resolver_port: u16,
    /// Whether each node has a resolver.
    pub resolver_placement: ResolverPlacement,
    /// The resolver ports to hand out.
    pub ports: RangeInclusive<u16>,
    /// The pause between two readings of a trigger.
    pub polling_interval: Duration,
    /// How long the resolvers are published before a scale-down.
    pub settle: Duration,
    /// How long the resolvers hold a caller, unless `spec.wake.timeout` says otherwise.
    pub wake_timeout: Duration,
    /// How long a connection through a resolver may carry nothing and still keep a workload awake.
    pub quiet_connection_time: Duration,
    /// A sleep that a caller ends sooner than this counts towards a wake loop.
    pub shortest_sleep: Duration,
    /// How long a resolver port that has been given up stays unused.
    pub port_rest_time: Duration,
    /// How often every actor decides again although nothing has changed.
    pub resync: Duration,
    /// Whether our endpoints have a `targetRef` to the resolver's pod.
    pub target_ref: bool,
    /// Whether each Service gets a private twin for the resolvers to dial.
    pub private_services: bool,
    /// How to put to sleep the kinds of workload that another operator owns.
    pub recipes: Vec<Recipe>,
    /// Whether the operator has the right to suspend CronJobs, so that groups take them.
    pub cron_jobs: bool,
    /// What the group for a namespace's label has besides its cooldown.
    pub group_defaults: ElastiGroupSpec,
    /// The Prometheus trigger's defaults and limits.
    pub prometheus: PrometheusConfig,
    /// Whether the traffic trigger checks kubelets' certificates.
    pub verify_kubelet: bool,
    /// The node agents, if the installation runs them.
    pub agent: Option<AgentConfig>,
    /// This pod's addresses. Its latency probes are no use of a workload.
    pub own_addresses: Vec<IpAddr>,
    /// The container's memory limit, in bytes, if it has one.
    pub memory_limit: Option<usize>,
    /// What each namespace can count on.
    pub shares: Shares,
    /// The base NetworkPolicy for the resolvers, if workloads' policies are to be mirrored.
    pub mirror_policy: Option<String>,
    /// The admission policy that guards `spec.template`, if templates are to be run.
    pub template_policy: Option<String>,
    /// Whether to keep the record of what each namespace has reserved and saved.
    pub keeps_record: bool,
    /// Whether to hand every workload back, as if each ElastiService were being deleted.
    pub releasing: bool,
    /// The only ElastiServices to act on, if not all.
    pub only: Option<Rc<BTreeSet<Key>>>,
}

impl Config {
    /// The defaults, for an installation in `namespace`.
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            resolver_service: Key::new(namespace, "elasti-resolver-service"),
            resolver_port: 8013,
            resolver_placement: ResolverPlacement::SomeNodes,
            ports: 10_000..=32_767,
            polling_interval: Duration::from_secs(30),
            settle: Duration::from_secs(5),
            wake_timeout: Duration::from_secs(600),
            quiet_connection_time: Duration::from_mins(15),
            shortest_sleep: Duration::from_secs(30),
            port_rest_time: Duration::from_mins(10),
            resync: Duration::from_secs(300),
            target_ref: true,
            private_services: false,
            recipes: Vec::new(),
            cron_jobs: true,
            group_defaults: ElastiGroupSpec::default(),
            prometheus: PrometheusConfig::default(),
            verify_kubelet: true,
            agent: None,
            own_addresses: Vec::new(),
            memory_limit: None,
            shares: Shares::default(),
            mirror_policy: None,
            template_policy: None,
            keeps_record: false,
            releasing: false,
            only: None,
        }
    }

    /// The memory for the cluster's objects, and for the actors that go with them.
    pub fn cache_budget(&self) -> Rc<CacheBudget> {
        CacheBudget::new(self.memory_for_objects(), OVERHEAD)
    }

    /// Whether a namespace is one that no group may put to sleep.
    pub(crate) fn is_protected(&self, namespace: &str) -> bool {
        let resolvers = self.resolver_service.namespace();
        ["kube-system", &self.namespace, resolvers].contains(&namespace)
    }

    /// How many ElastiServices can be managed.
    pub(crate) fn places(&self) -> Pool {
        Pool {
            capacity: self.memory_for_objects() / SERVICE_BYTES,
            share: self.shares.objects,
        }
    }

    fn memory_for_objects(&self) -> usize {
        let usable = |limit: usize| limit.saturating_sub(PROCESS_BYTES).max(limit / 4);
        self.memory_limit.map_or(usize::MAX, usable)
    }
}

/// What a namespace can have even while others use all that they may.
#[derive(Clone, Copy)]
pub struct Shares {
    /// Resolver ports.
    pub ports: usize,
    /// Managed ElastiServices.
    pub objects: usize,
    /// Calls in flight to the API server, in each lane.
    pub api_writes: usize,
}

impl Default for Shares {
    fn default() -> Self {
        Self {
            ports: 100,
            objects: 50,
            api_writes: 2,
        }
    }
}

/// Where the node agents are.
#[derive(Clone)]
pub struct AgentConfig {
    /// The Service that selects them.
    pub service: Key,
    /// The agents' port.
    pub port: u16,
}

/// The settings of the Prometheus trigger.
#[derive(Clone, Default)]
pub struct PrometheusConfig {
    /// The server for triggers that name none.
    pub address: Option<String>,
    /// The Authorization header for the default server and the allowed ones.
    pub authorization: Option<String>,
    /// The only other servers that triggers may name, if any are given.
    pub allowed: Vec<String>,
    /// PEM certificates to trust beside the public roots.
    pub ca_file: Option<PathBuf>,
}

/// A setting cannot be used.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct SetupError(pub(crate) String);
