//! The operator's flags and environment. The names are KubeElasti's wherever it has the setting.

use crate::programs::logging::LogFlags;
use clap::{ArgAction, Args, builder::BoolishValueParser};
use elasti_actors::{AgentConfig, Config, PrometheusConfig, Recipe, Shares};
use elasti_core::interception::ResolverPlacement;
use elasti_crds::{ElastiGroupSpec, duration};
use elasti_watch::Key;
use std::{collections::BTreeSet, net::IpAddr, ops::RangeInclusive, path::PathBuf, time::Duration};

#[derive(Args)]
#[command(args_override_self = true)]
pub struct Flags {
    /// The namespaces to serve, separated by commas [default: all]
    #[arg(long, env = "WATCH_NAMESPACES", value_name = "LIST")]
    watch_namespaces: Option<String>,
    #[command(flatten)]
    pub logs: LogFlags,
    /// The namespace to serve, if --watch-namespaces is not given
    #[arg(long)]
    watch_namespace: Option<String>,
    /// Act only while holding the Lease, so that several operators may run
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, default_value = "false", default_missing_value = "true")]
    pub leader_elect: bool,
    /// Where to serve /healthz and /readyz
    #[arg(long, default_value = ":8081")]
    pub health_probe_bind_address: String,
    /// Where else to serve /metrics; 0 for nowhere
    #[arg(long, default_value = ":8080")]
    pub metrics_bind_address: String,
    /// The port of /metrics and /informer/incoming-request
    #[arg(long, env = "ELASTI_OPERATOR_PORT", default_value_t = 8013)]
    pub port: u16,
    /// This pod's name, under which it holds the Lease
    #[arg(long, env = "POD_NAME")]
    pub pod_name: Option<String>,
    /// The operator's namespace [default: the pod's]
    #[arg(long, env = "ELASTI_OPERATOR_NAMESPACE")]
    operator_namespace: Option<String>,
    /// The resolvers' namespace [default: the operator's]
    #[arg(long, env = "ELASTI_RESOLVER_NAMESPACE")]
    resolver_namespace: Option<String>,
    /// The Service that selects the resolvers
    #[arg(
        long,
        env = "ELASTI_RESOLVER_SERVICE_NAME",
        default_value = "elasti-resolver-service"
    )]
    resolver_service: String,
    /// The resolvers' admin port
    #[arg(long, env = "ELASTI_RESOLVER_PORT", default_value_t = 8013)]
    resolver_port: u16,
    /// The resolvers run on every node, so Services with a Local traffic policy may sleep
    #[arg(long, env = "RESOLVER_DAEMON_SET", value_parser = BoolishValueParser::new())]
    resolver_daemon_set: bool,
    /// The resolver ports to hand out
    #[arg(long, env = "RESOLVER_PORT_RANGE", default_value = "10000-32767", value_parser = range)]
    resolver_port_range: RangeInclusive<u16>,
    /// The pause between two readings of a trigger
    #[arg(long, env = "POLLING_INTERVAL", default_value = "30s")]
    polling_interval: String,
    /// How long the resolvers are published before a scale-down
    #[arg(long, env = "SETTLE_TIME", default_value = "5s", value_parser = duration::parse)]
    settle_time: Duration,
    /// The seconds for which the resolvers hold a caller, unless spec.wake.timeout says otherwise
    #[arg(long, env = "REQ_TIMEOUT", default_value_t = 600)]
    req_timeout: u32,
    /// How long a connection through a resolver may carry nothing and still keep a workload awake
    #[arg(long, env = "QUIET_CONNECTION_TIME", default_value = "15m", value_parser = period)]
    quiet_connection_time: Duration,
    /// Three sleeps in a row that a caller ends sooner than this are a wake loop; 0 for never
    #[arg(long, env = "SHORTEST_SLEEP", default_value = "30s", value_parser = period)]
    shortest_sleep: Duration,
    /// How long a resolver port that has been given up stays unused
    #[arg(long, env = "PORT_REST_TIME", default_value = "10m", value_parser = period)]
    port_rest_time: Duration,
    /// How often everything is checked for drift
    #[arg(long, env = "RESYNC_INTERVAL", default_value = "5m", value_parser = duration::parse)]
    resync_interval: Duration,
    /// Whether our endpoints refer to the resolver pods
    #[arg(long, env = "SLICE_TARGET_REF", action = ArgAction::Set, default_value = "true", value_parser = BoolishValueParser::new())]
    slice_target_ref: bool,
    /// Give each Service a private twin for the resolvers to dial
    #[arg(long, env = "PRIVATE_SERVICES", value_parser = BoolishValueParser::new())]
    private_services: bool,
    /// How to put to sleep the kinds that another operator owns, as a JSON list
    #[arg(long, env = "SLEEP_RECIPES", default_value = "", value_parser = Recipe::parse_all)]
    sleep_recipes: Recipes,
    /// Whether groups take CronJobs, which needs the right to list and patch those
    #[arg(long, env = "CRON_JOBS", action = ArgAction::Set, default_value = "true", value_parser = BoolishValueParser::new())]
    cron_jobs: bool,
    /// The spec, as JSON, of the group for a namespace's sleep-after label. The label sets its cooldownPeriod
    #[arg(long, env = "GROUP_DEFAULTS", default_value = "{}", value_parser = group_spec)]
    group_defaults: ElastiGroupSpec,
    /// Keep daily totals of what each namespace has reserved and saved, in ConfigMaps
    #[arg(long, env = "KEEP_RECORD", value_parser = BoolishValueParser::new())]
    keep_record: bool,
    /// The Prometheus for triggers that name none
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_SERVER_ADDRESS",
        hide_env_values = true
    )]
    prometheus_address: Option<String>,
    /// The Authorization header for it, and for the allowed servers
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_AUTHORIZATION_HEADER",
        hide_env_values = true
    )]
    prometheus_authorization: Option<String>,
    /// The only other servers that triggers may name, as host, host:port or https://host, separated by commas
    #[arg(
        long,
        env = "PROMETHEUS_TRIGGER_ALLOWED_SERVER_ADDRESSES",
        value_delimiter = ','
    )]
    prometheus_allowed: Vec<String>,
    /// PEM certificates to trust for Prometheus, beside the public roots
    #[arg(long, env = "PROMETHEUS_TRIGGER_CA_FILE")]
    prometheus_ca_file: Option<PathBuf>,
    /// Whether the traffic trigger checks kubelets' certificates against the cluster's CA
    #[arg(long, env = "VERIFY_KUBELET", action = ArgAction::Set, default_value = "true", value_parser = BoolishValueParser::new())]
    verify_kubelet: bool,
    /// The Service that selects the node agents [default: there are none]
    #[arg(long, env = "ELASTI_AGENT_SERVICE_NAME")]
    agent_service: Option<String>,
    /// The agents' port
    #[arg(long, env = "ELASTI_AGENT_PORT", default_value_t = 8013)]
    agent_port: u16,
    /// This pod's addresses, separated by commas
    #[arg(long, env = "POD_IPS", value_delimiter = ',')]
    pod_ips: Vec<IpAddr>,
    /// The container's memory limit, in bytes [default: none]
    #[arg(long, env = "MEMORY_LIMIT")]
    memory_limit: Option<usize>,
    /// The resolver ports that each namespace can count on
    #[arg(long, env = "SHARE_PORTS", default_value_t = Shares::default().ports)]
    share_ports: usize,
    /// The ElastiServices that each namespace can count on having managed
    #[arg(long, env = "SHARE_OBJECTS", default_value_t = Shares::default().objects)]
    share_objects: usize,
    /// The calls to the API server that each namespace can count on having in flight
    #[arg(long, env = "SHARE_API_WRITES", default_value_t = Shares::default().api_writes)]
    share_api_writes: usize,
    /// Mirror workloads' NetworkPolicies onto the pods that have this policy's matchLabels, in the resolvers' namespace
    #[arg(long, env = "MIRROR_POLICY", value_name = "NAME")]
    mirror_policy: Option<String>,
    /// Run spec.template, under the ValidatingAdmissionPolicy and binding that have this name
    #[arg(long, env = "TEMPLATE_POLICY", value_name = "NAME")]
    template_policy: Option<String>,
    #[arg(long, hide = true)]
    zap_log_level: Option<String>,
    /// KubeElasti's flags that have no effect here.
    #[arg(long = "metrics-secure", hide = true, action = ArgAction::Append, num_args = 0..=1)]
    #[arg(aliases = ["enable-http2", "zap-devel", "zap-encoder", "zap-stacktrace-level", "zap-time-encoding"])]
    _ignored: Vec<String>,
}

/// Under its own name, clap would take a list for a flag that may be repeated.
type Recipes = Vec<Recipe>;

#[derive(Debug, thiserror::Error)]
#[error("{0}; correct the Helm value groups.defaults")]
struct BadGroupDefaults(serde_json::Error);

fn group_spec(text: &str) -> Result<ElastiGroupSpec, BadGroupDefaults> {
    serde_json::from_str(text).map_err(BadGroupDefaults)
}

fn period(text: &str) -> Result<Duration, &'static str> {
    duration::parse_period(text).ok_or("write seconds, or a duration such as 30s, 15m or 2h")
}

fn range(text: &str) -> Result<RangeInclusive<u16>, &'static str> {
    let ends = text
        .split_once('-')
        .and_then(|(first, last)| Some((first.trim().parse().ok()?, last.trim().parse().ok()?)));
    let range = ends
        .map(|(first, last)| first..=last)
        .filter(|range| !range.is_empty() && *range.start() >= 1024);
    range.ok_or("write two ports from 1024 up, as in 10000-32767")
}

impl Flags {
    /// The namespaces to serve, separated by commas. An empty list means all.
    pub fn namespaces(&self) -> &str {
        let list = self
            .watch_namespaces
            .as_deref()
            .filter(|list| !list.trim().is_empty());
        list.or(self.watch_namespace.as_deref()).unwrap_or_default()
    }

    /// The addresses on which to serve the admin routes, each once.
    pub fn admin_addresses(&self) -> BTreeSet<String> {
        let addresses = [
            format!(":{}", self.port),
            self.health_probe_bind_address.clone(),
            self.metrics_bind_address.clone(),
        ];
        addresses
            .into_iter()
            .filter(|address| !["", "0"].contains(&address.as_str()))
            .collect()
    }

    /// The level that `--zap-log-level` asks for. Its numbers are degrees of debug.
    pub fn zap_level(&self) -> Option<&'static str> {
        self.zap_log_level.as_deref().map(|level| match level {
            "info" => "info",
            "error" | "panic" => "error",
            _ => "info,elasti=debug,elasti_actors=debug",
        })
    }

    pub fn config(&self, default_namespace: &str) -> Config {
        let namespace = self
            .operator_namespace
            .as_deref()
            .unwrap_or(default_namespace);
        // KubeElasti falls back too, and one of its charts passes a bare 30.
        let polling_interval = duration::parse(&self.polling_interval).unwrap_or_else(|error| {
            tracing::warn!("POLLING_INTERVAL {error}; using 30s");
            Duration::from_secs(30)
        });
        Config {
            namespace: namespace.into(),
            resolver_service: Key::new(
                self.resolver_namespace.as_deref().unwrap_or(namespace),
                &self.resolver_service,
            ),
            resolver_port: self.resolver_port,
            resolver_placement: match self.resolver_daemon_set {
                true => ResolverPlacement::EveryNode,
                false => ResolverPlacement::SomeNodes,
            },
            ports: self.resolver_port_range.clone(),
            polling_interval,
            settle: self.settle_time,
            wake_timeout: Duration::from_secs(self.req_timeout.into()),
            quiet_connection_time: self.quiet_connection_time,
            shortest_sleep: self.shortest_sleep,
            port_rest_time: self.port_rest_time,
            resync: self.resync_interval,
            target_ref: self.slice_target_ref,
            private_services: self.private_services,
            recipes: self.sleep_recipes.clone(),
            cron_jobs: self.cron_jobs,
            group_defaults: self.group_defaults.clone(),
            verify_kubelet: self.verify_kubelet,
            agent: self.agent_service.as_deref().map(|name| AgentConfig {
                service: Key::new(namespace, name),
                port: self.agent_port,
            }),
            own_addresses: self.pod_ips.clone(),
            memory_limit: self.memory_limit,
            shares: Shares {
                ports: self.share_ports,
                objects: self.share_objects,
                api_writes: self.share_api_writes,
            },
            mirror_policy: self.mirror_policy.clone(),
            template_policy: self.template_policy.clone(),
            keeps_record: self.keep_record,
            releasing: false,
            only: None,
            prometheus: PrometheusConfig {
                address: self.prometheus_address.clone(),
                authorization: self.prometheus_authorization.clone(),
                allowed: self.prometheus_allowed.clone(),
                ca_file: self.prometheus_ca_file.clone(),
            },
        }
    }
}
