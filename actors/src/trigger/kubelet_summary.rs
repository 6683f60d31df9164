//! Reads the pods' network counters from a kubelet's `/stats/summary`.

use elasti_core::traffic::Counter;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use std::{collections::HashMap, time::Duration};

/// A counter that its node has not refreshed for this long says nothing about the present.
const MAX_AGE: Duration = Duration::from_secs(90);

/// One node's counters, by pod UID.
pub(super) struct Counters(HashMap<Box<str>, Counter>);

impl Counters {
    pub(super) fn of(&self, uid: &str) -> Option<Counter> {
        self.0.get(uid).copied()
    }
}

pub(super) fn parse(body: &[u8]) -> Option<Counters> {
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
        // The default interface is eth0. A pod that has none by that name is counted on all of its
        // own.
        let bytes = network.rx_bytes.or(network
            .interfaces
            .iter()
            .filter_map(|interface| interface.rx_bytes)
            .reduce(u64::saturating_add))?;
        let at: Timestamp = network.time?.parse().ok()?;
        let fresh = Timestamp::now().duration_since(at).unsigned_abs() < MAX_AGE;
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
            .map(|uid| counters.of(uid).map(|counter| counter.bytes));
        assert_eq!(bytes, [Some(5), Some(3), None, None, None]);
    }
}
