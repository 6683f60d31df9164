//! Asks kubelets for their pods' received bytes: once for each node and polling interval, however
//! many ElastiServices are asking.

use super::kubelet_summary::{self, Counters};
use crate::{
    cluster::{self, ApiClient, nodes},
    config::{Config, SetupError},
    http::{self, CallError, Network},
    metrics::METRICS,
    trigger::shared_calls::{Backend, SharedCalls},
};
use elasti_core::triggers::Reading;
use elasti_watch::text::root_cause;
use futures_util::{FutureExt, future::LocalBoxFuture};
use reqwest::{Certificate, Client, StatusCode};
use std::{io, rc::Rc, time::Duration};
use tokio::{sync::Semaphore, time::timeout};

const SERVICE_ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The deadline of one call, and separately of the wait for its turn.
const DEADLINE: Duration = Duration::from_secs(8);
const CALLS_IN_FLIGHT: usize = 8;
/// A node with 250 pods sends about a tenth of this.
const MAX_REPLY_BYTES: usize = 8 << 20;

pub(crate) struct Kubelets(SharedCalls<Nodes>);

impl Kubelets {
    pub(crate) fn start(
        config: &Config,
        api: ApiClient,
        network: Rc<dyn Network>,
    ) -> Result<Self, SetupError> {
        let cluster_ca = std::fs::read(format!("{SERVICE_ACCOUNT}/ca.crt")).unwrap_or_default();
        let client = http::pod_client()
            .tls_certs_only(Certificate::from_pem_bundle(&cluster_ca).unwrap_or_default())
            .tls_danger_accept_invalid_certs(!config.verify_kubelet)
            .timeout(DEADLINE)
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| SetupError(root_cause(&error)))?;
        let nodes = Nodes {
            api,
            network,
            client,
            limit: Rc::new(Semaphore::new(CALLS_IN_FLIGHT)),
            polling_interval: config.polling_interval,
        };
        Ok(Self(SharedCalls::start("kubelets", nodes)))
    }

    /// A node's counters, or the reading that says why they are unknown.
    pub(crate) async fn counters(&self, node: &str) -> Result<Rc<Counters>, Reading> {
        let answer = self.0.ask(node.into()).await;
        let answer = answer.unwrap_or(Err(Unreadable::Interrupted));
        answer.map_err(|cause| {
            let message = format!(
                "the kubelet of node {node} cannot be read: {cause}; {}",
                cause.fix()
            );
            Reading::unknown("KubeletUnreachable", message)
        })
    }
}

/// Why a kubelet's counters are unknown.
#[derive(Clone, Debug, thiserror::Error)]
enum Unreadable {
    #[error("the call was interrupted")]
    Interrupted,
    #[error(transparent)]
    Node(#[from] cluster::Error),
    #[error("there is no token: {0}")]
    NoToken(io::ErrorKind),
    #[error(transparent)]
    Call(#[from] CallError),
}

impl Unreadable {
    fn fix(&self) -> &'static str {
        match self {
            // Only the words of the TLS library's error reach us.
            Self::Call(CallError::Transport(cause)) if cause.contains("certificate") => {
                "have the cluster's CA sign kubelet certificates, \
                 or set the Helm value elastiController.trafficTrigger.verifyKubelet to false"
            }
            Self::Node(cluster::Error::Refused(_))
            | Self::Call(CallError::Status(StatusCode::FORBIDDEN)) => {
                "set the Helm value elastiController.trafficTrigger.enabled to true"
            }
            _ => "check that the operator may connect to the kubelet's port",
        }
    }
}

#[derive(Clone)]
struct Nodes {
    api: ApiClient,
    network: Rc<dyn Network>,
    client: Client,
    limit: Rc<Semaphore>,
    polling_interval: Duration,
}

impl Nodes {
    async fn read_summary(self, node: Box<str>) -> Result<Rc<Counters>, Unreadable> {
        let permit = timeout(DEADLINE, self.limit.acquire()).await;
        let _permit = permit.map_err(|_| CallError::Queued)?;
        let address = nodes::kubelet_address(&self.api, &node).await?;
        // The file is replaced as the token is renewed, so it is read each time.
        let token = std::fs::read_to_string(format!("{SERVICE_ACCOUNT}/token"))
            .map_err(|error| Unreadable::NoToken(error.kind()))?;

        METRICS.kubelet_calls.inc();
        let request = self
            .client
            .get(format!("https://{address}/stats/summary"))
            .bearer_auth(token.trim());
        let response = self
            .network
            .send(request)
            .await?
            .error_for_status()
            .map_err(CallError::from)?;
        let body = http::limited_body(response, MAX_REPLY_BYTES).await?;
        let counters = kubelet_summary::parse(&body)
            .ok_or_else(|| CallError::Malformed("it is not a summary".into()))?;
        Ok(Rc::new(counters))
    }
}

impl Backend for Nodes {
    type Question = Box<str>;
    type Answer = Result<Rc<Counters>, Unreadable>;

    fn call(&mut self, node: &Box<str>) -> LocalBoxFuture<'static, Self::Answer> {
        self.clone().read_summary(node.clone()).boxed_local()
    }

    /// A little short of the interval, so that a lone poller never gets the same answer twice.
    fn reuse_for(&self, _: &Box<str>) -> Duration {
        self.polling_interval.mul_f64(0.98)
    }
}
