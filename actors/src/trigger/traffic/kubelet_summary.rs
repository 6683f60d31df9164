//! Reads the pods' network counters from a kubelet's `/stats/summary`.

use elasti_core::traffic::Counter;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use std::{collections::HashMap, time::Duration};

/// A counter that its node has not refreshed for this long says nothing about the present.
const MAX_AGE: Duration = Duration::from_secs(90);

/// One node's counters, by pod UID.
pub(crate) struct Counters(HashMap<Box<str>, Counter>);

/// A counter that is recent enough to use.
pub(crate) struct Sample {
    pub(crate) counter: Counter,
    /// How long ago its node took it.
    pub(crate) age: Duration,
}

impl Counters {
    /// A pod's counter, or why it has none and the fix.
    pub(crate) fn of(&self, uid: &str) -> Result<Sample, &'static str> {
        let counter = *self.0.get(uid).ok_or(
            "its kubelet has no network counters for it, as with some container runtimes; \
             use a prometheus trigger",
        )?;
        let now = Timestamp::now().as_duration().unsigned_abs();
        if now.abs_diff(counter.at) >= MAX_AGE {
            return Err(
                "its kubelet's counters are dated over 90 s from now; check that node's clock",
            );
        }
        Ok(Sample {
            counter,
            age: now.saturating_sub(counter.at),
        })
    }
}

pub(crate) fn parse(body: &[u8]) -> Option<Counters> {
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
        let at = at.as_duration().unsigned_abs();
        Some((pod.pod_ref.uid, Counter { at, bytes }))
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
            .map(|uid| counters.of(uid).ok().map(|sample| sample.counter.bytes));
        assert_eq!(bytes, [Some(5), Some(3), None, None, None]);
    }

    #[test]
    fn a_counter_is_as_old_as_its_node_says() {
        let taken = (Timestamp::now() - Duration::from_secs(50)).to_string();
        let pod = json!({"podRef": {"uid": "a"}, "network": {"time": taken, "rxBytes": 5}});
        let counters = parse(json!({"pods": [pod]}).to_string().as_bytes()).unwrap();
        assert!(counters.of("a").unwrap().age >= Duration::from_secs(50));
    }
}
