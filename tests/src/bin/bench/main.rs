//! The benchmarks. `tests/bench` builds the release program, starts the cluster, and runs the ones
//! that are named.
#![expect(clippy::unwrap_used, reason = "a panic is the report")]

mod agent;
mod application;
mod capture;
mod churn;
mod cold_request;
mod cut_off;
mod delay;
mod doze;
mod flood;
mod forward;
mod groups;
mod hold;
mod scale;
mod traffic;
mod wake;

use elasti_tests::{node::Process, *};
use futures_util::{StreamExt, stream};

#[tokio::main(flavor = "current_thread")]
async fn main() {
    crowds::raise_file_limit();
    let names: Vec<String> = std::env::args().skip(1).collect();
    for name in if names.is_empty() {
        vec!["wake".into(), "hold".into(), "forward".into()]
    } else {
        names
    } {
        println!("\n{name}");
        match name.as_str() {
            "wake" => wake::run().await,
            "chain" => application::chain().await,
            "example" => application::example().await,
            "needs" => application::needs().await,
            "group" => groups::first_page_view().await,
            "groups" => groups::many().await,
            "doze" => doze::first_request().await,
            "dozing" => doze::many().await,
            "hold" => hold::run().await,
            "forward" => forward::run().await,
            "flood" => flood::run().await,
            "agent-overhead" => agent::overhead().await,
            "agent-cost" => agent::cost().await,
            "agent-delay" => agent::delay().await,
            "traffic" => traffic::run().await,
            "scale" => scale::run().await,
            "cut-off" => cut_off::run().await,
            "churn" => churn::run().await,
            _ => panic!(
                "the benchmarks are wake, chain, example, needs, group, groups, doze, dozing, hold, forward, flood, \
                 agent-overhead, agent-cost, agent-delay, traffic, scale, churn and cut-off"
            ),
        }
    }
}

fn quantile(values: &[f64], share: f64) -> f64 {
    let mut values = values.to_vec();
    values.sort_by(f64::total_cmp);
    values[((values.len() - 1) as f64 * share).round() as usize]
}

/// Runs wrk with these arguments, and returns how many requests were answered.
async fn wrk(arguments: &[&str]) -> f64 {
    let output = node::command("wrk -t1").args(arguments).output().await;
    let report = String::from_utf8(output.unwrap().stdout).unwrap();
    let has_errors = report.contains("Non-2xx") || report.contains("Socket errors");
    assert!(!has_errors, "{report}");
    let count = |line: &str| line.split_once(" requests in")?.0.trim().parse().ok();
    report.lines().find_map(count).expect(&report)
}

fn mebibytes(process: Process, field: &str) -> f64 {
    process.memory(field) as f64 / 1024.0
}

async fn each(range: std::ops::Range<usize>, work: impl AsyncFn(usize)) {
    stream::iter(range)
        .for_each_concurrent(8, |index| work(index))
        .await;
}

/// The chart's own waits and features, and nothing scraping Elasti every second.
async fn lab(name: &str, changes: Value) -> Lab {
    let mut values = json!({"elastiController": {"manager": {"env": {"pollingInterval": "30s", "settleTime": "5s"}}}});
    merge(
        &mut values,
        json!({"agent": {"enabled": false}, "templates": {"enabled": false}}),
    );
    merge(&mut values, changes);
    let lab = Lab::alone(name, values).await;
    lab.home().delete("Service", "scraped").await;
    lab
}

/// A pod's address, unless it is the pod of an earlier wake, which has ended but is still listed.
fn new_pod_address(pod: &Value) -> Option<&str> {
    let is_new = pod["metadata"]["deletionTimestamp"].is_null();
    pod["status"]["podIP"].as_str().filter(|_| is_new)
}

/// When a pod of a workload last logged these words, by its container runtime's clock.
async fn logged_at(lab: &Lab, workload: &str, words: &str) -> k8s_openapi::jiff::Timestamp {
    let command = format!(
        "kubectl logs --timestamps --tail=-1 -n {} -l app={workload}",
        lab.namespace
    );
    let log = node::run(&command).await;
    let line = log.lines().rfind(|line| line.contains(words)).expect(words);
    line.split(' ').next().unwrap().parse().unwrap()
}

/// For each workload and the time at which its request was sent: the milliseconds until the API
/// server had the scale write, by its audit log.
fn until_scale_write(sent: &[(String, k8s_openapi::jiff::Timestamp)]) -> Vec<f64> {
    until_write("scale", sent)
}

/// The same for any subresource.
fn until_write(subresource: &str, sent: &[(String, k8s_openapi::jiff::Timestamp)]) -> Vec<f64> {
    let mut writes = node::audit(sent[0].1);
    writes.retain(|write| write["objectRef"]["subresource"] == subresource);
    let delay = |(name, at): &(String, _)| {
        let received = writes
            .iter()
            .filter(|write| write["objectRef"]["name"] == **name)
            .map(node::received);
        received
            .filter(|received| received > at)
            .min()
            .unwrap()
            .duration_since(*at)
            .as_secs_f64()
            * 1000.0
    };
    sent.iter().map(delay).collect()
}
