//! Checks that the two copies of each CRD match the types, and the chart's list of keys its values.
//! `UPDATE_CRD=1 cargo test -p elasti-crds` rewrites them.

use crate::{ElastiGroup, ElastiService};
use kube::{CustomResourceExt, ResourceExt};
use serde_json::Value;
use std::{env, fs, path::Path};

/// The maps among the chart's values whose keys are the user's to choose.
const FREE_MAPS: [&str; 3] = ["labels", "nodeSelector", "sleepRecipes"];

fn check<Kind: CustomResourceExt>(files: [&str; 2]) {
    let mut crd = Kind::crd();
    // Deleting a CRD deletes its objects, so Helm must leave it behind.
    crd.annotations_mut()
        .insert("helm.sh/resource-policy".into(), "keep".into());
    let yaml = format!(
        "# Generated from crds/src; do not edit.\n{}",
        serde_saphyr::to_string(&crd).unwrap()
    );
    for file in files {
        compare(file, &yaml);
    }
}

fn compare(file: &str, generated: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
    if env::var_os("UPDATE_CRD").is_some() {
        fs::write(&path, generated).unwrap();
    }
    let stored = fs::read_to_string(&path).unwrap();
    assert!(
        stored == generated,
        "{file} has drifted; run UPDATE_CRD=1 cargo test -p elasti-crds"
    );
}

/// A line for each map at or below `path`, with its keys.
fn key_lines(path: &str, value: &Value) -> String {
    let Some(map) = value.as_object().filter(|map| !map.is_empty()) else {
        return String::new();
    };
    let keys = Vec::from_iter(map.keys().map(String::as_str)).join(", ");
    let inner = map
        .iter()
        .filter(|(key, _)| !FREE_MAPS.contains(&key.as_str()));
    let inner: String = inner
        .map(|(key, value)| key_lines(&format!("{path}{key}."), value))
        .collect();
    format!("{path:?}: [{keys}]\n{inner}")
}

/// A template cannot read values.yaml, and so needs this to tell a misspelt key.
#[test]
fn the_charts_list_of_keys_matches_its_values() {
    let values = serde_saphyr::from_str(include_str!("../../charts/elasti/values.yaml")).unwrap();
    let lines = format!(
        "# Generated from values.yaml; do not edit.\n{}",
        key_lines("", &values)
    );
    compare("../charts/elasti/files/value-keys.yaml", &lines);
}

#[test]
fn the_crd_files_match_the_types() {
    check::<ElastiService>(["elastiservices.yaml", "../charts/elasti/files/crd.yaml"]);
    check::<ElastiGroup>(["elastigroups.yaml", "../charts/elasti/files/group-crd.yaml"]);
}
