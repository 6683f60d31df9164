//! Early release: runs a starting pod's own probes, because Kubernetes runs them only once a period.

use super::{
    door::dial,
    h2::Local,
    route::{Route, Settings},
};
use bytes::Bytes;
use elasti_actors::informer::{Endpoint, Slice, Task};
use elasti_crds::{PodProbe, ProbeProtocol, StartingPod};
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use std::{
    cell::{Cell, RefCell},
    net::{IpAddr, SocketAddr},
    rc::{Rc, Weak},
    time::Duration,
};
use tokio::time::{Instant, sleep, timeout};

/// The pause between tries is half a percent of the time waited so far, within these.
const PAUSE: (Duration, Duration) = (Duration::from_millis(5), Duration::from_millis(250));

#[derive(Default)]
pub struct Early {
    trials: RefCell<Vec<Trial>>,
}

struct Trial {
    pod: StartingPod,
    passing: Rc<Cell<bool>>,
    _probing: Task,
}

/// Like the kubelet's, it opens a connection for each probe and checks no certificate.
pub fn client() -> reqwest::Client {
    let builder = elasti_actors::http::pod_client()
        .pool_max_idle_per_host(0)
        .tls_danger_accept_invalid_certs(true);
    builder
        .user_agent("kube-probe/elasti")
        .build()
        .expect("its settings are constants")
}

impl Early {
    pub fn passed(&self, endpoint: &Endpoint) -> bool {
        let uid = endpoint.pod.as_ref().map(|pod| &*pod.uid);
        !endpoint.terminating
            && self
                .trials
                .borrow()
                .iter()
                .any(|trial| trial.passing.get() && Some(&*trial.pod.uid) == uid)
    }

    /// Probes each pod that the status lists, for as long as it has an address and is not ready.
    pub fn follow(&self, route: &Rc<Route>, settings: &Settings, slices: &[Rc<Slice>]) {
        let mut old = self.trials.take();
        let pods = settings
            .es
            .iter()
            .flat_map(|es| &es.status.wake)
            .flat_map(|wake| &wake.pods);
        let trial = |pod: &StartingPod| {
            let own = |it: &&Endpoint| {
                !it.terminating && it.pod.as_ref().is_some_and(|own| *own.uid == *pod.uid)
            };
            // One family's slice may say ready before the other's does.
            let starting = slices
                .iter()
                .flat_map(|slice| &slice.endpoints)
                .filter(own)
                .filter(|endpoint| !endpoint.ready);
            let address = starting.map(|endpoint| endpoint.address).min()?;
            Some(
                old.extract_if(.., |trial| trial.pod == *pod)
                    .next()
                    .unwrap_or_else(|| {
                        let passing = Rc::new(Cell::new(false));
                        let _probing = Task::spawn(keep_probing(
                            Rc::downgrade(route),
                            address,
                            pod.probes.clone(),
                            passing.clone(),
                        ));
                        Trial {
                            pod: pod.clone(),
                            passing,
                            _probing,
                        }
                    }),
            )
        };
        self.trials.replace(pods.filter_map(trial).collect());
    }
}

/// It goes on after a pass, since nothing else would notice if the pod failed again before Kubernetes has it as ready.
async fn keep_probing(
    route: Weak<Route>,
    address: IpAddr,
    probes: Vec<PodProbe>,
    passing: Rc<Cell<bool>>,
) {
    let began = Instant::now();
    while let Some(route) = route.upgrade() {
        // A pod that nobody has asked for lately is left in peace.
        let mut passes = route.busy()
            || route
                .last_activity
                .get()
                .is_some_and(|last| last.elapsed() < PAUSE.1 * 4);
        for probe in &probes {
            let limit = Duration::from_secs(probe.timeout_seconds.unsigned_abs().into());
            passes = passes
                && probe
                    .not_before
                    .as_ref()
                    .is_none_or(|time| time.0 <= Timestamp::now())
                && timeout(limit, run(&route.hub.probes, address, probe)).await == Ok(Some(true));
        }
        if passing.replace(passes) != passes {
            route.refresh();
        }
        drop(route);
        sleep(if passes {
            PAUSE.1
        } else {
            (began.elapsed() / 200).clamp(PAUSE.0, PAUSE.1)
        })
        .await;
    }
}

async fn run(client: &reqwest::Client, address: IpAddr, probe: &PodProbe) -> Option<bool> {
    let address = SocketAddr::new(address, probe.port);
    let scheme = match probe.protocol {
        ProbeProtocol::Tcp => return Some(dial(address).await.is_ok()),
        ProbeProtocol::Grpc => return Box::pin(grpc(address, &probe.path)).await,
        ProbeProtocol::Http => "http",
        ProbeProtocol::Https => "https",
    };
    let request = client.get(format!(
        "{scheme}://{address}/{}",
        probe.path.strip_prefix('/').unwrap_or(&probe.path)
    ));
    let headers = probe
        .headers
        .iter()
        .filter_map(|header| header.split_once(": "));
    let response = headers
        .fold(request, |request, (name, value)| {
            request.header(name, value)
        })
        .send()
        .await
        .ok()?;
    // The kubelet follows a redirect and judges where it leads. We follow none, so that is left to it.
    Some(response.status().is_success())
}

/// Calls `grpc.health.v1.Health/Check`. Its request is one string, and its answer one enum, where 1 is SERVING.
async fn grpc(address: SocketAddr, service: &str) -> Option<bool> {
    let length = u8::try_from(service.len())
        .ok()
        .filter(|&length| length < 128)?;
    let message = [&[0, 0, 0, 0, length + 2, 0x0a, length], service.as_bytes()].concat();
    let request = hyper::Request::post(format!("http://{address}/grpc.health.v1.Health/Check"));
    let request = request
        .header("content-type", "application/grpc")
        .header("te", "trailers");
    let io = TokioIo::new(dial(address).await.ok()?);
    let (mut sender, connection) = hyper::client::conn::http2::handshake(Local, io)
        .await
        .ok()?;
    let _connection = Task::spawn(async { drop(connection.await) });
    let response = sender
        .send_request(request.body(Full::new(Bytes::from(message))).ok()?)
        .await
        .ok()?;
    let body = Limited::new(response.into_body(), 64)
        .collect()
        .await
        .ok()?;
    Some(
        body.trailers()?.get("grpc-status")? == "0"
            && body.to_bytes()[..] == [0, 0, 0, 0, 2, 0x08, 1],
    )
}
