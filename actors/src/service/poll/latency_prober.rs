//! The latency autoscaler's probes. They go only to pods that are ready, at their own addresses,
//! so they neither wake a workload nor pass through a resolver.

use crate::{
    http::{self, CallError, Network},
    runtime::job::Job,
    service::{
        observe::{
            observation::{Failure, LatencyState, ListedPod},
            service_state::ServiceState,
        },
        settings::{LONGEST_PROBE, LatencySettings},
    },
};
use elasti_core::{State, latency::median};
use elasti_watch::{Listener, PodCheck, PodLookups, fair_queue::FairQueue};
use futures_util::future::join_all;
use std::{net::SocketAddr, rc::Rc, time::Duration};
use tokio::time::{Instant, timeout};

/// The time from one round of probes to the next.
pub(crate) const PERIOD: Duration = Duration::from_secs(1);
const PODS_PER_ROUND: usize = 5;
/// The most probes in flight, for all ElastiServices together.
const PROBES_IN_FLIGHT: usize = 64;

/// The time until a pod's answer begins, or why it gave none that counts.
type Probe = Result<Duration, ProbeError>;

#[derive(Debug, thiserror::Error)]
enum ProbeError {
    #[error("an EndpointSlice lists an address that no pod of the Service has")]
    NotAPod,
    #[error("it fails with {0}")]
    Call(#[from] CallError),
    #[error("the answer is HTTP {0}")]
    Status(u16),
}

/// Sends the probes. Each opens a connection, as a new caller would.
#[derive(Clone)]
pub(crate) struct LatencyClient {
    network: Rc<dyn Network>,
    client: reqwest::Client,
    pod_lookups: Rc<PodLookups>,
    queue: FairQueue,
}

impl LatencyClient {
    pub(crate) fn new(network: Rc<dyn Network>, pod_lookups: Rc<PodLookups>) -> Self {
        let client = http::pod_client().pool_max_idle_per_host(0).build();
        Self {
            network,
            pod_lookups,
            queue: FairQueue::new(PROBES_IN_FLIGHT, PODS_PER_ROUND),
            client: client.expect("its settings are constants"),
        }
    }

    /// A probe that times out counts as having taken that long.
    async fn probe(&self, pod: &ListedPod, check: &PodCheck, path: &str, limit: Duration) -> Probe {
        if !check.allows(&pod.reference, pod.address.ip()).await {
            return Err(ProbeError::NotAPod);
        }
        let url = format!("http://{}/{path}", pod.address);
        let _permit = self.queue.acquire(pod.service.namespace()).await;
        let began = Instant::now();
        let Ok(outcome) = timeout(limit, self.network.send(self.client.get(url))).await else {
            return Ok(limit);
        };
        match outcome?.status().as_u16() {
            ..400 => Ok(began.elapsed()),
            status => Err(ProbeError::Status(status)),
        }
    }
}

/// The prober exists while the spec has a latency autoscaler for a managed workload.
pub(crate) struct LatencyProber {
    pod_check: Option<Rc<PodCheck>>,
    failure: Option<Failure>,
    next_round: Instant,
    running: Option<Job<Vec<Probe>>>,
}

impl LatencyProber {
    pub(crate) fn new() -> Self {
        Self {
            pod_check: None,
            failure: None,
            next_round: Instant::now(),
            running: None,
        }
    }

    /// Takes in the running round, if it has ended.
    pub(crate) fn collect(&mut self, state: &mut State) {
        let Some(probes) = Job::collect(&mut self.running) else {
            return;
        };
        let latency = median(probes.iter().map(|probe| probe.as_ref().ok().copied()));
        state.record_latency(latency);

        let cause = probes
            .into_iter()
            .find_map(Result::err)
            .filter(|_| latency.is_none());
        self.failure = cause.map(|cause| match self.failure.take() {
            Some(earlier) => Failure {
                rounds: earlier.rounds + 1,
                ..earlier
            },
            None => Failure {
                cause: cause.to_string().into(),
                rounds: 1,
            },
        });
    }

    pub(crate) fn observe(
        &self,
        settings: &LatencySettings,
        services: &[ServiceState],
    ) -> LatencyState {
        LatencyState {
            pods: services
                .iter()
                .find_map(|service| ready_pods(service, settings)),
            failure: self.failure.clone(),
        }
    }

    pub(crate) fn pause(&mut self) {
        self.failure = None;
        self.running = None;
    }

    /// Starts a round if one is due. Otherwise returns when one will be.
    pub(crate) fn advance(
        &mut self,
        settings: &LatencySettings,
        pods: &[ListedPod],
        client: &LatencyClient,
        listener: &Rc<dyn Listener>,
    ) -> Option<Instant> {
        if self.running.is_some() {
            return None;
        }
        if Instant::now() < self.next_round {
            return Some(self.next_round);
        }
        self.next_round = Instant::now() + PERIOD;

        let chosen = fastrand::choose_multiple(pods.iter().cloned(), PODS_PER_ROUND);
        let Some(ListedPod { service, .. }) = chosen.first() else {
            self.running = Some(Job::spawn(async { Vec::new() }, listener));
            return None;
        };
        self.pod_check.take_if(|check| check.service() != service);
        let new_check = || PodCheck::new(client.pod_lookups.clone(), service.clone());
        let check = self.pod_check.get_or_insert_with(new_check).clone();

        let path = settings.path.clone();
        let limit = (settings.bounds.up_above * 2).clamp(PERIOD, LONGEST_PROBE);
        let client = client.clone();
        let round = async move {
            join_all(
                chosen
                    .iter()
                    .map(|pod| client.probe(pod, &check, &path, limit)),
            )
            .await
        };
        self.running = Some(Job::spawn(round, listener));
        None
    }
}

/// One address for each ready pod, unless the Service lacks the port to probe.
fn ready_pods(service: &ServiceState, settings: &LatencySettings) -> Option<Vec<ListedPod>> {
    let public = service.public.as_ref()?;
    let port_name = &settings.port_of(public)?.name;
    let ipv6 = public.prefers_ipv6().unwrap_or(false);

    let mut pods = Vec::new();
    for slice in service.pod_slices() {
        let Some(port) = slice.port(port_name) else {
            continue;
        };
        let ready = slice
            .endpoints
            .iter()
            .filter(|endpoint| endpoint.ready && endpoint.address.is_ipv6() == ipv6);
        pods.extend(ready.filter_map(|endpoint| {
            Some(ListedPod {
                service: service.key.clone(),
                reference: endpoint.pod.clone()?,
                address: SocketAddr::new(endpoint.address, port),
            })
        }));
    }
    Some(pods)
}
