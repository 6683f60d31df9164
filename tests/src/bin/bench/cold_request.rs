//! A request that wakes several workloads, beside the time that their pods take by themselves.

use crate::{logged_at, new_pod_address, quantile, until_scale_write};
use elasti_tests::*;
use futures_util::StreamExt;
use std::{collections::BTreeMap, pin::pin};

/// A workload that the request goes through, and the words that its pod logs once it is serving.
pub type Server<'a> = (&'a str, &'a str);

/// In seconds. A pod's times count from its own scale write.
pub struct ColdRequest {
    pub answered: f64,
    /// Until the slowest pod is serving.
    serving: f64,
    /// Until the API server also has every pod's address, without which no resolver can dial it.
    reachable: f64,
}

impl ColdRequest {
    /// None of the `servers` may have a pod.
    pub async fn measure(
        lab: &Lab,
        servers: &[Server<'_>],
        request: impl Future<Output = ()>,
    ) -> Self {
        let mut pods = pin!(lab.watch("Pod", "").await);
        let sent = node::now();
        let elapsed = || node::now().duration_since(sent).as_secs_f64();
        let mut addressed = BTreeMap::new();
        let addresses = async {
            while (servers.iter()).any(|(name, _)| !addressed.contains_key(*name)) {
                let pod = pods.next().await.unwrap();
                let name = pod["metadata"]["labels"]["app"].as_str();
                if let Some(name) = name.filter(|_| new_pod_address(&pod).is_some()) {
                    addressed.entry(name.to_owned()).or_insert_with(elapsed);
                }
            }
        };
        let answer = async {
            request.await;
            elapsed()
        };
        let (answered, ()) = tokio::join!(answer, addresses);

        let (mut serving, mut reachable) = (0.0_f64, 0.0_f64);
        for &(name, words) in servers {
            let until_write = until_scale_write(&[(name.into(), sent)])[0] / 1000.0;
            let until_serving = logged_at(lab, name, words).await.duration_since(sent);
            serving = serving.max(until_serving.as_secs_f64() - until_write);
            reachable = reachable.max(serving).max(addressed[name] - until_write);
        }
        Self {
            answered,
            serving,
            reachable,
        }
    }
}

pub fn median(rounds: &[ColdRequest], figure: impl Fn(&ColdRequest) -> f64) -> f64 {
    quantile(&rounds.iter().map(figure).collect::<Vec<_>>(), 0.5)
}

pub fn report(title: &str, rounds: &[ColdRequest]) {
    println!(
        "{title}: answered in {:.2} s; slowest pod serving in {:.2} s, ratio {:.2}; all reachable in {:.2} s, ratio {:.2} (medians of {})",
        median(rounds, |round| round.answered),
        median(rounds, |round| round.serving),
        median(rounds, |round| round.answered / round.serving),
        median(rounds, |round| round.reachable),
        median(rounds, |round| round.answered / round.reachable),
        rounds.len()
    );
}
