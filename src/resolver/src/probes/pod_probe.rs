//! Runs one of a pod's own probes, as the kubelet would.

use super::database::{postgres_is_ready, redis_is_ready};
use crate::{executor::LocalExecutor, socket::dial};
use bytes::Bytes;
use elasti_crds::{PodProbe, ProbeProtocol};
use elasti_watch::task::Task;
use http_body_util::{BodyExt, Full, Limited};
use hyper_util::rt::TokioIo;
use k8s_openapi::jiff::Timestamp;
use std::{
    net::{IpAddr, SocketAddr},
    time::Duration,
};
use tokio::time::timeout;

/// A gRPC frame of two bytes, in which field 1 has the value 1: SERVING.
const GRPC_SERVING: [u8; 7] = [0, 0, 0, 0, 2, 0x08, 1];

#[derive(Clone)]
pub(crate) struct ProbeClient(reqwest::Client);

impl ProbeClient {
    /// Like the kubelet's, it opens a connection for each probe and checks no certificate.
    pub(crate) fn new() -> Self {
        let client = reqwest::Client::builder()
            .user_agent("kube-probe/elasti")
            .redirect(reqwest::redirect::Policy::none())
            .no_proxy()
            .pool_max_idle_per_host(0)
            .tls_certs_only([])
            .tls_danger_accept_invalid_certs(true)
            .build();
        Self(client.expect("its settings are constants"))
    }

    pub(super) async fn passes(&self, pod: IpAddr, probe: &PodProbe) -> bool {
        if probe
            .not_before
            .as_ref()
            .is_some_and(|time| Timestamp::now() < time.0)
        {
            return false;
        }
        let address = SocketAddr::new(pod, probe.port);
        let run = async {
            match probe.protocol {
                ProbeProtocol::Tcp => dial(address).await.is_ok(),
                ProbeProtocol::Http => self.get("http", address, probe).await,
                ProbeProtocol::Https => self.get("https", address, probe).await,
                ProbeProtocol::Postgres => postgres_is_ready(address).await.unwrap_or(false),
                ProbeProtocol::Redis => redis_is_ready(address).await.unwrap_or(false),
                ProbeProtocol::Grpc => {
                    Box::pin(grpc_health(address, &probe.path)).await == Some(true)
                }
            }
        };
        let limit = Duration::from_secs(probe.timeout_seconds.unsigned_abs().into());
        timeout(limit, run).await.unwrap_or(false)
    }

    /// The kubelet follows a redirect, and judges where it leads. We follow none, so a pod that
    /// redirects is left to the kubelet.
    async fn get(&self, scheme: &str, address: SocketAddr, probe: &PodProbe) -> bool {
        let path = probe.path.strip_prefix('/').unwrap_or(&probe.path);
        let mut request = self.0.get(format!("{scheme}://{address}/{path}"));
        for (name, value) in probe
            .headers
            .iter()
            .filter_map(|header| header.split_once(": "))
        {
            request = request.header(name, value);
        }
        request
            .send()
            .await
            .is_ok_and(|response| response.status().is_success())
    }
}

/// Calls `grpc.health.v1.Health/Check`, and returns whether the service is serving.
async fn grpc_health(address: SocketAddr, service: &str) -> Option<bool> {
    // The request is a frame whose message has the name in field 1. Below 128, a length is one
    // byte.
    let length = u8::try_from(service.len())
        .ok()
        .filter(|&length| length < 128)?;
    let frame = [&[0, 0, 0, 0, length + 2, 0x0a, length], service.as_bytes()].concat();
    let request = hyper::Request::post(format!("http://{address}/grpc.health.v1.Health/Check"))
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from(frame)))
        .ok()?;

    let io = TokioIo::new(dial(address).await.ok()?);
    let (mut sender, connection) = hyper::client::conn::http2::handshake(LocalExecutor, io)
        .await
        .ok()?;
    let _connection = Task::spawn(async { drop(connection.await) });
    let response = sender.send_request(request).await.ok()?;
    let body = Limited::new(response.into_body(), 64)
        .collect()
        .await
        .ok()?;
    Some(body.trailers()?.get("grpc-status")? == "0" && body.to_bytes()[..] == GRPC_SERVING)
}
