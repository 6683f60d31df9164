//! Workloads of any kind: Deployments, StatefulSets, Rollouts and custom ones.

use super::pod_template::{PodIdentity, Requests, Template};
use crate::{
    feed::Item,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, fields, whole},
    text::brief,
};
use serde::Deserialize;
use serde_json::Value;

/// A workload that is not being deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    /// Its `resourceVersion`.
    pub version: u64,
    /// Its `spec.replicas`. A custom kind may keep its real count elsewhere.
    pub replicas: i32,
    /// Whether its status is of its latest spec.
    pub is_observed: bool,
    /// Whether its status shows pods of an earlier template. Only the built-in kinds mean that.
    pub has_old_revision: bool,
    /// What each of its pods requests.
    pub requests: Requests,
    /// Why it cannot create pods, such as an exhausted quota.
    pub creation_failure: Option<Box<str>>,
    /// Its pods' labels and ports, if they are asked for and it has a pod template.
    pub pods: Option<Box<PodIdentity>>,
}

impl Item for Workload {
    fn bytes(&self) -> usize {
        let identity = |pods: &PodIdentity| {
            let texts = pods.labels.iter().flat_map(|(name, value)| [name, value]);
            1024 + texts
                .chain(pods.named_ports.keys())
                .map(|text| 64 + text.len())
                .sum::<usize>()
        };
        size_of::<Self>()
            + self.creation_failure.as_deref().map_or(0, str::len)
            + self.pods.as_deref().map_or(0, identity)
    }
}

/// How much of a workload to keep.
#[derive(Clone, Copy)]
pub enum WorkloadDetail {
    /// What scaling it needs.
    Scale,
    /// Its [`PodIdentity`] too.
    PodIdentity,
}

impl WorkloadDetail {
    pub(crate) fn shape(self) -> &'static [Field] {
        const REPLICAS: Field = whole("replicas").at_most(1, 1);
        const STATUS: Field = fields(
            "status",
            &[
                fields(
                    "conditions",
                    &[whole("type"), whole("status"), whole("message")],
                ),
                whole("observedGeneration"),
                whole("replicas"),
                whole("updatedReplicas"),
                whole("stableRS"),
                whole("currentPodHash"),
            ],
        )
        .at_most(64, 512);
        const REQUESTS: Field = fields("spec", &[fields("containers", &[whole("resources")])]);
        const PORTS: Field = fields(
            "spec",
            &[
                fields("containers", &[whole("resources"), whole("ports")]),
                fields("initContainers", &[whole("ports")]),
            ],
        );
        const LABELS: Field = fields("metadata", &[whole("labels")]);

        const SCALE: Field = fields(
            "spec",
            &[REPLICAS, fields("template", &[REQUESTS]).at_most(64, 2048)],
        );
        const IDENTITY: Field = fields(
            "spec",
            &[
                REPLICAS,
                fields("template", &[LABELS, PORTS]).at_most(64, 2048),
            ],
        );
        match self {
            Self::Scale => const { &[METADATA, SCALE.at_most(66, 2100), STATUS] },
            Self::PodIdentity => const { &[METADATA, IDENTITY.at_most(66, 2100), STATUS] },
        }
    }
}

// A custom kind may have any type of value under these names, and must still decode.
#[derive(Clone, Debug, Default, Deserialize)]
pub(crate) struct Spec {
    #[serde(default)]
    replicas: Value,
    template: Option<Template>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    conditions: Value,
    observed_generation: Value,
    replicas: Value,
    updated_replicas: Value,
    /// An Argo Rollout's last promoted revision, and the revision of its template.
    #[serde(rename = "stableRS")]
    stable_revision: Value,
    #[serde(rename = "currentPodHash")]
    current_revision: Value,
}

impl Status {
    /// An Argo Rollout gives its generation as text.
    fn observed_generation(&self) -> Option<i64> {
        let value = &self.observed_generation;
        value.as_i64().or_else(|| value.as_str()?.parse().ok())
    }

    fn has_old_revision(&self) -> bool {
        let count = |value: &Value| value.as_i64().unwrap_or(0);
        let is_unpromoted =
            self.stable_revision.is_string() && self.stable_revision != self.current_revision;
        count(&self.replicas) > count(&self.updated_replicas) || is_unpromoted
    }
}

impl Workload {
    pub(crate) fn reduce(object: PartialObject<Spec, Status>) -> Option<Self> {
        if object.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let spec = object.spec.unwrap_or_default();
        let status = object.status.unwrap_or_default();
        let mut conditions = status.conditions.as_array().into_iter().flatten();
        let failure = conditions.find(|condition| {
            condition["type"] == "ReplicaFailure" && condition["status"] == "True"
        });

        Some(Self {
            version: resource_version(&object.metadata),
            is_observed: status
                .observed_generation()
                .is_none_or(|observed| Some(observed) >= object.metadata.generation),
            has_old_revision: status.has_old_revision(),
            replicas: spec
                .replicas
                .as_i64()
                .and_then(|count| count.try_into().ok())
                .unwrap_or(1),
            requests: spec
                .template
                .as_ref()
                .map(Template::requests)
                .unwrap_or_default(),
            pods: spec.template.and_then(Template::identity).map(Box::new),
            creation_failure: failure
                .and_then(|failure| Some(brief(failure["message"].as_str()?).into())),
        })
    }
}
