//! Early release: runs a starting pod's own probes, because Kubernetes runs them only once a
//! period.

use super::pod_probe::ProbeClient;
use crate::admission::Account;
use elasti_crds::{ProbeProtocol, StartingPod};
use elasti_watch::{Endpoint, Listener, PodCheck, PodRef, task::Task};
use std::{net::IpAddr, rc::Rc, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

/// The pause between two tries is half a percent of the time waited so far, within these bounds.
const SHORTEST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// PostgreSQL forks a process, and logs a line, for each try.
const SHORTEST_POSTGRES_PAUSE: Duration = Duration::from_millis(25);
/// A pod that has had no caller for this long is left in peace.
const UNWANTED_AFTER: Duration = Duration::from_secs(1);
/// The operator lists no more than this, but a tenant can write the status too.
const MAX_PODS: usize = 4;
const MAX_PROBES: usize = 16;

/// The pods of one workload that are being probed.
#[derive(Default)]
pub(crate) struct EarlyRelease(Vec<ProbedPod>);

struct ProbedPod {
    pod: StartingPod,
    passing: watch::Receiver<bool>,
    _prober: Task,
}

impl EarlyRelease {
    /// Whether an endpoint's pod passes all its probes now.
    pub(crate) fn has_passed(&self, endpoint: &Endpoint) -> bool {
        self.0
            .iter()
            .any(|probed| is_of(endpoint, &probed.pod) && *probed.passing.borrow())
    }

    /// Probes each of `pods` for as long as it has an address and is not ready. `route` is told
    /// whenever one starts or stops passing.
    pub(crate) fn follow(
        &mut self,
        pods: &[StartingPod],
        endpoints: &[&Endpoint],
        client: &ProbeClient,
        account: &Rc<Account>,
        pod_check: &Rc<PodCheck>,
        route: &Rc<dyn Listener>,
    ) {
        let mut earlier = std::mem::take(&mut self.0);
        for pod in pods.iter().take(MAX_PODS) {
            // One family's slice may say ready before the other's does.
            let unready = endpoints
                .iter()
                .filter(|endpoint| is_of(endpoint, pod) && !endpoint.ready);
            let Some(Endpoint {
                address,
                pod: Some(reference),
                ..
            }) = unready.min_by_key(|endpoint| endpoint.address)
            else {
                continue;
            };

            let running = earlier.extract_if(.., |probed| probed.pod == *pod).next();
            self.0.push(running.unwrap_or_else(|| {
                let (result, passing) = watch::channel(false);
                let prober = Prober {
                    pod: pod.clone(),
                    address: *address,
                    reference: reference.clone(),
                    pod_check: pod_check.clone(),
                    client: client.clone(),
                    account: account.clone(),
                    result,
                    route: route.clone(),
                };
                ProbedPod {
                    pod: pod.clone(),
                    passing,
                    _prober: Task::spawn(prober.run()),
                }
            }));
        }
    }
}

fn is_of(endpoint: &Endpoint, pod: &StartingPod) -> bool {
    !endpoint.terminating
        && endpoint
            .pod
            .as_ref()
            .is_some_and(|listed| *listed.uid == *pod.uid)
}

struct Prober {
    pod: StartingPod,
    address: IpAddr,
    reference: PodRef,
    pod_check: Rc<PodCheck>,
    client: ProbeClient,
    account: Rc<Account>,
    result: watch::Sender<bool>,
    route: Rc<dyn Listener>,
}

impl Prober {
    /// The prober goes on after a pass. Nothing else would notice if the pod failed again before Kubernetes
    /// marks it ready.
    async fn run(self) {
        let began = Instant::now();
        let mut probes = self.pod.probes.iter();
        let shortest = match probes.any(|probe| probe.protocol == ProbeProtocol::Postgres) {
            true => SHORTEST_POSTGRES_PAUSE,
            false => SHORTEST_PAUSE,
        };
        loop {
            let passes = self.is_wanted() && self.passes_all().await;
            if self.result.send_replace(passes) != passes {
                self.route.changed();
            }
            let pause = if passes {
                LONGEST_PAUSE
            } else {
                began.elapsed() / 200
            };
            sleep(pause.clamp(shortest, LONGEST_PAUSE)).await;
        }
    }

    fn is_wanted(&self) -> bool {
        self.account.has_callers()
            || self
                .account
                .idle_for()
                .is_some_and(|idle| idle < UNWANTED_AFTER)
    }

    async fn passes_all(&self) -> bool {
        if self.pod.probes.len() > MAX_PROBES
            || !self.pod_check.allows(&self.reference, self.address).await
        {
            return false;
        }
        for probe in &self.pod.probes {
            if !self.client.passes(self.address, probe).await {
                return false;
            }
        }
        true
    }
}
