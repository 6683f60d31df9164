//! Sleep recipes: how to stop and start a kind of workload that must not be scaled.

use elasti_crds::{SUSPENDED_BY_US, ScaleTargetRef, names::is_api_version};
use elasti_watch::Switch;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::BTreeMap;

/// In a recipe's `podLabels`, this stands for the name of the workload.
const NAME: &str = "$name";

/// One entry of the Helm value `sleepRecipes`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Recipe {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    /// The kind's plural, as RBAC names it.
    pub(crate) resource: String,
    /// The labels of a workload's pods.
    pod_labels: BTreeMap<String, String>,
    /// The merge patch that puts it to sleep.
    pub(crate) sleep: Value,
    /// The one that wakes it. With none, a wake puts back what the sleep replaced.
    wake: Option<Value>,
}

/// Why the Helm value `sleepRecipes` cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum BadRecipe {
    #[error("{0}; correct the Helm value sleepRecipes")]
    Malformed(#[from] serde_json::Error),
    #[error("the sleep recipe for {kind} {problem}")]
    Unusable { kind: String, problem: &'static str },
}

impl Recipe {
    /// Reads a JSON list of recipes. An empty text has none.
    pub fn parse_all(text: &str) -> Result<Vec<Self>, BadRecipe> {
        if text.trim().is_empty() {
            return Ok(Vec::new());
        }
        let recipes: Vec<Self> = serde_json::from_str(text)?;
        for recipe in &recipes {
            recipe.check().map_err(|problem| BadRecipe::Unusable {
                kind: recipe.kind.clone(),
                problem,
            })?;
        }
        Ok(recipes)
    }

    fn check(&self) -> Result<(), &'static str> {
        let mut woken = self.sleep.clone();
        let wake = self.wake_patch(&Value::Null);
        json_patch::merge(&mut woken, &wake);
        if !is_api_version(&self.api_version) || !is_api_version(&self.resource) {
            Err("needs an apiVersion such as example.com/v1, and a resource such as widgets")
        } else if !self.pod_labels.values().any(|value| value.contains(NAME)) {
            Err("needs podLabels of which one has $name in its value")
        } else if !is_allowed_patch(&self.sleep) || !is_allowed_patch(&wake) {
            Err("may patch only spec, metadata.annotations and metadata.labels")
        } else if self.is_asleep(&woken) {
            Err("has a wake patch that does not undo its sleep patch; set the same fields in both")
        } else {
            Ok(())
        }
    }

    /// The built-in recipe. A CronJob's pods are found through its Jobs.
    pub fn cron_job() -> Self {
        Self {
            api_version: "batch/v1".into(),
            kind: "CronJob".into(),
            resource: "cronjobs".into(),
            pod_labels: BTreeMap::new(),
            sleep: json!({"spec": {"suspend": true}}),
            wake: Some(json!({"spec": {"suspend": false}})),
        }
    }

    /// Whether it is for this kind of workload.
    pub fn is_for(&self, target: &ScaleTargetRef) -> bool {
        self.api_version == target.api_version && self.kind == target.kind
    }

    /// Whether the sleep patch would change nothing in an object.
    pub(crate) fn is_asleep(&self, object: &Value) -> bool {
        let mut patched = object.clone();
        json_patch::merge(&mut patched, &self.sleep);
        patched == *object
    }

    /// The value of our marker, for an object that is about to be put to sleep.
    pub(crate) fn marker(&self, object: &Value) -> String {
        match self.wake {
            Some(_) => "true".into(),
            None => same_fields(&self.sleep, object).to_string(),
        }
    }

    /// The patch that wakes an object. Whatever its marker says, only the sleep patch's fields are put back.
    pub(crate) fn wake_patch(&self, object: &Value) -> Value {
        let marker = object["metadata"]["annotations"][SUSPENDED_BY_US].as_str();
        let replaced = marker.and_then(|text| serde_json::from_str(text).ok());
        self.wake
            .clone()
            .unwrap_or_else(|| same_fields(&self.sleep, &replaced.unwrap_or_default()))
    }

    /// Whether a workload is asleep by its owner's choice. An owner who applies the switch during our
    /// sleep changes no value, but becomes its manager. A manager that also has our marker has made a copy.
    pub(crate) fn is_suspended_by_owner(&self, switch: &Switch) -> bool {
        let (object, marker) = (
            switch.fields(),
            json!({"metadata": {"annotations": {SUSPENDED_BY_US: true}}}),
        );
        let mut managers = object["managers"].as_array().into_iter().flatten();
        let is_claimed =
            managers.any(|fields| manages(fields, &self.sleep) && !manages(fields, &marker));
        self.is_asleep(&object) && (is_claimed || !switch.is_marked)
    }

    /// The labels of one workload's pods. The recipe for CronJobs has none.
    pub(crate) fn pod_labels(&self, workload: &str) -> impl Iterator<Item = (&str, String)> {
        self.pod_labels
            .iter()
            .map(move |(name, value)| (name.as_str(), value.replace(NAME, workload)))
    }

    /// The `labelSelector` for one workload's pods, unless this is the recipe for CronJobs.
    pub(crate) fn pod_selector(&self, workload: &str) -> Option<String> {
        let terms = self
            .pod_labels(workload)
            .map(|(name, value)| format!("{name}={value}"));
        terms.reduce(|all, term| format!("{all},{term}"))
    }
}

/// What `object` has in the fields that `patch` sets. A field that it lacks is null.
fn same_fields(patch: &Value, object: &Value) -> Value {
    match patch.as_object() {
        Some(fields) => fields
            .iter()
            .map(|(name, inner)| (name, same_fields(inner, &object[name])))
            .collect(),
        None => object.clone(),
    }
}

/// Whether a manager's `fieldsV1` has every field that `patch` sets.
fn manages(managed: &Value, patch: &Value) -> bool {
    let mut fields = patch.as_object().into_iter().flatten();
    managed.is_object() && fields.all(|(name, inner)| manages(&managed[format!("f:{name}")], inner))
}

fn is_allowed_patch(patch: &Value) -> bool {
    let has_only = |map: &Value, names: &[&str]| {
        let fields = map.as_object();
        fields.is_some_and(|fields| fields.keys().all(|name| names.contains(&name.as_str())))
    };
    let metadata = &patch["metadata"];
    has_only(patch, &["metadata", "spec"])
        && (metadata.is_null() || has_only(metadata, &["annotations", "labels"]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(change: Value) -> Result<Vec<Recipe>, BadRecipe> {
        let mut recipe = json!({
            "apiVersion": "example.com/v1", "kind": "Database", "resource": "databases",
            "podLabels": {"database": "$name", "role": "server"},
            "sleep": {"spec": {"off": true}}, "wake": {"spec": {"off": null}},
        });
        json_patch::merge(&mut recipe, &change);
        Recipe::parse_all(&json!([recipe]).to_string())
    }

    #[test]
    fn a_recipe_finds_its_pods_and_knows_its_own_patch() {
        let recipe = parse(json!({})).unwrap().remove(0);
        assert_eq!(
            recipe.pod_selector("db").unwrap(),
            "database=db,role=server"
        );
        assert!(recipe.is_asleep(&json!({"spec": {"off": true, "size": 3}})));
        assert!(!recipe.is_asleep(&json!({"spec": {"off": false}})));
        assert!(!recipe.is_asleep(&json!({"spec": null})));
    }

    #[test]
    fn a_recipe_that_could_not_work_is_refused_with_its_cause() {
        for (change, words) in [
            (json!({"wake": {"spec": {"off": true}}}), "does not undo"),
            (
                json!({"sleep": {"status": {"off": true}}}),
                "may patch only",
            ),
            (json!({"podLabels": {"database": "db"}}), "$name"),
            (json!({"resource": "../secrets"}), "such as widgets"),
            (json!({"sleeep": {}}), "unknown field `sleeep`"),
        ] {
            let error = parse(change).unwrap_err().to_string();
            assert!(error.contains(words), "{error}");
        }
    }
}
