//! What the cluster tests and the benchmarks share. All of it runs on the node, under
//! `tests/cluster exec`.
#![expect(
    missing_docs,
    clippy::unwrap_used,
    reason = "test support, in which a panic is the report"
)]

pub mod api;
pub mod app;
pub mod browser;
pub mod callers;
pub mod crowds;
pub mod example;
pub mod faults;
pub mod fleet;
pub mod group;
pub mod kube_proxy;
pub mod lab;
pub mod manual;
pub mod net;
pub mod node;
pub mod policies;
pub mod recording;
pub mod workers;
pub mod workloads;

pub use app::App;
pub use callers::{Caller, Connections, Traffic};
pub use lab::Lab;
pub use serde_json::{Value, json};
pub use std::time::Duration;
pub use tokio::time::{Instant, sleep};

/// How long anything may take. It is generous because it is no measurement, only the end of a test
/// that has failed.
pub const PATIENCE: Duration = Duration::from_secs(120);

/// A probe period so long that Kubernetes never runs the probe. A kubelet that is younger than the
/// period puts the first probe off by a random part of it.
pub const NEVER_SECONDS: u32 = 1_000_000_000;

pub fn seconds(count: u64) -> Duration {
    Duration::from_secs(count)
}

pub fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// Waits until `check` gives something.
pub async fn eventually<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match check().await {
            Some(found) => return found,
            None if Instant::now() > deadline => panic!("gave up waiting for {what}"),
            None => sleep(millis(150)).await,
        }
    }
}

/// Waits until `check` holds.
pub async fn until(what: &str, mut check: impl AsyncFnMut() -> bool) {
    eventually(what, async || check().await.then_some(())).await;
}

/// Asserts that `check` holds all through `time`.
pub async fn throughout(time: Duration, what: &str, mut check: impl AsyncFnMut() -> bool) {
    let end = Instant::now() + time;
    while Instant::now() < end {
        assert!(check().await, "it stopped being true that {what}");
        sleep(millis(200)).await;
    }
}

/// Applies a JSON merge patch.
pub fn merge(target: &mut Value, patch: Value) {
    match (target.as_object_mut(), patch) {
        (Some(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(&key)),
                    change => merge(fields.entry(key).or_insert(Value::Null), change),
                }
            }
        }
        (_, patch) => *target = patch,
    }
}

/// A JSON string, or "".
pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().into()
}

/// A JSON array, or none.
pub fn list(value: &Value) -> Vec<Value> {
    value.as_array().cloned().unwrap_or_default()
}
