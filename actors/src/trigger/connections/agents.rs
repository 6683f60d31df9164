//! Asks the node agents who has called a pod.

use super::{alarms::NodeAlarms, pods::WatchedPod};
use crate::{
    config::AgentConfig,
    http::{self, CallError, Network},
};
use elasti_core::connections::Report;
use elasti_core::triggers::Reading;
use elasti_watch::{Feed, PodRef, Slice, fair_queue::FairQueue};
use reqwest::{Client, StatusCode};
use std::{
    cell::RefCell,
    collections::HashMap,
    net::SocketAddr,
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::time::{sleep, timeout};

/// The deadline of one call, with the wait for its turn.
const DEADLINE: Duration = Duration::from_secs(4);
const CALLS_IN_FLIGHT: usize = 32;
/// What each namespace can count on of those.
const SHARE: usize = 2;
/// An agent refuses a new leader until its token has arrived, by way of the ledger.
const ADMISSION_RETRY: Duration = Duration::from_millis(250);
/// A report with the most callers that an agent keeps takes half of this.
const MAX_REPLY_BYTES: usize = 256 << 10;

pub(crate) struct Agents {
    config: AgentConfig,
    slices: Rc<Feed<Slice>>,
    network: Rc<dyn Network>,
    client: Client,
    /// What shows an agent that we are the leader.
    token: Rc<str>,
    turns: FairQueue,
    /// By the agents' addresses, for as long as anyone waits for an alarm there.
    alarms: RefCell<HashMap<SocketAddr, Weak<NodeAlarms>>>,
}

impl Agents {
    pub(crate) fn new(
        config: AgentConfig,
        slices: Rc<Feed<Slice>>,
        network: Rc<dyn Network>,
        token: Rc<str>,
    ) -> Self {
        let client = http::pod_client().pool_max_idle_per_host(0).build();
        Self {
            config,
            slices,
            network,
            client: client.expect("its settings are constants"),
            token,
            turns: FairQueue::new(CALLS_IN_FLIGHT, SHARE),
            alarms: RefCell::default(),
        }
    }

    /// The report of the agent on a pod's node, or the reading that says why there is none.
    pub(crate) async fn report(
        &self,
        namespace: &str,
        pod: &PodRef,
        node: &str,
        alarm: Option<Duration>,
    ) -> Result<Report, Reading> {
        let Some(agent) = self.address_on(node) else {
            let message = format!(
                "no agent is ready on node {node}, which has pod {}; \
                 check the agent's DaemonSet, and the Helm value agent.nodeSelector",
                pod.name
            );
            return Err(Reading::unknown("NoAgent", message));
        };

        let mut is_refused = false;
        let call = async {
            let _turn = self.turns.acquire(namespace).await;
            loop {
                match self.ask(agent, namespace, pod, alarm).await? {
                    Some(report) => return Ok(report),
                    None => is_refused = true,
                }
                sleep(ADMISSION_RETRY).await;
            }
        };
        let outcome = timeout(DEADLINE, call).await;
        let outcome = outcome.unwrap_or(Err(CallError::Silence(DEADLINE)));
        outcome.map_err(|error| {
            let cause = match error {
                CallError::Silence(_) if is_refused => {
                    "it does not know this operator's token".into()
                }
                error => error.to_string(),
            };
            let message = format!(
                "the agent on node {node} cannot be read: {cause}; \
                 check its log, and that the operator may connect to its port"
            );
            Reading::unknown("AgentUnreachable", message)
        })
    }

    /// Ends when the alarm on a pod has gone off. It never does if the pod's node has no agent.
    pub(crate) fn alarm(&self, pod: &WatchedPod) -> impl Future<Output = ()> + use<> {
        let mut nodes = self.alarms.borrow_mut();
        let node = self.address_on(&pod.node).map(|agent| {
            nodes
                .get(&agent)
                .and_then(Weak::upgrade)
                .unwrap_or_else(|| {
                    let request = self
                        .client
                        .get(format!("http://{agent}/alarms"))
                        .bearer_auth(&self.token);
                    let node = Rc::new(NodeAlarms::start(request, self.network.clone()));
                    nodes.retain(|_, node| node.strong_count() > 0);
                    nodes.insert(agent, Rc::downgrade(&node));
                    node
                })
        });
        let uid = pod.uid.clone();
        async move {
            match node {
                Some(node) => node.gone_off(&uid).await,
                None => std::future::pending().await,
            }
        }
    }

    fn address_on(&self, node: &str) -> Option<SocketAddr> {
        let slices = self.slices.members(&self.config.service);
        let mut endpoints = slices.iter().flat_map(|slice| &slice.endpoints);
        let agent =
            endpoints.find(|endpoint| endpoint.ready && endpoint.node.as_deref() == Some(node))?;
        Some(SocketAddr::new(agent.address, self.config.port))
    }

    /// There is no report if the agent refuses our token.
    async fn ask(
        &self,
        agent: SocketAddr,
        namespace: &str,
        pod: &PodRef,
        alarm: Option<Duration>,
    ) -> Result<Option<Report>, CallError> {
        let request = self
            .client
            .get(format!("http://{agent}/activity"))
            .query(&[
                ("namespace", namespace),
                ("pod", &pod.name),
                ("uid", &pod.uid),
            ])
            .query(&[("alarm", alarm.map(|quiet_for| quiet_for.as_secs()))])
            .bearer_auth(&self.token);
        let response = self.network.send(request).await?;
        if response.status() == StatusCode::FORBIDDEN {
            return Ok(None);
        }
        let body = http::limited_body(response.error_for_status()?, MAX_REPLY_BYTES).await?;
        Ok(Some(serde_json::from_slice(&body)?))
    }
}
