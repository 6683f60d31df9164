//! A workload, as far as a group has to know it to take it or leave it out.

use super::{
    label,
    pod_template::wake_probe,
    storage::{CLAIM_POLICY, CLAIM_TEMPLATES, storage_of},
    switch::Switch,
};
use crate::{
    partial::{ALL_LABELS, OWNERS, PartialObject},
    read::{Field, fields, whole},
    support::text::brief,
};
use elasti_core::{data::Storage, group::is_tunnel};
use elasti_crds::{EXCLUDE, WakeProbe, names};
use kube::ResourceExt;
use serde_json::Value;

/// A workload that is not being deleted.
#[derive(Clone, Debug, PartialEq)]
pub struct Candidate {
    /// The workload's own labels, as names and values.
    pub labels: Box<[(Box<str>, Box<str>)]>,
    /// The hashes of its pods' labels.
    pub pod_label_hashes: Box<[u64]>,
    /// A hash of its pod template, if it has one.
    pub revision: Option<Box<str>>,
    /// The workload's `spec.replicas` is 0.
    pub is_at_zero: bool,
    /// Whether a sleep would lose its data.
    pub storage: Storage,
    /// What its `exclude` label or annotation says.
    pub exclude: Option<bool>,
    /// The kind and name of the object that controls it.
    pub controller: Option<Box<str>>,
    /// One of its containers is a well-known tunnel.
    pub is_tunnel: bool,
    /// For a Rollout: the Deployment whose template it borrows.
    pub template_from: Option<Box<str>>,
    /// What can be asked in place of its exec probe.
    pub probe: Option<WakeProbe>,
    /// For a kind that sleeps by a patch: the state of that.
    pub switch: Option<Box<Switch>>,
    /// The workload's labels or its template are missing, because they were over their limit.
    pub is_too_large: bool,
}

impl Candidate {
    /// What is kept of a Deployment, a StatefulSet or a Rollout while it is being reduced.
    pub(crate) const SHAPE: &[Field] = &[
        fields(
            "metadata",
            &[
                whole("name"),
                whole("namespace"),
                whole("resourceVersion"),
                whole("deletionTimestamp"),
                fields("annotations", &[whole(EXCLUDE)]).at_most(4, 4),
                ALL_LABELS,
                OWNERS,
            ],
        ),
        fields(
            "spec",
            &[
                whole("replicas"),
                whole("template"),
                CLAIM_POLICY,
                fields("workloadRef", &[whole("name")]),
                CLAIM_TEMPLATES,
            ],
        )
        .at_most(128, 8192),
    ];

    pub(crate) fn of(object: &PartialObject<Value, Value>) -> Self {
        let spec = object.spec.as_ref().unwrap_or(&Value::Null);
        let template = &spec["template"];
        let namespace = object.namespace().unwrap_or_default();
        let pod_labels = template["metadata"]["labels"].as_object();
        let hash = |(name, value): (&String, &Value)| {
            label::hash(&namespace, name, value.as_str().unwrap_or_default())
        };
        let labels = object.labels().iter();
        let containers = ["containers", "initContainers"]
            .iter()
            .filter_map(|list| template["spec"][list].as_array());
        Self {
            labels: labels
                .map(|(name, value)| (name.as_str().into(), value.as_str().into()))
                .collect(),
            pod_label_hashes: pod_labels.into_iter().flatten().map(hash).collect(),
            revision: (!template.is_null()).then(|| names::hash(&template.to_string()).into()),
            is_at_zero: spec["replicas"] == 0,
            storage: storage_of(spec),
            exclude: exclude(object, spec),
            controller: object.controller(),
            template_from: spec["workloadRef"]["name"]
                .as_str()
                .map(|name| brief(name).into()),
            probe: wake_probe(&template["spec"]),
            switch: None,
            is_tunnel: containers
                .flatten()
                .any(|container| container["image"].as_str().is_some_and(is_tunnel)),
            is_too_large: !object.oversized.is_empty(),
        }
    }

    /// The same for a kind that sleeps by a patch.
    pub(crate) fn of_switched(object: &PartialObject<Value, Value>) -> Self {
        Self {
            switch: Some(Box::new(Switch::of(object))),
            revision: None,
            ..Self::of(object)
        }
    }

    pub(crate) fn bytes(&self) -> usize {
        let labels = self.labels.iter();
        let texts = [&self.revision, &self.controller, &self.template_from];
        let texts = texts.into_iter().flatten().map(|text| 16 + text.len());
        labels
            .map(|(name, value)| 64 + name.len() + value.len())
            .chain(texts)
            .sum::<usize>()
            + size_of_val(&*self.pod_label_hashes)
            + self.switch.as_deref().map_or(0, Switch::bytes)
    }
}

/// People write `exclude` as a label or an annotation, on the workload or on its pod template. Any
/// value but false excludes the workload, which is the safe way to misread one, and so that wins.
fn exclude(object: &PartialObject<Value, Value>, spec: &Value) -> Option<bool> {
    let job = &spec["jobTemplate"];
    let templates = [&spec["template"], job, &job["spec"]["template"]];
    let in_templates = templates.into_iter().flat_map(|template| {
        ["labels", "annotations"].map(|map| template["metadata"][map][EXCLUDE].as_str())
    });
    let on_workload =
        [object.labels(), object.annotations()].map(|map| map.get(EXCLUDE).map(String::as_str));
    let is_false = |value: &str| {
        ["false", "no"]
            .iter()
            .any(|word| value.trim().eq_ignore_ascii_case(word))
    };
    in_templates
        .chain(on_workload)
        .flatten()
        .map(|value| !is_false(value))
        .max()
}
