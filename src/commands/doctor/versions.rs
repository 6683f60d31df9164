//! Whether this command, the operator, its pods' images, the CRDs and Kubernetes fit together.

use super::{
    finding::{Finding, Topic, some_of},
    pods::Pods,
};
use crate::commands::{error::Error, session::call};
use elasti_crds::{CRD_YAMLS, checkup::Checkup};
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, GroupVersionKind},
};
use serde_json::Value;
use std::collections::BTreeSet;

const OURS: &str = env!("CARGO_PKG_VERSION");
/// The first Kubernetes 1.x that has admission policies.
const OLDEST_MINOR: u32 = 30;
const SCHEMA: &str = "/spec/versions/0/schema/openAPIV3Schema";

pub(super) async fn check(client: &Client, pods: &Pods, checkup: Option<&Checkup>) -> Vec<Finding> {
    let topic = Topic::Version;
    let mut faults = Vec::new();
    let images: BTreeSet<_> = pods.all().map(|pod| &pod.image).collect();
    if images.len() > 1 {
        faults.push(topic.warning(format_args!(
            "the pods run different images, {}; finish or undo the upgrade",
            some_of(&images)
        )));
    }

    // Only an operator of our own release is known to need the fields that we know.
    match checkup.map(|checkup| &checkup.version) {
        Some(theirs) if theirs != OURS => faults.push(topic.warning(format_args!(
            "the operator is {theirs}, and this command is {OURS}; upgrade the older"
        ))),
        _ => {
            for yaml in CRD_YAMLS {
                let fault = check_crd(client, yaml).await;
                faults.extend(fault.unwrap_or_else(|error| Some(topic.unchecked(error))));
            }
        }
    }

    let server = call("read Kubernetes' version", client.apiserver_version()).await;
    let server = server.unwrap_or_default();
    // A hosted cluster writes its minor version as "34+".
    let minor = server.minor.trim_end_matches('+').parse::<u32>();
    if minor.is_ok_and(|minor| minor < OLDEST_MINOR) {
        faults.push(topic.warning(format_args!(
            "Kubernetes {} has no admission policies, which guard our slices and allow templates; \
             upgrade it to 1.{OLDEST_MINOR}",
            server.git_version
        )));
    }
    let elasti = checkup.map_or_else(
        || some_of(images),
        |checkup| format!("Elasti {}", checkup.version),
    );
    topic.or_ok(
        faults,
        format_args!("{elasti} on Kubernetes {}", server.git_version),
    )
}

async fn check_crd(client: &Client, yaml: &str) -> Result<Option<Finding>, Error> {
    let wanted: Value = serde_saphyr::from_str(yaml).expect("it is generated");
    let name = wanted["metadata"]["name"].as_str().unwrap_or_default();
    let kind = GroupVersionKind::gvk("apiextensions.k8s.io", "v1", "CustomResourceDefinition");
    let api = Api::<DynamicObject>::all_with(client.clone(), &ApiResource::from_gvk(&kind));
    let fault = match call("read a CRD", api.get_opt(name)).await? {
        None => Some("is missing".into()),
        Some(stored) => {
            let schemas = wanted.pointer(SCHEMA).zip(stored.data.pointer(SCHEMA));
            let field = schemas.and_then(|(wanted, stored)| missing_field(wanted, stored));
            field.map(|field| format!("lacks the field {field}, which the API server then drops"))
        }
    };
    Ok(fault.map(|fault| {
        Topic::Version.problem(format_args!(
            "the CRD {name} {fault}; upgrade with the Helm value crds.install=true, \
             or run `kubectl apply --server-side --force-conflicts -f crds/` in release {OURS}"
        ))
    }))
}

/// The path of the first field that one schema has and the other lacks.
fn missing_field(wanted: &Value, stored: &Value) -> Option<String> {
    if wanted["items"].is_object() {
        return missing_field(&wanted["items"], &stored["items"]);
    }
    let mut fields = wanted["properties"].as_object()?.iter();
    fields.find_map(|(name, field)| match stored["properties"].get(name) {
        None => Some(name.clone()),
        Some(stored) => missing_field(field, stored).map(|rest| format!("{name}.{rest}")),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_that_an_older_crd_lacks_is_found_at_any_depth() {
        let crd: Value = serde_saphyr::from_str(CRD_YAMLS[0]).unwrap();
        let wanted = crd.pointer(SCHEMA).unwrap();
        assert_eq!(missing_field(wanted, wanted), None);

        let mut older = wanted.clone();
        let need = older.pointer_mut("/properties/spec/properties/needs/items/properties");
        need.unwrap().as_object_mut().unwrap().remove("wait");
        assert_eq!(missing_field(wanted, &older).unwrap(), "spec.needs.wait");
    }
}
