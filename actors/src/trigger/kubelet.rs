//! Asks kubelets for their pods' received bytes: once for each node and period, however many services are asking.

use super::{Reading, SetupError};
use crate::{
    cluster::Cluster,
    http::{self, root_cause},
    metrics::METRICS,
};
use elasti_core::traffic::Counter;
use futures_util::{
    FutureExt,
    future::{LocalBoxFuture, Shared},
};
use k8s_openapi::jiff::Timestamp;
use reqwest::{Certificate, Client};
use serde::Deserialize;
use std::{cell::RefCell, collections::HashMap, rc::Rc, time::Duration};
use tokio::{
    sync::Semaphore,
    time::{Instant, timeout},
};

const ACCOUNT: &str = "/var/run/secrets/kubernetes.io/serviceaccount";
/// The deadline of one call, and separately of the wait for its turn.
const DEADLINE: Duration = Duration::from_secs(8);
const CALLS: usize = 8;
/// A node with 250 pods sends about a tenth of this.
const REPLY_BYTES: usize = 8 << 20;
/// A counter that its node has not refreshed for this long says nothing of now.
const STALE: Duration = Duration::from_secs(90);

type Answer = Result<Rc<Counters>, Reading>;
type Call = Shared<LocalBoxFuture<'static, Answer>>;

/// One node's counters, by pod UID.
pub(crate) struct Counters(HashMap<Box<str>, Counter>);

impl Counters {
    pub(super) fn of(&self, uid: &str) -> Option<Counter> {
        self.0.get(uid).copied()
    }
}

pub(crate) struct Kubelets {
    client: Client,
    period: Duration,
    turns: Rc<Semaphore>,
    calls: RefCell<HashMap<Box<str>, (Instant, Call)>>,
}

impl Kubelets {
    pub(crate) fn new(period: Duration, verify: bool) -> Result<Self, SetupError> {
        let roots = std::fs::read(format!("{ACCOUNT}/ca.crt"))
            .ok()
            .and_then(|pem| Certificate::from_pem_bundle(&pem).ok());
        let builder = http::pod_client()
            .tls_certs_only(roots.unwrap_or_default())
            .tls_danger_accept_invalid_certs(!verify);
        let client = builder
            .timeout(DEADLINE)
            .pool_max_idle_per_host(0)
            .build()
            .map_err(|error| SetupError(root_cause(&error)))?;
        Ok(Self {
            client,
            period,
            turns: Rc::new(Semaphore::new(CALLS)),
            calls: RefCell::default(),
        })
    }

    pub(super) fn counters(&self, cluster: &Cluster, node: &str) -> Call {
        let mut calls = self.calls.borrow_mut();
        // A little short of the period, so that a lone poller never gets the same answer twice.
        let fresh = |(at, _): &(Instant, Call)| at.elapsed() < self.period.mul_f64(0.98);
        if !calls.get(node).is_some_and(fresh) {
            calls.retain(|_, call| fresh(call));
            let call = ask(
                self.client.clone(),
                cluster.clone(),
                self.turns.clone(),
                node.into(),
            )
            .boxed_local()
            .shared();
            calls.insert(node.into(), (Instant::now(), call));
        }
        calls[node].1.clone()
    }
}

async fn ask(client: Client, cluster: Cluster, turns: Rc<Semaphore>, node: String) -> Answer {
    let failed = |cause: String| {
        let fix = match &cause {
            cause if cause.contains("certificate") => {
                "have the cluster's CA sign kubelet certificates, or set the Helm value elastiController.trafficTrigger.verifyKubelet to false"
            }
            cause if cause.to_lowercase().contains("forbidden") => {
                "set the Helm value elastiController.trafficTrigger.enabled to true"
            }
            _ => "check that the operator may connect to the kubelet's port",
        };
        Reading::unknown(
            "KubeletUnreachable",
            format!("the kubelet of node {node} cannot be read: {cause}; {fix}"),
        )
    };
    let _turn = timeout(DEADLINE, turns.acquire())
        .await
        .map_err(|_| failed("earlier calls are still waiting".into()))?;
    let address = cluster
        .kubelet_address(&node)
        .await
        .map_err(|error| failed(error.to_string()))?;
    // The file is replaced as the token is renewed.
    let token = std::fs::read_to_string(format!("{ACCOUNT}/token"))
        .map_err(|error| failed(format!("there is no token: {error}")))?;
    METRICS.kubelet_calls.inc();
    let request = client
        .get(format!("https://{address}/stats/summary"))
        .bearer_auth(token.trim());
    let body = async { http::body(request.send().await?.error_for_status()?, REPLY_BYTES).await };
    let body = body
        .await
        .map_err(|error| failed(root_cause(&error.without_url())))?
        .ok_or_else(|| failed("its reply is over 8 MiB".into()))?;
    parse(&body)
        .map(Rc::new)
        .ok_or_else(|| failed("its reply is not a summary".into()))
}

fn parse(body: &[u8]) -> Option<Counters> {
    #[derive(Deserialize)]
    struct Summary {
        pods: Vec<Pod>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Pod {
        pod_ref: Reference,
        network: Option<Network>,
    }
    #[derive(Deserialize)]
    struct Reference {
        uid: Box<str>,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Network {
        time: Option<Box<str>>,
        rx_bytes: Option<u64>,
        #[serde(default)]
        interfaces: Vec<Network>,
    }
    let counter = |pod: Pod| {
        let network = pod.network?;
        // The default interface is eth0. A pod that has none by that name is counted on all of its own.
        let bytes = network.rx_bytes.or(network
            .interfaces
            .iter()
            .filter_map(|it| it.rx_bytes)
            .reduce(u64::saturating_add))?;
        let at: Timestamp = network.time?.parse().ok()?;
        let fresh = Timestamp::now().duration_since(at).unsigned_abs() < STALE;
        fresh.then(|| {
            (
                pod.pod_ref.uid,
                Counter {
                    at: at.as_duration().unsigned_abs(),
                    bytes,
                },
            )
        })
    };
    Some(Counters(
        serde_json::from_slice::<Summary>(body)
            .ok()?
            .pods
            .into_iter()
            .filter_map(counter)
            .collect(),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_a_fresh_count_is_a_counter() {
        let now = Timestamp::now().to_string();
        let summary = json!({"pods": [
            {"podRef": {"uid": "plain"}, "network": {"time": now, "rxBytes": 5}},
            {"podRef": {"uid": "renamed"}, "network": {"time": now, "interfaces": [{"rxBytes": 1}, {"rxBytes": 2}]}},
            {"podRef": {"uid": "stale"}, "network": {"time": "2020-01-01T00:00:00Z", "rxBytes": 5}},
            {"podRef": {"uid": "uncounted"}, "network": {"time": now}},
            {"podRef": {"uid": "starting"}},
        ]});
        let counters = parse(summary.to_string().as_bytes()).unwrap();
        let bytes = ["plain", "renamed", "stale", "uncounted", "starting"]
            .map(|uid| counters.of(uid).map(|it| it.bytes));
        assert_eq!(bytes, [Some(5), Some(3), None, None, None]);
    }
}
