//! The `traffic` trigger: what a workload's pods receive, as their kubelets count it.

pub(crate) mod kubelet;
pub(crate) mod kubelet_summary;

use crate::cluster::{ApiClient, pods::PodQuery};
use elasti_core::triggers::{MEASURING, Reading};
use elasti_core::{
    Verdict,
    traffic::{self, Meter, Probe},
};
use elasti_watch::PodRef;
use futures_util::future::join_all;
use k8s_openapi::api::core::v1;
use kubelet::Kubelets;
use kubelet_summary::Counters;
use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};
use tokio::time::Instant;

// What one probe makes a pod receive, with every packet's headers.
const TCP_PROBE_BYTES: u64 = 280;
const HTTP_PROBE_BYTES: u64 = 520;
const GRPC_PROBE_BYTES: u64 = 1100;
const TLS_HANDSHAKE_BYTES: u64 = 2200;

/// A pod that has had no rate for this long will not get one by waiting.
const LONGEST_MEASURING: Duration = Duration::from_mins(2);

/// The pods to measure.
pub(crate) struct MeasuredPods {
    pub(crate) query: PodQuery,
    /// Each pod that is not terminating, and its node.
    pub(crate) nodes: BTreeMap<PodRef, Box<str>>,
    /// The latency autoscaler's probe, which they also receive.
    pub(crate) our_probe: Option<Probe>,
}

/// The allowance for an HTTP probe that has `text_bytes` in its path and headers.
pub(crate) fn http_probe(period: Duration, text_bytes: usize) -> Probe {
    Probe {
        period,
        bytes: HTTP_PROBE_BYTES + text_bytes as u64,
    }
}

/// What the pods received since the last poll.
#[derive(Clone, Default)]
pub(super) struct Measurement {
    /// Each pod's bytes a second, if that is known.
    rates: Vec<Option<f64>>,
    /// Why the first that is unknown is so.
    first_gap: Option<Reading>,
    /// The age of the oldest sample.
    age: Duration,
}

/// One pod's bytes a second, up to its latest sample.
struct Rate {
    bytes_per_second: f64,
    age: Duration,
}

impl Measurement {
    pub(super) fn judge(self, threshold: f64) -> Reading {
        let judgement = traffic::judge(&self.rates, threshold);
        let message = format!(
            "the pods received {:.0} bytes a second beyond their probes, \
             and the threshold is {threshold}",
            judgement.bytes_per_second
        );
        match judgement.verdict {
            Verdict::Busy => Reading::busy(message),
            Verdict::Idle => Reading {
                lag: Some(self.age),
                ..Reading::idle(message)
            },
            Verdict::Unknown => self
                .first_gap
                .unwrap_or_else(|| Reading::unknown(MEASURING, "it has no running pod yet")),
        }
    }
}

/// What is remembered of each pod between polls, by UID.
#[derive(Default)]
pub(crate) struct TrafficMeters(HashMap<Box<str>, PodMeter>);

struct PodMeter {
    meter: Meter,
    probes: Vec<Probe>,
    host_network: bool,
    /// Since when it has had no rate.
    unmeasured_since: Option<Instant>,
}

impl TrafficMeters {
    pub(super) async fn measure(
        &mut self,
        pods: &MeasuredPods,
        api: &ApiClient,
        kubelets: &Kubelets,
    ) -> Measurement {
        if let Err(gap) = self.learn_new_pods(pods, api).await {
            return Measurement {
                first_gap: Some(gap),
                ..Measurement::default()
            };
        }

        // A slice may name any node, so only those of pods that really exist are asked.
        let real = pods
            .nodes
            .iter()
            .filter(|(pod, _)| self.0.contains_key(&pod.uid));
        let nodes: HashSet<&str> = real.map(|(_, node)| &**node).collect();
        let ask = async |node| (node, kubelets.counters(node).await);
        let answers: HashMap<_, _> = join_all(nodes.into_iter().map(ask))
            .await
            .into_iter()
            .collect();

        let mut measurement = Measurement::default();
        for (pod, node) in &pods.nodes {
            let counters = answers
                .get(&**node)
                .cloned()
                .unwrap_or_else(|| Err(measuring(pod)));
            let rate = counters.and_then(|counters| self.rate(pod, &counters, pods.our_probe));
            let known = rate.as_ref().ok();
            measurement
                .rates
                .push(known.map(|rate| rate.bytes_per_second));
            measurement.age = measurement
                .age
                .max(known.map(|rate| rate.age).unwrap_or_default());
            measurement.first_gap = measurement.first_gap.or(rate.err());
        }
        measurement
    }

    /// Forgets the pods that are gone, and lists the rest if some have not been seen before.
    async fn learn_new_pods(
        &mut self,
        pods: &MeasuredPods,
        api: &ApiClient,
    ) -> Result<(), Reading> {
        let uids: HashSet<&str> = pods.nodes.keys().map(|pod| &*pod.uid).collect();
        let is_measured = |uid: &str| uids.contains(uid);
        self.0.retain(|uid, _| is_measured(uid));
        if self.0.len() == uids.len() {
            return Ok(());
        }

        let learn = |pod: v1::Pod| {
            if let (Some(uid), Some(spec)) = (pod.metadata.uid, pod.spec)
                && is_measured(&uid)
            {
                self.0
                    .entry(uid.into())
                    .or_insert_with(|| PodMeter::new(&spec));
            }
        };
        let listed = pods.query.for_each(api, learn).await;
        listed.map_err(|error| {
            Reading::unknown(
                "PodsUnreadable",
                format!("its pods cannot be listed: {error}"),
            )
        })
    }

    fn rate(
        &mut self,
        pod: &PodRef,
        counters: &Counters,
        our_probe: Option<Probe>,
    ) -> Result<Rate, Reading> {
        let name = &pod.name;
        let meter = self.0.get_mut(&pod.uid).ok_or_else(|| measuring(pod))?;
        if meter.host_network {
            let message = format!(
                "pod {name} uses the host's network, so its traffic cannot be told apart; \
                 use a prometheus trigger"
            );
            return Err(Reading::unknown("HostNetwork", message));
        }
        let probes: Vec<_> = meter.probes.iter().copied().chain(our_probe).collect();
        let rate = counters.of(&pod.uid).and_then(|sample| {
            let bytes_per_second = meter.meter.read(sample.counter, &probes);
            Ok(Rate {
                bytes_per_second: bytes_per_second
                    .ok_or("its kubelet's counter for it does not advance; look at that kubelet")?,
                age: sample.age,
            })
        });

        let since = meter.unmeasured_since.take().unwrap_or_else(Instant::now);
        rate.map_err(|cause| {
            meter.unmeasured_since = Some(since);
            if since.elapsed() < LONGEST_MEASURING {
                return measuring(pod);
            }
            Reading::unknown(
                "NoCounters",
                format!("pod {name} cannot be measured: {cause}"),
            )
        })
    }
}

fn measuring(pod: &PodRef) -> Reading {
    let message = format!(
        "the kubelet has not yet counted pod {} twice; it does so every 10 to 20 s",
        pod.name
    );
    Reading::unknown(MEASURING, message)
}

impl PodMeter {
    /// Startup probes get no allowance. They end once the pod is up, and until then it may as well
    /// look busy.
    fn new(spec: &v1::PodSpec) -> Self {
        let containers = spec
            .containers
            .iter()
            .chain(spec.init_containers.iter().flatten());
        let probes = containers
            .flat_map(|container| [&container.readiness_probe, &container.liveness_probe]);
        Self {
            meter: Meter::default(),
            probes: probes.flatten().filter_map(allowance).collect(),
            host_network: spec.host_network == Some(true),
            unmeasured_since: None,
        }
    }
}

/// What a probe makes its pod receive. An exec probe sends nothing.
fn allowance(probe: &v1::Probe) -> Option<Probe> {
    let period = Duration::from_secs(probe.period_seconds.unwrap_or(10).unsigned_abs().into());
    if let Some(http) = &probe.http_get {
        let headers = http.http_headers.iter().flatten();
        let header_bytes: usize = headers
            .map(|header| header.name.len() + header.value.len() + ": \r\n".len())
            .sum();
        let mut allowance = http_probe(
            period,
            http.path.as_ref().map_or(0, String::len) + header_bytes,
        );
        if http.scheme.as_deref() == Some("HTTPS") {
            allowance.bytes += TLS_HANDSHAKE_BYTES;
        }
        Some(allowance)
    } else if probe.grpc.is_some() {
        Some(Probe {
            period,
            bytes: GRPC_PROBE_BYTES,
        })
    } else {
        probe.tcp_socket.as_ref().map(|_| Probe {
            period,
            bytes: TCP_PROBE_BYTES,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::trigger::traffic::kubelet_summary;

    #[tokio::test(start_paused = true)]
    async fn measuring_gives_way_to_a_cause() {
        let pod = PodRef {
            name: "web-1".into(),
            uid: "1".into(),
        };
        let meter = PodMeter::new(&v1::PodSpec::default());
        let mut meters = TrafficMeters([(pod.uid.clone(), meter)].into());
        let counters = kubelet_summary::parse(br#"{"pods": []}"#).unwrap();

        let early = meters.rate(&pod, &counters, None).err().unwrap();
        tokio::time::advance(LONGEST_MEASURING).await;
        let late = meters.rate(&pod, &counters, None).err().unwrap();
        assert_eq!((early.reason, late.reason), (MEASURING, "NoCounters"));
        assert!(late.message.contains("no network counters"), "{late:?}");
    }
}
