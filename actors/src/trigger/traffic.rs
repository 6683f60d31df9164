//! The `traffic` trigger: what a Service's pods receive, as their kubelets count it.

use super::{Reading, kubelet::Kubelets};
use crate::{
    cluster::Cluster,
    informer::{Endpoint, Key},
};
use elasti_core::{
    Verdict,
    traffic::{Meter, Probe, judge},
};
use futures_util::future::join_all;
use k8s_openapi::api::core::v1::{self, Pod};
use std::{collections::HashMap, time::Duration};

/// What one probe makes a pod receive, with every packet's headers. To HTTP, its path and headers are added.
const TCP_BYTES: u64 = 280;
const HTTP_BYTES: u64 = 520;
const GRPC_BYTES: u64 = 1100;
const TLS_BYTES: u64 = 2200;
/// The reason while there is only one reading. It needs no fix.
pub(crate) const MEASURING: &str = "Measuring";

/// What is remembered of each pod between polls, by UID.
#[derive(Default)]
pub(crate) struct Meters(HashMap<Box<str>, Metered>);

struct Metered {
    meter: Meter,
    probes: Vec<Probe>,
    host_network: bool,
}

/// The pods to measure.
pub(crate) struct Subject {
    pub(crate) key: Key,
    pub(crate) selector: String,
    /// One endpoint of each pod that is not terminating.
    pub(crate) pods: Vec<Endpoint>,
    /// The latency autoscaler's probe.
    pub(crate) ours: Option<Probe>,
}

/// The probe that an HTTP request with this much text in its path and headers makes.
pub(crate) fn http_probe(period: Duration, text: usize) -> Probe {
    Probe {
        period,
        bytes: HTTP_BYTES + text as u64,
    }
}

/// The reading of a workload at zero replicas, whose callers the resolvers see.
pub(crate) fn no_pods() -> Reading {
    Reading {
        verdict: Verdict::Idle,
        reason: "NoPods",
        message: "it has no pods; the resolvers see its callers".into(),
    }
}

/// Each pod's rate, and why the first that has none lacks it.
pub(crate) type Rates = (Vec<Option<f64>>, Option<Reading>);

pub(crate) fn verdict((rates, gap): &Rates, threshold: f64) -> Reading {
    let (verdict, total) = judge(rates, threshold);
    let message = format!(
        "the pods received {total:.0} bytes a second beyond their probes, and the threshold is {threshold}"
    );
    match verdict {
        Verdict::Busy => Reading {
            verdict,
            reason: "AtOrAboveThreshold",
            message,
        },
        Verdict::Idle => Reading {
            verdict,
            reason: "BelowThreshold",
            message,
        },
        Verdict::Unknown => gap
            .clone()
            .unwrap_or_else(|| Reading::unknown(MEASURING, "it has no running pod yet")),
    }
}

impl Meters {
    pub(crate) async fn read(
        &mut self,
        subject: &Subject,
        cluster: &Cluster,
        kubelets: &Kubelets,
    ) -> Rates {
        let uid = |endpoint: &Endpoint| {
            endpoint
                .pod
                .as_ref()
                .map(|pod| pod.uid.clone())
                .unwrap_or_default()
        };
        let uids: Vec<_> = subject.pods.iter().map(uid).collect();
        self.0.retain(|known, _| uids.contains(known));
        if self.0.len() < uids.len() {
            let learn = |pod: Pod| {
                if let Some((uid, spec)) = pod
                    .metadata
                    .uid
                    .zip(pod.spec)
                    .filter(|(uid, _)| uids.iter().any(|it| **it == **uid))
                {
                    self.0.entry(uid.into()).or_insert_with(|| metered(&spec));
                }
            };
            if let Err(error) = cluster
                .each_pod(subject.key.namespace(), &subject.selector, learn)
                .await
            {
                return (
                    Vec::new(),
                    Some(Reading::unknown(
                        "PodsUnreadable",
                        format!("its pods cannot be listed: {error}"),
                    )),
                );
            }
        }
        let nodes = subject
            .pods
            .iter()
            .map(|pod| kubelets.counters(cluster, pod.node.as_deref().unwrap_or_default()));
        let (mut rates, mut gap) = (Vec::new(), None);
        for ((endpoint, uid), counters) in subject.pods.iter().zip(&uids).zip(join_all(nodes).await)
        {
            let name = endpoint.pod.as_ref().map_or("", |pod| &pod.name);
            let measuring = || {
                Reading::unknown(
                    MEASURING,
                    format!(
                        "the kubelet has not yet counted pod {name} twice; it does so every 10 to 20 s"
                    ),
                )
            };
            let rate = counters.and_then(|counters| {
                let pod = self.0.get_mut(uid).ok_or_else(measuring)?;
                if pod.host_network {
                    let message = format!("pod {name} uses the host's network, so its traffic cannot be told apart; use a prometheus trigger");
                    return Err(Reading::unknown("HostNetwork", message));
                }
                let probes: Vec<_> = pod.probes.iter().copied().chain(subject.ours).collect();
                pod.meter.read(counters.of(uid).ok_or_else(measuring)?, &probes).ok_or_else(measuring)
            });
            rates.push(rate.as_ref().ok().copied());
            gap = gap.or(rate.err());
        }
        (rates, gap)
    }
}

/// Startup probes are left out: they end once the pod is up, and until then it may as well look busy.
fn metered(spec: &v1::PodSpec) -> Metered {
    let containers = spec
        .containers
        .iter()
        .chain(spec.init_containers.iter().flatten());
    let probes = containers
        .flat_map(|container| [&container.readiness_probe, &container.liveness_probe])
        .flatten();
    Metered {
        meter: Meter::default(),
        probes: probes.filter_map(allowance).collect(),
        host_network: spec.host_network == Some(true),
    }
}

fn allowance(probe: &v1::Probe) -> Option<Probe> {
    let period = Duration::from_secs(probe.period_seconds.unwrap_or(10).unsigned_abs().into());
    let bytes = match &probe.http_get {
        Some(http) => {
            let headers = http
                .http_headers
                .iter()
                .flatten()
                .map(|header| header.name.len() + header.value.len() + 4);
            let plain = http_probe(
                period,
                http.path.as_ref().map_or(0, String::len) + headers.sum::<usize>(),
            );
            plain.bytes
                + if http.scheme.as_deref() == Some("HTTPS") {
                    TLS_BYTES
                } else {
                    0
                }
        }
        None => probe
            .grpc
            .as_ref()
            .map(|_| GRPC_BYTES)
            .or(probe.tcp_socket.as_ref().map(|_| TCP_BYTES))?,
    };
    Some(Probe { period, bytes })
}
