//! Tries everyone whom the operator calls, for `elasti doctor`.

use crate::{
    config::Config,
    http::{self, Network},
    metrics::METRICS,
    trigger::TriggerClients,
};
use elasti_crds::{
    checkup::{Checkup, MAX_KUBELETS, MAX_PEERS, Trial},
    names::is_object_name,
};
use elasti_watch::{Feed, Key, Slice};
use futures_util::{StreamExt, future::join_all, stream};
use std::{collections::BTreeMap, net::SocketAddr, rc::Rc, time::Duration};

const DEADLINE: Duration = Duration::from_secs(3);
const CALLS_IN_FLIGHT: usize = 64;

/// Makes checkups. It works on a standby too.
pub struct Checker {
    resolvers: Peers,
    agents: Option<Peers>,
    slices: Rc<Feed<Slice>>,
    network: Rc<dyn Network>,
    triggers: Rc<TriggerClients>,
}

/// The pods of one of Elasti's own Services.
struct Peers {
    service: Key,
    admin_port: u16,
}

impl Checker {
    pub(crate) fn new(
        config: &Config,
        slices: Rc<Feed<Slice>>,
        network: Rc<dyn Network>,
        triggers: Rc<TriggerClients>,
    ) -> Self {
        Self {
            resolvers: Peers {
                service: config.resolver_service.clone(),
                admin_port: config.resolver_port,
            },
            agents: config.agent.clone().map(|agent| Peers {
                service: agent.service,
                admin_port: agent.port,
            }),
            slices,
            network,
            triggers,
        }
    }

    /// Tries the resolvers, the agents, the default Prometheus, and the kubelets of `nodes`.
    pub async fn check(&self, nodes: &[String]) -> Checkup {
        let nodes = nodes.iter().filter(|node| is_object_name(node));
        let kubelets = nodes.take(MAX_KUBELETS).map(async |node| Trial {
            name: node.clone(),
            failure: self.triggers.try_kubelet(node).await,
        });
        let (resolvers, agents, kubelets, prometheus) = tokio::join!(
            self.try_peers(Some(&self.resolvers)),
            self.try_peers(self.agents.as_ref()),
            join_all(kubelets),
            self.triggers.try_prometheus(),
        );
        Checkup {
            version: env!("CARGO_PKG_VERSION").into(),
            resolvers_heard: METRICS.resolvers.get().try_into().unwrap_or(0),
            resolvers,
            agents,
            kubelets,
            has_uptime_series: prometheus
                .as_ref()
                .is_some_and(|trial| trial.has_uptime_series),
            prometheus: prometheus.map(|trial| Trial {
                name: trial.origin,
                failure: trial.failure,
            }),
        }
    }

    async fn try_peers(&self, peers: Option<&Peers>) -> Vec<Trial> {
        let Some(peers) = peers else {
            return Vec::new();
        };
        // A dual-stack pod is listed twice.
        let mut addresses = BTreeMap::new();
        for slice in self.slices.members(&peers.service) {
            for endpoint in slice.endpoints.iter().filter(|endpoint| endpoint.ready) {
                let Some(pod) = &endpoint.pod else { continue };
                let first = addresses.entry(pod.name.to_string());
                let lowest = first.or_insert(endpoint.address);
                *lowest = endpoint.address.min(*lowest);
            }
        }

        let client = http::pod_client().timeout(DEADLINE).build();
        let client = client.expect("its settings are constants");
        let try_one = async |(name, address)| {
            let address = SocketAddr::new(address, peers.admin_port);
            let request = client.get(format!("http://{address}/healthz"));
            let failure = self
                .network
                .send(request)
                .await
                .err()
                .map(|error| error.to_string());
            Trial { name, failure }
        };
        let trials = stream::iter(addresses).take(MAX_PEERS).map(try_one);
        trials.buffered(CALLS_IN_FLIGHT).collect().await
    }
}
