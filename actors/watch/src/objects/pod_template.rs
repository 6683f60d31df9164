//! A workload's pod template: what it requests, which is what sleep saves, and how its pods are known.

use super::label;
use elasti_crds::{WakeProbe, savings::Resources};
use k8s_openapi::api::core::v1::ContainerPort;
use serde::{Deserialize, de::IgnoredAny};
use std::collections::BTreeMap;

/// What one pod requests.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Requests {
    /// CPU.
    pub cores: f64,
    /// Memory.
    pub bytes: f64,
    /// GPUs of any maker.
    pub gpus: f64,
}

impl Requests {
    /// Reads them from a pod, or from a pod template.
    pub fn of_pod(pod: &serde_json::Value) -> Self {
        Template::deserialize(pod)
            .map(|pod| pod.requests())
            .unwrap_or_default()
    }

    /// What so many such pods request.
    pub fn times(self, pods: f64) -> Self {
        Self {
            cores: self.cores * pods,
            bytes: self.bytes * pods,
            gpus: self.gpus * pods,
        }
    }
}

impl From<Requests> for Resources {
    fn from(requests: Requests) -> Self {
        Self {
            millicores: (requests.cores * 1000.0).round() as i64,
            mebibytes: (requests.bytes / f64::from(1 << 20)).round() as i64,
            gpus: requests.gpus.round() as i64,
        }
    }
}

/// A pod template, as far as its requests. A custom kind may have anything under that name.
#[derive(Clone, Debug, Deserialize)]
#[serde(untagged)]
pub(crate) enum Template {
    Pod {
        metadata: Option<Metadata>,
        spec: PodSpec,
    },
    Other(IgnoredAny),
}

/// What a NetworkPolicy can know a workload's pods and their ports by.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PodIdentity {
    /// The template's labels.
    pub labels: BTreeMap<String, String>,
    /// The containers' TCP ports that have names.
    pub named_ports: BTreeMap<String, i32>,
}

impl PodIdentity {
    /// Reads it from a pod template.
    pub fn of_template(template: &serde_json::Value) -> Option<Self> {
        Template::deserialize(template).ok()?.identity()
    }
}

#[derive(Clone, Debug, Deserialize)]
pub(crate) struct Metadata {
    labels: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct PodSpec {
    containers: Vec<Container>,
    init_containers: Option<Vec<Container>>,
    #[serde(default)]
    resources: serde_json::Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Container {
    restart_policy: Option<String>,
    #[serde(default)]
    resources: serde_json::Value,
    ports: Option<Vec<ContainerPort>>,
    #[serde(default)]
    lifecycle: serde_json::Value,
}

impl Template {
    pub(crate) fn requests(&self) -> Requests {
        let Self::Pod { spec, .. } = self else {
            return Requests::default();
        };
        let sidecars = spec
            .init_containers
            .iter()
            .flatten()
            .filter(|container| container.restart_policy.as_deref() == Some("Always"));
        let containers = spec.containers.iter().chain(sidecars);

        // The pod's own request overrides its containers'. If there is neither, its own limit stands for it.
        let total = |resource: &str| {
            let of_pod = |field: &str| quantity(&spec.resources[field][resource]);
            let of_containers: f64 = containers
                .clone()
                .map(|container| container.request(resource))
                .sum();
            let limit = of_pod("limits").filter(|_| of_containers == 0.0);
            of_pod("requests").or(limit).unwrap_or(of_containers)
        };
        Requests {
            cores: total("cpu"),
            bytes: total("memory"),
            gpus: containers.clone().map(Container::gpus).sum(),
        }
    }

    /// The hashes of its labels.
    pub(crate) fn label_hashes(&self, namespace: &str) -> Box<[u64]> {
        let Self::Pod { metadata, .. } = self else {
            return Box::default();
        };
        let labels = metadata
            .iter()
            .flat_map(|metadata| &metadata.labels)
            .flatten();
        labels
            .map(|(name, value)| label::hash(namespace, name, value))
            .collect()
    }

    /// For how many seconds a terminating pod goes on serving, if its `preStop` hooks show that.
    pub(crate) fn pre_stop_seconds(&self) -> Option<u64> {
        let Self::Pod { spec, .. } = self else {
            return None;
        };
        let each = spec.containers.iter().map(Container::pre_stop_seconds);
        each.collect::<Option<Vec<_>>>()?.into_iter().max()
    }

    /// There is none if the template has no labels.
    pub(crate) fn identity(self) -> Option<PodIdentity> {
        let Self::Pod { metadata, spec } = self else {
            return None;
        };
        let containers = spec
            .init_containers
            .into_iter()
            .flatten()
            .chain(spec.containers);
        let ports = containers.flat_map(|container| container.ports).flatten();
        let tcp = ports.filter(|port| port.protocol.as_deref().is_none_or(|name| name == "TCP"));
        Some(PodIdentity {
            labels: metadata?.labels?,
            named_ports: tcp
                .filter_map(|port| Some((port.name?, port.container_port)))
                .collect(),
        })
    }
}

impl Container {
    /// A hook that is no plain sleep may take any time.
    fn pre_stop_seconds(&self) -> Option<u64> {
        match &self.lifecycle["preStop"] {
            serde_json::Value::Null => Some(0),
            hook => hook["sleep"]["seconds"].as_u64(),
        }
    }

    /// Such as `nvidia.com/gpu` and `gpu.intel.com/i915`. A GPU is always given as a limit.
    fn gpus(&self) -> f64 {
        let limits = self.resources["limits"].as_object().into_iter().flatten();
        let is_gpu = |name: &str| {
            name.ends_with("/gpu") || ["gpu.intel.com/i915", "gpu.intel.com/xe"].contains(&name)
        };
        let gpus = limits.filter(|(name, _)| is_gpu(name));
        gpus.filter_map(|(_, count)| quantity(count)).sum()
    }

    /// A container that has only a limit requests that much.
    fn request(&self, resource: &str) -> f64 {
        let given = |field: &str| quantity(&self.resources[field][resource]);
        given("requests").or_else(|| given("limits")).unwrap_or(0.0)
    }
}

/// The `wake.probe` for a pod whose exec probe runs a database's own ping.
pub fn wake_probe(pod_spec: &serde_json::Value) -> Option<WakeProbe> {
    let mut containers = pod_spec["containers"].as_array()?.iter();
    containers.find_map(|container| {
        let command = |probe: &str| {
            container[probe]["exec"]["command"]
                .to_string()
                .to_lowercase()
        };
        let commands = command("readinessProbe") + &command("startupProbe");
        let is_redis = ["redis", "valkey"].iter().any(|name| {
            // Some charts keep the command in a script, such as ping_readiness_local.sh.
            commands.contains(name) || container["name"] == *name
        });
        if commands.contains("pg_isready") {
            Some(WakeProbe::Postgres)
        } else {
            (is_redis && commands.contains("ping")).then_some(WakeProbe::Redis)
        }
    })
}

/// A Kubernetes quantity, such as `250m` or `1Gi`, as a plain number.
pub fn quantity(value: &serde_json::Value) -> Option<f64> {
    const UNITS: [(&str, f64); 10] = [
        ("Ki", 1024.0),
        ("Mi", 1_048_576.0),
        ("Gi", 1_073_741_824.0),
        ("Ti", 1_099_511_627_776.0),
        ("m", 1e-3),
        ("k", 1e3),
        ("M", 1e6),
        ("G", 1e9),
        ("T", 1e12),
        ("", 1.0),
    ];
    let written = |text: &str| {
        UNITS
            .iter()
            .find_map(|(unit, factor)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * factor))
    };
    value
        .as_f64()
        .or_else(|| written(value.as_str()?))
        .filter(|number| number.is_finite() && *number >= 0.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn requests_are_summed_in_any_unit_and_an_odd_template_has_none() {
        let requests = |template| {
            serde_json::from_value::<Template>(template)
                .unwrap()
                .requests()
        };
        let containers = json!([
            {"resources": {"requests": {"cpu": "250m", "memory": "1Ki"}, "limits": {"cpu": "9"}}},
            {"resources": {"limits": {"cpu": 1, "memory": "1e3", "amd.com/gpu": "2"}}},
            {},
        ]);
        assert_eq!(
            requests(json!({"spec": {"containers": containers}})),
            Requests {
                cores: 1.25,
                bytes: 2024.0,
                gpus: 2.0
            }
        );
        assert_eq!(requests(json!("a name")), Requests::default());

        let cpu = |cpu| json!({"requests": {"cpu": cpu}});
        let init = json!([{"resources": cpu(2), "restartPolicy": "Always"}, {"resources": cpu(1)}]);
        let mut spec = json!({"containers": [{"resources": cpu(4)}], "initContainers": init});
        assert_eq!(requests(json!({"spec": spec})).cores, 6.0);
        spec["resources"] = json!({"requests": {"cpu": 8}, "limits": {"memory": "1Ki"}});
        let whole = requests(json!({"spec": spec}));
        assert_eq!((whole.cores, whole.bytes), (8.0, 1024.0));
    }
}
