//! The administrator's settings.

use elasti_watch::Key;
use std::{ops::RangeInclusive, path::PathBuf, time::Duration};

/// The settings of one installation.
#[derive(Clone)]
pub struct Config {
    /// The operator's own namespace, where it keeps the port cursor.
    pub namespace: String,
    /// The Service that selects the resolvers.
    pub resolver_service: Key,
    /// The resolvers' admin port.
    pub resolver_port: u16,
    /// The resolver ports to hand out.
    pub ports: RangeInclusive<u16>,
    /// The pause between two readings of a trigger.
    pub polling_interval: Duration,
    /// How long the resolvers are published before a scale-down.
    pub settle: Duration,
    /// How often every actor decides again although nothing has changed.
    pub resync: Duration,
    /// Whether our endpoints have a `targetRef` to the resolver's pod.
    pub target_ref: bool,
    /// Whether each Service gets a private twin for the resolvers to dial.
    pub private_services: bool,
    /// The Prometheus trigger's defaults and limits.
    pub prometheus: PrometheusConfig,
    /// Whether the traffic trigger checks kubelets' certificates.
    pub verify_kubelet: bool,
    /// Whether to hand every workload back, as if each ElastiService were being deleted.
    pub releasing: bool,
}

impl Config {
    /// The defaults, for an installation in `namespace`.
    pub fn new(namespace: &str) -> Self {
        Self {
            namespace: namespace.into(),
            resolver_service: Key::new(namespace, "elasti-resolver-service"),
            resolver_port: 8013,
            ports: 10_000..=32_767,
            polling_interval: Duration::from_secs(30),
            settle: Duration::from_secs(5),
            resync: Duration::from_secs(300),
            target_ref: true,
            private_services: false,
            prometheus: PrometheusConfig::default(),
            verify_kubelet: true,
            releasing: false,
        }
    }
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
