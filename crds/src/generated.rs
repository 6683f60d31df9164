//! Checks that the two copies of the CRD match the types. `UPDATE_CRD=1 cargo test -p elasti-crds`
//! rewrites them.

use crate::ElastiService;
use kube::{CustomResourceExt, ResourceExt};
use std::{env, fs, path::Path};

#[test]
fn the_crd_files_match_the_types() {
    let mut crd = ElastiService::crd();
    // Deleting a CRD deletes its objects, so Helm must leave it behind.
    crd.annotations_mut()
        .insert("helm.sh/resource-policy".into(), "keep".into());
    let yaml = format!(
        "# Generated from crds/src; do not edit.\n{}",
        serde_saphyr::to_string(&crd).unwrap()
    );
    for file in ["elastiservices.yaml", "../charts/elasti/files/crd.yaml"] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(file);
        if env::var_os("UPDATE_CRD").is_some() {
            fs::write(&path, &yaml).unwrap();
        }
        let stored = fs::read_to_string(&path).unwrap();
        assert!(
            stored == yaml,
            "{file} has drifted; run UPDATE_CRD=1 cargo test -p elasti-crds"
        );
    }
}
