//! Checks that the two copies of each CRD match the types. `UPDATE_CRD=1 cargo test -p elasti-crds`
//! rewrites them.

use crate::{ElastiGroup, ElastiService};
use kube::{CustomResourceExt, ResourceExt};
use std::{env, fs, path::Path};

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

#[test]
fn the_crd_files_match_the_types() {
    check::<ElastiService>(["elastiservices.yaml", "../charts/elasti/files/crd.yaml"]);
    check::<ElastiGroup>(["elastigroups.yaml", "../charts/elasti/files/group-crd.yaml"]);
}
