//! Plays Kubernetes' controllers and the kubelet: each workload gets pods, and a slice that lists
//! them.

use elasti_fake_api::{FakeApi, millis, seconds};
use serde_json::{Value, json};
use std::{collections::HashMap, time::Duration};
use tokio::time::{Instant, timeout};

/// How long after its creation a pod has an address, and is ready.
const ADDRESS_TIME: Duration = millis(500);
const READY_TIME: Duration = seconds(10);

/// Each kind of workload, and the field of its spec that has its count.
pub const KINDS: [(&str, &str); 4] = [
    ("deployments", "replicas"),
    ("statefulsets", "replicas"),
    ("rollouts", "replicas"),
    ("widgets", "size"),
];

struct Pod {
    name: String,
    number: usize,
    created: Instant,
    /// When it was told to stop.
    deleted: Option<Instant>,
}

/// A workload's pods never get further than a status in its `spec.stuck`, if it has one. They take
/// its `spec.drainSeconds` to stop. Each begins with `spec.pod` merged into it. A resize takes effect at once,
/// unless `spec.resizes` has the reason for which it is pending. A pod that has the field `evicted` goes at once.
pub async fn run_controllers(api: FakeApi) {
    let mut changes = api.changes();
    let mut workloads: HashMap<String, Vec<Pod>> = HashMap::new();
    let mut created = 0;
    loop {
        for (plural, field) in KINDS {
            for workload in api.list(plural) {
                let name = workload["metadata"]["name"].as_str().unwrap();
                let wanted = workload["spec"][field].as_u64().unwrap() as usize;
                let pods = workloads.entry(name.into()).or_default();
                let drain_time = seconds(workload["spec"]["drainSeconds"].as_u64().unwrap_or(0));
                let is_stateful = workload["spec"]["serviceName"].is_string();
                for pod in pods.iter_mut().skip(wanted) {
                    pod.deleted.get_or_insert(Instant::now());
                }

                let has_ended = |pod: &mut Pod| {
                    pod.deleted.is_some_and(|at| at.elapsed() >= drain_time)
                        || api.get("pods", &pod.name)["evicted"] == true
                };
                for pod in pods.extract_if(.., has_ended) {
                    api.delete("pods", &pod.name);
                }
                while pods.len() < wanted {
                    created += 1;
                    pods.push(Pod {
                        name: format!("{name}-{}", if is_stateful { pods.len() } else { created }),
                        number: created,
                        // Those of a StatefulSet start one after the other.
                        created: Instant::now()
                            + READY_TIME * (is_stateful as u32 * pods.len() as u32),
                        deleted: None,
                    });
                }
                publish(
                    &api,
                    name,
                    pods,
                    &workload["spec"],
                    pod_metadata(plural, &workload),
                );
            }
        }

        changes.mark_unchanged();
        let is_starting = workloads
            .values()
            .flatten()
            .any(|pod| pod.created.elapsed() < READY_TIME || pod.deleted.is_some());
        let _ = timeout(
            if is_starting {
                ADDRESS_TIME
            } else {
                seconds(3600)
            },
            changes.changed(),
        )
        .await;
    }
}

/// Its pods also get any `spec.runTimeLabels`.
fn pod_metadata(plural: &str, workload: &Value) -> Value {
    let name = workload["metadata"]["name"].as_str().unwrap();
    let (kind, owner) = match plural {
        "statefulsets" => ("StatefulSet", name.into()),
        _ => ("ReplicaSet", format!("{name}-1")),
    };
    let mut labels = workload["spec"]["runTimeLabels"].clone();
    json_patch::merge(&mut labels, &json!({"app": name, "pod-template-hash": "1"}));
    json!({"labels": labels, "ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": owner, "uid": owner}]})
}

fn publish(api: &FakeApi, workload: &str, pods: &[Pod], spec: &Value, metadata: Value) {
    let stuck = &spec["stuck"];
    let mut endpoints = Vec::new();
    for pod in pods {
        let name = &pod.name;
        let is_ready = pod.created.elapsed() >= READY_TIME;
        let address = format!("10.2.0.{}", pod.number);
        let has_address = stuck.is_null() && pod.created.elapsed() >= ADDRESS_TIME;
        let running =
            json!({"name": "app", "state": {"running": {"startedAt": "2026-01-01T12:00:00Z"}}});
        let status = if has_address {
            json!({"podIP": address, "podIPs": [{"ip": address}], "containerStatuses": [running],
                "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}]})
        } else {
            stuck.clone()
        };
        let container = json!({"name": "app", "readinessProbe": {"tcpSocket": {"port": 8080}}});
        let mut object = json!({"metadata": metadata, "spec": {"nodeName": "node", "containers": [container]}, "status": status});
        if spec["pod"].is_object() {
            json_patch::merge(&mut object, &spec["pod"]);
            keep_size(&mut object, &api.get("pods", name), &spec["resizes"]);
        }
        api.put("pods", name, object);

        if has_address {
            endpoints.push(json!({
                "addresses": [address],
                "nodeName": "node",
                "conditions": {"ready": is_ready, "terminating": pod.deleted.is_some()},
                "targetRef": {"name": name, "uid": api.get("pods", name)["metadata"]["uid"]},
            }));
        }
    }
    // The server gives each stand-in an address.
    for (index, service) in api.list("services").iter().enumerate() {
        let metadata = &service["metadata"];
        let name = metadata["name"].as_str().unwrap();
        if name.starts_with(&format!("elasti-{workload}-"))
            && !name.contains("-pvt-")
            && service["spec"]["clusterIPs"].is_null()
        {
            api.patch(
                "services",
                name,
                json!({"spec": {"clusterIPs": [format!("10.96.1.{index}")]}}),
            );
        }
    }
    api.put(
        "endpointslices",
        &format!("{workload}-pods"),
        kubernetes_slice(workload, endpoints),
    );
}

/// Carries the requests of a stored pod over to its next version, and plays the kubelet's part in a resize.
fn keep_size(pod: &mut Value, stored: &Value, pending: &Value) {
    if stored.is_null() || pod["status"].is_null() {
        return;
    }
    pod["spec"] = stored["spec"].clone();
    let wanted = &stored["spec"]["containers"][0]["resources"];
    let mut in_force = &stored["status"]["containerStatuses"][0]["resources"];
    if pending.is_null() || in_force.is_null() || in_force == wanted {
        in_force = wanted;
    } else {
        let conditions = pod["status"]["conditions"].as_array_mut().unwrap();
        conditions.push(json!({"type": "PodResizePending", "status": "True", "reason": pending}));
    }
    if let Some(status) = pod["status"]["containerStatuses"].get_mut(0) {
        status["resources"] = in_force.clone();
    }
}

/// A slice as Kubernetes' own controller writes it.
pub fn kubernetes_slice(service: &str, endpoints: Vec<Value>) -> Value {
    let labels = json!({
        "kubernetes.io/service-name": service,
        "endpointslice.kubernetes.io/managed-by": "endpointslice-controller.k8s.io",
    });
    json!({"metadata": {"labels": labels}, "ports": [{"name": "http", "port": 8080}], "endpoints": endpoints})
}
