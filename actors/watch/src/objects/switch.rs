//! The part of a workload that a sleep recipe patches, such as a CronJob's `suspend`.

use crate::{
    partial::{ALL_LABELS, OWNERS, PartialObject},
    read::{Field, fields, whole},
};
use elasti_crds::{EXCLUDE, FIELD_MANAGER, SUSPENDED_BY_US};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry;
use kube::ResourceExt;
use serde_json::{Value, json};

/// The state of a workload that sleeps by a patch.
#[derive(Clone, Debug, PartialEq)]
pub struct Switch {
    /// The fields that the sleep patch sets, as JSON. Text takes a tenth of the room of a tree.
    fields: Box<str>,
    /// Whether it has the annotation that marks a suspension as ours.
    pub is_marked: bool,

    /// The index of our entry in its `managedFields`, unless that is the only one.
    pub our_entry: Option<usize>,
}

impl Switch {
    /// The object, as far as the sleep patch concerns it. If it is marked, `managers` has the
    /// `fieldsV1` of everyone else who has written it.
    pub fn fields(&self) -> Value {
        serde_json::from_str(&self.fields).unwrap_or_default()
    }

    /// The fields to keep of a kind that has this sleep patch. The result is never freed, so this is
    /// for the administrator's recipes alone, once each.
    pub fn shape(sleep_patch: &Value) -> &'static [Field] {
        let labels = fields_of(&sleep_patch["metadata"]["labels"], "");
        Self::shape_with(sleep_patch, &[fields("labels", labels.leak())], &[])
    }

    /// The same with all of its labels, its owners and any `exclude`, which a group has to know.
    pub fn shape_for_groups(sleep_patch: &Value) -> &'static [Field] {
        const MAP: &[Field] = &[whole(EXCLUDE)];
        const METADATA: Field = fields(
            "metadata",
            &[fields("labels", MAP), fields("annotations", MAP)],
        );
        const JOB_TEMPLATE: Field = fields(
            "jobTemplate",
            &[METADATA, fields("spec", &[fields("template", &[METADATA])])],
        );
        Self::shape_with(sleep_patch, &[ALL_LABELS, OWNERS], &[JOB_TEMPLATE])
    }

    fn shape_with(
        sleep_patch: &Value,
        more_metadata: &[Field],
        more_spec: &[Field],
    ) -> &'static [Field] {
        let metadata = &sleep_patch["metadata"];
        let mut annotations = fields_of(&metadata["annotations"], "");
        annotations.extend([whole(SUSPENDED_BY_US), whole(EXCLUDE)]);
        let mut metadata = vec![
            whole("name"),
            whole("namespace"),
            whole("resourceVersion"),
            whole("deletionTimestamp"),
            fields("annotations", annotations.leak()).at_most(4, 64),
        ];
        metadata.extend(more_metadata);
        let mut managed = sleep_patch.clone();
        managed["metadata"]["annotations"][SUSPENDED_BY_US] = true.into();
        let entry = vec![
            whole("manager"),
            fields("fieldsV1", fields_of(&managed, "f:").leak()),
        ];
        metadata.push(fields("managedFields", entry.leak()).at_most(16, 512));
        let mut spec = fields_of(&sleep_patch["spec"], "");
        spec.extend(more_spec);
        let shape = vec![
            fields("metadata", metadata.leak()),
            fields("spec", spec.leak()).at_most(4, 256),
        ];
        shape.leak()
    }

    pub(super) fn of(object: &PartialObject<Value, Value>) -> Self {
        let metadata = json!({"annotations": object.annotations(), "labels": object.labels()});
        let entries = object.managed_fields();
        let is_ours = |entry: &ManagedFieldsEntry| entry.manager.as_deref() == Some(FIELD_MANAGER);
        let is_marked = object.annotations().contains_key(SUSPENDED_BY_US);
        let others = entries.iter().filter(|entry| is_marked && !is_ours(entry));
        let managers: Vec<_> = others
            .filter_map(|entry| entry.fields_v1.as_ref())
            .collect();
        Self {
            our_entry: entries
                .iter()
                .position(is_ours)
                .filter(|_| entries.len() > 1),
            fields: json!({"metadata": metadata, "spec": object.spec, "managers": managers})
                .to_string()
                .into(),
            is_marked,
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of::<Self>() + self.fields.len()
    }
}

/// The fields that a patch sets. `managedFields` has a prefix before each name.
fn fields_of(patch: &Value, prefix: &str) -> Vec<Field> {
    let field = |(name, value): (&String, &Value)| {
        let name = format!("{prefix}{name}").leak();
        match value {
            Value::Object(_) => fields(name, fields_of(value, prefix).leak()),
            _ => whole(name),
        }
    };
    patch.as_object().into_iter().flatten().map(field).collect()
}
