//! Workloads of any kind: Deployments, StatefulSets, Rollouts, CronJobs and custom ones.

use super::{
    pod_template::{PodIdentity, Requests, Template},
    storage::{CLAIM_POLICY, CLAIM_TEMPLATES, VOLUMES, storage_of},
    switch::Switch,
};
use crate::{
    feed::Item,
    partial::{METADATA, PartialObject, resource_version},
    read::{Field, fields, whole},
    support::text::brief,
};
use elasti_core::data::Storage;
use elasti_core::headless::PodNames;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::Selector;
use serde::Deserialize;
use serde_json::Value;

/// A workload that is not being deleted.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Workload {
    /// The workload's `resourceVersion`.
    pub version: u64,
    /// The workload's `generation`.
    pub generation: i64,
    /// The UID of the ElastiService that has made it from a template.
    pub template_of: Option<Box<str>>,
    /// The workload's `spec.replicas`. A custom kind may keep its real count elsewhere.
    pub replicas: i32,
    /// Whether its status is of its latest spec.
    pub is_observed: bool,
    /// Whether its status shows pods of an earlier template. Only the built-in kinds mean that.
    pub has_old_revision: bool,
    /// What each of its pods requests.
    pub requests: Requests,
    /// Why it cannot create pods, such as an exhausted quota.
    pub creation_failure: Option<Box<str>>,
    /// Whether a sleep would lose its data.
    pub storage: Storage,
    /// The workload's pods' labels and ports, if it has a pod template.
    pub pods: Option<Box<PodIdentity>>,
    /// Its pods have their nodes' addresses.
    pub is_on_host_network: bool,
    /// The hashes of its pods' labels.
    pub label_hashes: Box<[u64]>,
    /// The workload's `spec.selector`, as a `labelSelector` query takes it.
    pub selector: Option<Box<str>>,
    /// For how many seconds a terminating pod goes on serving, if its template shows that.
    pub pre_stop_seconds: Option<u32>,
    /// The kind and name of the object that controls it.
    pub controller: Option<Box<str>>,
    /// For a StatefulSet: how its pods are named in DNS.
    pub pod_names: Option<Box<PodNames>>,
    /// For a kind that sleeps by a patch: the state of that.
    pub switch: Option<Box<Switch>>,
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
        let texts = [
            &self.creation_failure,
            &self.selector,
            &self.controller,
            &self.template_of,
        ];
        size_of::<Self>()
            + texts
                .into_iter()
                .flatten()
                .map(|text| 16 + text.len())
                .sum::<usize>()
            + size_of_val(&*self.label_hashes)
            + self
                .pod_names
                .as_ref()
                .map_or(0, |names| 64 + names.service.len())
            + self.switch.as_deref().map_or(0, Switch::bytes)
            + self.pods.as_deref().map_or(0, identity)
    }
}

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

const CONTAINER: &[Field] = &[
    whole("image"),
    // A long script is left out, and spoils nothing else.
    whole("command").at_most(8, 128),
    whole("args").at_most(8, 128),
    whole("ports"),
    whole("resources"),
    whole("restartPolicy"),
    fields("lifecycle", &[fields("preStop", &[whole("sleep")])]),
    fields(
        "volumeMounts",
        &[whole("name"), whole("mountPath"), whole("readOnly")],
    ),
];

const TEMPLATE: &[Field] = &[
    fields("metadata", &[whole("labels")]),
    fields(
        "spec",
        &[
            whole("hostNetwork"),
            whole("resources"),
            fields("containers", CONTAINER),
            fields("initContainers", CONTAINER),
            VOLUMES,
        ],
    ),
];

const SPEC: &[Field] = &[
    whole("replicas").at_most(1, 1),
    whole("selector").at_most(4, 64),
    whole("serviceName").at_most(1, 1),
    whole("ordinals").at_most(1, 2),
    CLAIM_POLICY,
    CLAIM_TEMPLATES,
    fields("template", TEMPLATE).at_most(128, 4096),
];

// A custom kind may have any type of value under these names, and must still decode.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    replicas: Value,
    selector: Value,
    service_name: Value,
    ordinals: Value,
    template: Option<Template>,
}

impl Spec {
    fn selector(&self) -> Option<Box<str>> {
        let selector = LabelSelector::deserialize(&self.selector).ok()?;
        let query = Selector::try_from(selector).ok()?.to_string();
        (!query.is_empty()).then(|| query.into())
    }

    fn pod_names(&self) -> Option<PodNames> {
        Some(PodNames {
            service: self.service_name.as_str()?.into(),
            first_ordinal: self.ordinals["start"]
                .as_u64()
                .unwrap_or(0)
                .try_into()
                .ok()?,
        })
    }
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
    /// The fields that are kept of a kind that is scaled.
    pub(crate) const SHAPE: &[Field] = &[METADATA, fields("spec", SPEC).at_most(144, 4608), STATUS];

    /// Reduces an object of a kind that sleeps by a patch.
    pub fn reduce_switched(object: PartialObject<Value, Value>) -> Option<Self> {
        object.metadata.deletion_timestamp.is_none().then(|| Self {
            version: resource_version(&object.metadata),
            switch: Some(Box::new(Switch::of(&object))),
            ..Self::default()
        })
    }

    pub(crate) fn reduce(object: PartialObject<Value, Status>) -> Option<Self> {
        if object.metadata.deletion_timestamp.is_some() {
            return None;
        }
        let (controller, template_of) = (object.controller(), object.template_of());
        let whole_spec = object.spec.unwrap_or_default();
        let spec = Spec::deserialize(&whole_spec).unwrap_or_default();
        let status = object.status.unwrap_or_default();
        let mut conditions = status.conditions.as_array().into_iter().flatten();
        let failure = conditions.find(|condition| {
            condition["type"] == "ReplicaFailure" && condition["status"] == "True"
        });

        let namespace = object.metadata.namespace.as_deref().unwrap_or_default();
        let template = spec.template.as_ref();

        Some(Self {
            version: resource_version(&object.metadata),
            label_hashes: template
                .map(|template| template.label_hashes(namespace))
                .unwrap_or_default(),
            selector: spec.selector(),
            pre_stop_seconds: template
                .and_then(|template| template.pre_stop_seconds()?.try_into().ok()),
            controller,
            template_of,
            generation: object.metadata.generation.unwrap_or_default(),
            pod_names: spec.pod_names().map(Box::new),
            switch: None,
            storage: storage_of(&whole_spec),
            is_on_host_network: whole_spec["template"]["spec"]["hostNetwork"] == true,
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
